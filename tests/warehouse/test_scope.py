from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlmodel import func, select

from core.model.definitions import Definitions
from core.model.requests import ExtractRequest
from core.model.sources import Dataset, Slice
from core.steps.extract import request as extract
from core.store import ledger
from core.store.ledger import EVERY, Delivered, LedgerEntry
from core.sync import dated
from core.timing.windows import BEGINNING, Window, merged
from tests.support.clock import at
from tests.support.helpdesk import on_duckdb
from tests.support.servers import on_both_stores
from tests.support.steps import run_now

NOW = at("2025-03-12T12:00Z")
LOOKBACK = timedelta(minutes=15)
TICKETS = Dataset(connection="c", table="t", key=["id"], cursor="at", slice_column="slice")
TWO = Definitions(slices={"1": Slice(), "2": Slice(zone="Pacific/Auckland")})


def ask(delivered=None, now=NOW, repeated=False, dataset=TICKETS, **request):
    request = ExtractRequest(datasets=["tickets"], **request)
    return dated.WindowInputs(request, dataset, Delivered(delivered or {}), now, repeated)


def for_packages(inputs):
    """Both slices' series can carry on."""
    return dated.for_packages(inputs, TWO, ["1", "2"])


def full_until(text):
    return [Window(BEGINNING, at(text))]


def test_last_days_counts_gmt_days_and_adds_one_of_overlap():
    what = for_packages(ask(kind="last_days", days=1, as_of="2011-07-10T22:00-05:00"))
    assert (
        what.window("1")
        == what.window("2")
        == Window(at("2011-07-09T00:00Z"), at("2011-07-11T00:00Z"))
    )


def test_last_days_stretches_back_only_when_repeated():
    delivered = {"1": full_until("2025-03-05T00:00Z")}
    once, repeated = (
        for_packages(ask(delivered, repeated=r, kind="last_days", days=1)) for r in (False, True)
    )
    assert once.window("1").start == repeated.window("2").start == at("2025-03-10T00:00Z")
    assert repeated.window("1").start == at("2025-03-04T00:00Z")


@given(st.lists(st.integers(1, 400), min_size=1, max_size=15), st.integers(1, 3))
def test_repeated_last_days_leave_no_gap(pauses, days):
    now, had = NOW, []
    for hours in pauses:
        now += timedelta(hours=hours)
        what = for_packages(ask({"1": had}, now, True, kind="last_days", days=days))
        had = merged([*had, what.delivered("1")])
    assert [window.end for window in had] == [now.replace(hour=0)]


def test_a_catch_up_is_full_until_the_ledger_holds_a_full_extract():
    delivered = {"1": full_until("2025-03-10T00:00Z"), "2": [Window(at("2020-01-01T00:00Z"), NOW)]}
    what = for_packages(ask(delivered))
    assert what.window("1") == Window(at("2025-03-10T00:00Z") - LOOKBACK, NOW)
    assert what.is_full("2") and not what.is_full("1")


@pytest.mark.parametrize(
    ("newest_cursor", "start"),
    [
        (at("2025-03-01T00:00Z"), at("2025-02-28T23:45Z")),
        (at("2025-03-11T00:00Z"), at("2025-03-09T23:45Z")),
        (BEGINNING, BEGINNING + timedelta.resolution),
        (None, at("2025-03-09T23:45Z")),
    ],
)
def test_a_catch_up_starts_at_the_earlier_of_the_ledger_and_the_table(newest_cursor, start):
    inputs = ask({EVERY: full_until("2025-03-10T00:00Z")}, load=True)
    assert dated.for_table(replace(inputs, newest_cursor=newest_cursor), TWO).start == start


def test_packages_that_share_their_rows_start_at_the_earliest():
    delivered = {"1": full_until("2025-03-10T00:00Z"), "2": full_until("2025-03-08T00:00Z")}
    what = for_packages(ask(delivered, dataset=TICKETS.model_copy(update={"slice_column": None})))
    assert what.window("1").start == at("2025-03-08T00:00Z") - LOOKBACK


@on_both_stores
def test_the_ledger_grows_with_its_holes_and_not_its_runs(workspace):
    minute = timedelta(minutes=1)
    with workspace.store.write() as session:
        ledger.record(session, "tickets", "here", {EVERY: Window(BEGINNING, NOW)})
        for n in (*range(20), 30):
            window = Window(NOW + n * minute, NOW + (n + 1) * minute)
            ledger.record(session, "tickets", "here", {"1": window, "2": Window(NOW, NOW)})
        assert session.exec(select(func.count()).select_from(LedgerEntry)).one() == 3
        delivered = ledger.delivered(session, "tickets", "here")
        assert ledger.delivered(session, "tickets", "elsewhere").windows("1") == []
    assert delivered.complete_through("1") == NOW + 20 * minute
    assert delivered.holes("1") == [Window(NOW + 20 * minute, NOW + 30 * minute)]
    assert delivered.complete_through("2") == NOW


@on_duckdb
def test_each_destination_has_its_own_ledger(helpdesk, workspace, clock):
    helpdesk.define(step='format = "csv"')
    helpdesk.put(1, "2025-03-01 10:00:00")
    request = ExtractRequest(datasets=["tickets"])
    assert run_now(workspace, request).rows == 1
    clock.advance(hours=1)
    start = extract.preview(workspace, request, "test")["tickets"].window("1").start
    assert start == at("2025-03-01T10:00Z") - LOOKBACK
    helpdesk.put(2, "2025-03-12 10:00:00")
    run_now(workspace, request)
    assert run_now(workspace, request).rows == 0
    job = run_now(workspace, "nightly")
    assert (job.rows, job.data_through) == (2, clock.now)
    old = ExtractRequest(
        datasets=["tickets"], kind="dated", first=date(2025, 3, 1), last=date(2025, 3, 1)
    )
    assert run_now(workspace, old).data_through is None
