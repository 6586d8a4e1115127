"""One message for each change of a job's state."""

from datetime import timedelta

import pytest

from core.errors import BynineError
from core.services import doctor, external_runs, jobs, problems, runs
from tests.freshness.test_alerts import channel, told  # noqa: F401
from tests.support.engine import job, step
from tests.support.servers import on_both_stores
from tests.support.steps import queue, run_now
from tests.support.timeline import OUTSIDE_JOB, Timeline

FAILED, RECOVERED = ["legacy failed"], ["legacy has recovered"]


@pytest.fixture
def run(admin, define, clock, hook, told):  # noqa: F811
    """Reports a run after a pause, and gives the messages that follow."""
    define(OUTSIDE_JOB.replace('"plan"', '"manual"') + channel(hook))

    def report(outcome, look=True, **pause):
        clock.advance(**pause or {"seconds": 30})
        began = clock() - timedelta(seconds=5)
        external_runs.record(admin, "legacy", began, clock(), failed=outcome == "fails")
        return told() if look else None

    return report


@on_both_stores
def test_each_change_is_told_at_once_and_once(run, hook):
    assert run("succeeds") == []
    assert (run("fails"), run("fails")) == (FAILED, [])
    assert (run("succeeds"), run("succeeds")) == (RECOVERED, [])
    assert hook.messages[-1]["type"] == "success"
    assert (run("fails"), run("fails"), run("succeeds")) == (FAILED, [], RECOVERED)
    assert run("succeeds", hours=1) == run("succeeds", hours=30) == []


def test_a_job_that_goes_on_failing_is_told_once_a_day(run):
    assert run("fails") == FAILED
    assert run("fails") == run("fails", hours=12) == []
    assert run("fails", hours=12) == FAILED
    assert run("succeeds", days=7) == RECOVERED


def test_flapping_is_summed_up(run, hook):
    said = [run(outcome) for outcome in ("fails", "succeeds") * 10]
    assert said == [FAILED, RECOVERED, FAILED, RECOVERED, FAILED] + [[]] * 15
    assert "only after a good hour" in hook.messages[-1]["message"]
    assert run("succeeds", minutes=58) == []
    assert run("succeeds", minutes=2) == RECOVERED
    assert "The last 24 hours had 10 failures." in hook.messages[-1]["message"]
    assert (run("fails"), run("succeeds")) == (FAILED, RECOVERED)


def test_a_failure_between_two_looks_is_not_lost(run, hook):
    run("fails", look=False)
    assert (run("succeeds"), run("succeeds")) == (RECOVERED, [])
    assert "reported that it failed" in hook.messages[0]["message"]


def test_a_message_has_every_failed_step_the_sites_and_a_link(
    define,
    timeline,
    hook,
    told,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setenv("BYNINE_PUBLIC_URL", "https://bi.example.com/bynine/")
    other = '[steps.other]\nlayer = "ods"\nsql = "select 1"\n'
    sales = '[steps.sales]\nlayer = "mart"\nneeds = ["feed", "other"]\nselect = "select 1"\n'
    define(channel(hook) + other + sales)
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T16:05Z", error=BynineError("No such folder."))
    timeline.end("other", "2025-03-11T16:10Z", error=BynineError("No such table."))
    told()
    assert (
        "Failed: global. Run 2 failed at Tue 11 Mar 2025 16:10 UTC.\n"
        "feed: No such folder.\n"
        "other: No such table.\n"
        "At risk by Wed 12 Mar 2025 09:00 Tokyo: Tokyo.\n"
        "At risk by Wed 12 Mar 2025 09:00 Singapore: Singapore.\n"
        "At risk by Wed 12 Mar 2025 09:00 London: London.\n"
        "https://bi.example.com/bynine/history?run=2"
    ) in hook.messages[0]["message"].replace("\r", "")


def test_rows_that_a_catch_up_mended_are_told_once(define, workspace, clock, hook, told):  # noqa: F811
    def catch_up(**outcome):
        queue(workspace, "mirror")
        timeline.start_steps()
        timeline.end("tickets", clock(), **outcome)

    define(channel(hook) + mirror("tickets"))
    timeline = Timeline(workspace, clock)
    catch_up()
    catch_up(warnings=("A check warns.",))
    catch_up(details={"drift": {"tickets": "2 rows were mended."}})
    assert (told(), told()) == (["tickets differed from its source"], [])
    assert hook.messages[0]["message"] == "Drift: tickets. Run 3: 2 rows were mended."


def mirror(*tables):
    text = '[connections.shop]\nurl = "sqlite:///shop.db"\n' + job("mirror", *tables)
    for name in tables:
        text += f'[datasets.{name}]\nconnection = "shop"\ntable = "{name}"\n'
        text += step(name, f'extract = "{name}"')
    return text


def test_one_lost_source_is_one_problem_and_one_line(admin, define, workspace, hook, told):  # noqa: F811
    define(channel(hook) + mirror(*(f"t{n:02}" for n in range(20))))
    assert run_now(workspace, "mirror").status == "failed"
    doctor.examine(admin)
    [problem] = problems.listing(admin)
    assert (problem.kind, problem.subject, len(problem.tables)) == ("connection", "shop", 20)

    assert told() == ["mirror failed"]
    _, cause, _ = hook.messages[0]["message"].splitlines()
    assert cause.startswith("shop: ") and "20 tables (t00, t01, t02 and 17 more)" in cause


def test_a_second_failure_is_news_and_a_rerun_of_the_first_is_no_recovery(
    admin,
    define,
    workspace,
    clock,
    hook,
    told,  # noqa: F811
):
    def redefine(mart, cube):
        clock.advance(minutes=20)
        checked = f'select = "select {mart} as x"\nchecks = {{ not_null = ["x"] }}'
        cubed = f'select = "select {cube} from mart"'
        define(step("mart", checked, "mart") + step("cube", cubed, "cube") + job("j", "cube"))

    define(channel(hook))
    redefine("1", "nothing")
    first = run_now(workspace, "j")
    assert told() == ["j failed"]
    redefine("null::int", "nothing")
    run_now(workspace, "j")
    assert told() == ["j failed"]
    assert "mart: " in hook.messages[1]["message"]
    assert "Still failing from before: cube." in hook.messages[1]["message"]

    redefine("1", "x")
    assert runs.finish(admin, runs.rerun(admin, first.id).id).status == "succeeded"
    assert told() == []
    assert [each.subject for each in problems.listing(admin)] == ["mart"]
    assert jobs.statuses(admin)[0].is_failing
    run_now(workspace, "j")
    assert (told(), problems.listing(admin)) == (["j has recovered"], [])
