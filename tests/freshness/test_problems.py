from datetime import date
from unittest import mock

import pytest

from core.engine import step_state
from core.errors import BynineError, InputError, OverdueError
from core.monitoring import on_time as recorder
from core.services import doctor, jobs, on_time, problems, runs
from tests.support.clock import at
from tests.support.engine import job, step
from tests.support.processes import free_port
from tests.support.steps import run_now
from tests.support.timeline import PLAN, site


def texts(admin):
    return [f"{item.title}. {item.text}" for item in problems.listing(admin)]


def test_a_failed_job_shows_while_sites_still_have_yesterday(admin, timeline):
    assert texts(admin) == []
    jobs.start(admin, "global")
    timeline.tick("2025-03-11T12:30Z")
    timeline.end("feed", "2025-03-11T12:40Z", error=BynineError("No route\nto host"))
    assert site(admin, "London").status == "ready"
    assert texts(admin) == ["feed failed. No route\nto host"]
    timeline.whole_run("2025-03-11T16:00Z", "2025-03-11T17:00Z", "2025-03-11T18:00Z")
    assert texts(admin) == []


def test_a_failed_check_shows_until_it_passes_or_is_dismissed(admin, timeline, tmp_path):
    doctor.examine(admin)
    [item] = problems.listing(admin)
    assert "inbox does not exist" in item.text
    problems.dismiss(admin, item.id)
    assert texts(admin) == []
    doctor.examine(admin)
    assert texts(admin) == [f"The check 'inbox' failed. {item.text}"]
    (tmp_path / "inbox").mkdir()
    doctor.examine(admin)
    assert texts(admin) == []


def fail_at_16(timeline, name="feed", error=None):
    timeline.tick("2025-03-11T16:00Z")
    if name != "feed":
        timeline.end("feed", "2025-03-11T16:05Z")
    timeline.end(name, "2025-03-11T16:10Z", error=error or BynineError("No such folder."))


def test_a_table_that_another_job_mends_counts_everywhere(
    admin, define, timeline, workspace, clock
):
    recorder.record_deadlines(workspace)
    fail_at_16(timeline, "sales")
    assert site(admin, "Singapore").status == "at_risk"
    define('[jobs.by_hand]\ntargets = ["sales"]')
    jobs.start(admin, "by_hand")
    timeline.whole_run("2025-03-11T17:00Z", "2025-03-11T17:10Z", "2025-03-11T17:20Z")
    assert (texts(admin), site(admin, "Singapore").status) == ([], "ready")
    assert [each.health for each in jobs.statuses(admin)] == ["ok", "ok"]

    clock.set("2025-03-12T01:01Z")
    recorder.record_deadlines(workspace)
    [day] = on_time.days(admin, "Singapore", date(2025, 3, 12), date(2025, 3, 12))
    assert (day.status, day.arrived_at) == ("ready", at("2025-03-11T17:20Z"))


def test_a_cancelled_rerun_leaves_the_failure(admin, timeline):
    fail_at_16(timeline)
    [before] = problems.listing(admin)
    assert (before.tables, before.can_pass) == (["feed", "sales"], False)
    runs.cancel(admin, runs.rerun(admin, before.run).id)
    assert problems.listing(admin) == [before]
    assert site(admin, "Singapore").cause == "The job 'global' failed."
    with pytest.raises(InputError, match="stays open until it is mended"):
        problems.dismiss(admin, before.id)


def test_a_problem_says_whether_it_can_pass_by_itself(admin, timeline):
    fail_at_16(timeline, error=OverdueError("No new file."))
    assert [each.can_pass for each in problems.listing(admin)] == [True]


def test_removing_the_failed_step_leaves_what_it_blocked_to_be_built(admin, define, timeline):
    fail_at_16(timeline)
    without_feed = 'steps.sales = { layer = "mart", select = "select 1" }'
    define(f'{without_feed}\njobs.global.targets = ["sales"]\n{PLAN}', prune=True)
    assert [(each.kind, each.tables) for each in problems.listing(admin)] == [
        ("not_rebuilt", ["sales"])
    ]
    define(PLAN, prune=True)
    assert problems.listing(admin) == []


def test_a_warehouse_that_cannot_be_opened_is_one_problem(admin, define, workspace):
    url = f"postgresql://nobody@127.0.0.1:{free_port()}/dw"
    queries = "".join(step(name, 'select = "select 1"') for name in "abc")
    define(f'warehouse.url = "{url}"\n' + queries + job("j", "*"))
    with mock.patch.object(step_state, "TRANSIENT_RETRIES", 0):
        assert run_now(workspace, "j").status == "failed"
    assert [(each.kind, each.tables) for each in problems.listing(admin)] == [
        ("warehouse", ["a", "b", "c"])
    ]
