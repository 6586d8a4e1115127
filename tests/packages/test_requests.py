"""Requests run now, later or repeatedly, and can be cancelled and made again."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from core.engine import recurring
from core.errors import InputError
from core.model.requests import Repeat
from core.services import definitions, extracts, packages, request_progress, requests
from core.services import runs as run_service
from core.services.extracts import Bounds
from core.store import runs
from core.store.requests import StoredRequest
from core.store.runs import Status
from tests.support.clock import at
from tests.support.servers import on_both_stores
from tests.support.tenants import extract, finish, wanted

pytestmark = pytest.mark.usefixtures("helpdesk")

DAILY = Repeat(at="06:00", zone="Europe/London")


def tick(admin, request):
    recurring.start_due(admin.workspace)
    return request_progress.get(admin, request.id)


def run_repeat(admin, request):
    """Starts and finishes the repeat's due run, and returns slice 7's package."""
    request.run_id = tick(admin, request).run
    assert finish(admin, request).error is None
    return packages.newest(admin, slice_id="7")[0]


@on_both_stores
def test_a_double_click_makes_one_run(admin):
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda _: requests.submit(admin, wanted(), token="t"), range(4)))

    assert {(each.id, each.run_id) for each in made} == {(1, 1)}
    assert request_progress.tally(admin)["queued"] == 1


def test_the_bounds_shown_are_those_delivered_even_after_a_wait(admin, clock):
    clock.set("2011-07-10T22:00-05:00")
    shown = extracts.preview(admin, wanted(days=1)).bounds
    request = requests.submit(admin, wanted(days=1))
    clock.advance(days=2)
    finish(admin, request)

    start, end = at("2011-07-09T00:00Z"), at("2011-07-11T00:00Z")
    assert shown == [Bounds("tickets", ("7", "8"), start, end)]
    assert {(p.window_start, p.window_end) for p in packages.newest(admin)} == {(start, end)}


def test_a_catch_up_shows_each_slice_s_own_start(admin):
    extract(admin, slices=["7"], kind="catch_up")
    assert extracts.preview(admin, wanted(kind="catch_up")).bounds == [
        Bounds("tickets", ("7",), at("2025-03-09T23:45Z"), None),
        Bounds("tickets", ("8",), None, None),
    ]


def test_a_slice_never_extracted_is_steered_to_a_full_extract(admin):
    extract(admin, slices=["7"])
    extract(admin, slices=["8"], days=3)

    assert extracts.preview(admin, wanted(days=1)).never_full == ["8"]
    assert extracts.preview(admin, wanted()).never_full == []
    assert extracts.preview(admin, wanted(days=1, load=True)).never_full == ["7", "8"]


def test_a_request_waits_for_its_chosen_time_and_can_be_cancelled(workspace, admin, clock):
    later = clock() + timedelta(days=2)
    request = requests.submit(admin, wanted(days=1), due_at=later, reason="Month end")
    with workspace.store.read() as session:
        run = runs.get(session, request.run_id)
    assert (run.due_at, run.reason, request.wanted.as_of) == (later, "Month end", later)

    requests.cancel(admin, request.id)
    assert request_progress.get(admin, request.id).status == Status.CANCELLED


@pytest.mark.parametrize(
    "fields, options, cause",
    [
        ({}, {"due_at": at("2025-03-12T11:00Z")}, "has passed"),
        ({}, {"due_at": at("2052-03-12T11:00Z")}, "more than a year away"),
        ({"first": "2025-03-01", "last": "2025-03-02"}, {"repeat": DAILY}, "the same days"),
        ({}, {"reason": "x" * 501}, "The limit is 500"),
        ({"slices": ["9"]}, {}, "There is no slice '9'"),
        ({"repeat": 3}, {}, "not the id of another request"),
        ({"fills": "table ods_tickets"}, {}, "cannot fill holes"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(admin, fields, options, cause):
    with pytest.raises(InputError, match=cause):
        requests.submit(admin, wanted(**fields), **options)
    assert request_progress.newest(admin) == []


@pytest.mark.parametrize(
    "fields, after, start",
    [
        ({}, "2025-03-29T12:00Z", "2025-03-30T01:00Z"),
        ({}, "2018-10-28T00:30Z", "2018-10-29T01:30Z"),
        ({"days": "Sun"}, "2025-03-12T12:00Z", "2025-03-16T01:30Z"),
        ({"monthly": True}, "2025-03-12T12:00Z", "2025-04-01T00:30Z"),
    ],
)
def test_a_repeat_follows_the_wall_clock(fields, after, start):
    assert Repeat(at="01:30", zone="Europe/London", **fields).next_after(at(after)) == at(start)


@on_both_stores
def test_a_repeat_runs_once_after_downtime_and_leaves_no_gap(admin, clock):
    request = requests.submit(admin, wanted(days=1), repeat=DAILY)
    assert tick(admin, request).run is None

    clock.set("2025-03-13T06:00Z")
    first = run_repeat(admin, request)
    clock.set("2025-03-20T09:00Z")
    extract(admin)  # somebody else's extract is no part of the series
    second = run_repeat(admin, request)

    assert second.window_start <= first.window_end < second.window_end == at("2025-03-20T00:00Z")
    progress = tick(admin, request)
    assert (progress.run, progress.due_at) == (second.run_id, at("2025-03-21T06:00Z"))


def test_a_repeat_waits_for_its_last_run_and_can_be_stopped(admin, clock):
    request = requests.submit(admin, wanted(), repeat=DAILY)
    clock.advance(days=1)
    run = tick(admin, request).run
    clock.advance(days=1)
    assert tick(admin, request).run == run

    requests.cancel(admin, request.id)
    progress = tick(admin, request)
    assert (progress.status, progress.run, progress.run_status) == ("stopped", run, "cancelled")


def test_a_repeat_whose_dataset_is_gone_stops_and_says_why(admin, clock):
    gone, kept = (
        requests.submit(admin, wanted(name), repeat=DAILY) for name in ("plans", "tickets")
    )
    definitions.save(admin, {("datasets", "plans"): None})
    clock.advance(days=1)

    assert "Its dataset plans was removed" in tick(admin, gone).note
    assert tick(admin, kept).run is not None


@pytest.mark.parametrize("how", ["repeat the run", "request again", "rerun"])
def test_permission_to_drop_is_good_for_one_run(admin, helpdesk, how):
    helpdesk(
        "with recursive n (id) as (select 100 union all select id + 1 from n where id < 1299) "
        "insert into tickets (id, tenant, modified_at) select id, 7, '2025-01-01 00:00:00' from n"
    )
    extract(admin, kind="catch_up")
    allowed = requests.submit(admin, wanted(kind="catch_up", allow_drop=True))
    if how == "rerun":
        requests.cancel(admin, allowed.id)
    finish(admin, allowed)
    helpdesk("delete from tickets where id >= 100")

    if how == "request again":
        run_id = requests.again(admin, allowed.id).run_id
    else:
        start = run_service.rerun if how == "rerun" else requests.repeat_run
        run_id = start(admin, allowed.run_id).id
    assert "--allow-drop" in run_service.finish(admin, run_id).error


def test_a_repeat_never_has_permission_to_drop(admin, workspace, clock):
    with pytest.raises(InputError, match="good for one run"):
        requests.submit(admin, wanted(allow_drop=True), repeat=DAILY)

    request = requests.submit(admin, wanted(), repeat=DAILY)
    with workspace.store.write() as session:  # as an earlier release could store it
        session.get(StoredRequest, request.id).extract = request.extract | {"allow_drop": True}
    clock.advance(days=1)
    run_id = tick(admin, request).run
    with workspace.store.read() as session:
        assert not runs.get(session, run_id).parsed_request.allow_drop


def test_a_run_is_repeated_from_history_with_the_same_days(admin, clock):
    run = requests.run_here(admin, wanted(days=2, format="csv"))
    clock.advance(days=5)
    again = requests.repeat_run(admin, run.id, "click")

    assert (again.request, again.reason) == (run.request, "Repeat of run 1")
    assert requests.repeat_run(admin, run.id, "click").id == again.id == 2
