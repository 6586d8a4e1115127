from datetime import timedelta

import pytest

from core.errors import ForbiddenError, InputError
from core.services import jobs, runs
from core.services.runs import RunFilter
from core.store.runs import RunKind, Status
from tests.support.past_runs import add_run
from tests.support.servers import on_both_stores

PIPELINE = """
[steps.first]
layer = "ods"
select = "select 1 as n"
[steps.second]
layer = "mart"
needs = ["first"]
select = "select {column} from first"
[jobs.nightly]
targets = ["second"]
trigger = {{ cron = "30 1 * * *", zone = "Europe/London" }}
"""


@on_both_stores
def test_pages_follow_time_and_miss_nothing_when_runs_arrive(admin, workspace, clock):
    ids = [add_run(workspace, "a", clock() - timedelta(hours=ago)).id for ago in (1, 1, 9, 1, 5)]
    seen = runs.history(admin, limit=2)
    add_run(workspace, "a", clock())
    while page := runs.history(admin, before=seen[-1].id, limit=2):
        seen += page
    assert [run.id for run in seen] == [ids[i] for i in (3, 1, 0, 4, 2)]


@on_both_stores
def test_filters_and_counts(admin, workspace, clock):
    old = add_run(workspace, "a", clock() - timedelta(days=2), status=Status.FAILED)
    routine = add_run(workspace, "b", clock(), queue="indicator")
    broken = add_run(workspace, "b", clock(), queue="indicator", status=Status.FAILED)
    asked = add_run(workspace, "extract x", clock(), kind=RunKind.EXTRACT, requested_by="Ann 100%")

    def found(**wanted):
        return [run.id for run in runs.history(admin, RunFilter(**wanted))]

    assert found(routine=False) == [asked.id, broken.id, old.id]
    assert found(job="b", status=Status.SUCCEEDED) == [routine.id]
    assert found(status=Status.FAILED, until=clock()) == [old.id]
    assert (
        found(kind=RunKind.EXTRACT)
        == found(requested_by="ann")
        == found(requested_by="%")
        == [asked.id]
    )
    assert routine.id in found(requested_by="sched")
    assert runs.last_day(admin) == {Status.SUCCEEDED: 1, Status.FAILED: 1}
    assert jobs.statuses(admin) == []


def test_a_super_user_sees_no_runs(super_user, workspace, clock):
    run = add_run(workspace, "a", clock())
    for service in (runs.detail, runs.log, runs.cancel, runs.rerun):
        with pytest.raises(ForbiddenError):
            service(super_user("London"), run.id)


@on_both_stores
def test_a_double_click_makes_one_run_and_one_rerun(admin, define):
    define(PIPELINE.format(column="n"))
    run = jobs.start(admin, "nightly", token="click")
    assert jobs.start(admin, "nightly", token="click").id == run.id
    assert jobs.statuses(admin)[0].latest_status == "queued"
    assert runs.cancel(admin, run.id).status == "cancelled"
    assert jobs.statuses(admin)[0].latest_status == "cancelled"
    with pytest.raises(InputError, match="already over"):
        runs.cancel(admin, run.id)
    assert runs.rerun(admin, run.id).id == runs.rerun(admin, run.id).id


def test_the_commands_run_list_and_rerun(bynine, define):
    define(PIPELINE.format(column="absent"))
    failed = bynine("run", "nightly", "--json", status=1)
    assert failed["status"] == "failed" and "absent" in bynine("log", failed["run"])
    [line] = bynine("log", failed["run"], "--search", "ABSENT", "--json")
    assert line["step"] == "second" and "absent" in line["text"]
    assert bynine("log", failed["run"], "--search", "a_sent", "--json") == []
    define(PIPELINE.format(column="n"))
    said = bynine("rerun", failed["run"])
    assert "second: succeeded" in said and "first:" not in said
    listed = bynine("runs", "--job", "nightly", "--json")
    assert [each["status"] for each in listed] == ["succeeded", "failed"]
    assert listed[0]["started_at"].endswith("+00:00") and listed[0]["requested_by"]
    assert "Did you mean 'nightly'" in bynine("runs", "--job", "nightyl", status=2)


def test_the_commands_show_and_pause_coming_starts(bynine, define):
    define(PIPELINE.format(column="n"))
    assert bynine("next", "nightly", "--after", "2018-10-27T12:00Z", "-n", "2", "--json") == [
        "2018-10-28T00:30:00+00:00",
        "2018-10-29T01:30:00+00:00",
    ]
    bynine("pause", "nightly")
    assert "It is paused" in bynine("next", "nightly")
    bynine("resume", "nightly")
    assert "01:30 London" in bynine("next", "nightly")


@on_both_stores
def test_a_frequent_job_shows_only_when_it_fails_or_is_asked_for(admin, workspace, clock, define):
    define("""
        [steps.one]
        layer = "mart"
        select = "select 1"
        [jobs.often]
        targets = ["one"]
        trigger = { delay = "5m" }
        [jobs.seldom]
        targets = ["one"]
        trigger = { delay = "6h" }
    """)
    routine = add_run(workspace, "often", clock())
    shown = [
        add_run(workspace, "often", clock(), status=Status.FAILED),
        add_run(workspace, "often", clock(), requested_by="ann"),
        add_run(workspace, "seldom", clock()),
    ]

    notable = runs.history(admin, RunFilter(routine=False))
    assert {run.id for run in notable} == {run.id for run in shown}
    assert runs.history(admin)[-1].id == routine.id
    assert sum(runs.last_day(admin).values()) == len(notable)
