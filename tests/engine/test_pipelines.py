import os
from datetime import timedelta

import pytest

from core.engine import in_process, step_state, submit
from core.errors import InputError
from core.services import warehouse
from core.store import indicators, job_state, locks, table_state
from tests.support.clock import at
from tests.support.engine import all_runs, cancel, job, log, python, step, steps
from tests.support.servers import on_both_stores
from tests.support.steps import queue, run_now

FAIL_UNTIL_FIXED = python("import os, sys; sys.exit(not os.path.exists('fixed'))")


def noting(name, seconds=0):
    """A command that appends +NAME to the file `order` when it starts, and -NAME when it ends."""
    note = f"with open('order', 'a') as f: print('%s{name}', file=f)\n"
    return python(f"import time\n{note % '+'}time.sleep({seconds})\n{note % '-'}")


@pytest.fixture
def order(tmp_path):
    return lambda: (tmp_path / "order").read_text().split()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(step_state, "MAX_BACK_OFF", timedelta(milliseconds=10))


@on_both_stores
def test_a_layer_waits_for_the_whole_layer_before(define, workspace, order):
    define(
        step("cube", noting("cube"), "cube", ["first"])
        + step("second", noting("second", 0.2), needs=["first"])
        + step("first", noting("first"))
        + step("unused", noting("unused"))
        + job("j", "cube", "second")
    )
    assert run_now(workspace, "j").status == "succeeded"
    assert order() == ["+first", "-first", "+second", "-second", "+cube", "-cube"]


def test_steps_run_in_parallel_up_to_the_limit(define, workspace, order):
    names = [f"s{n}" for n in range(5)]
    each = "".join(step(name, noting(name, 0.5)) for name in names)
    define("[settings]\nparallel_steps = 2\n" + each + job("j", *names))
    run_now(workspace, "j")
    signs = [1 if line[0] == "+" else -1 for line in order()]
    assert max(sum(signs[:n]) for n in range(len(signs))) == 2


@on_both_stores
def test_a_rerun_does_only_what_the_failed_run_did_not(define, workspace, order, tmp_path):
    define(
        step("bad", FAIL_UNTIL_FIXED)
        + step("beside", noting("beside"))
        + step("after", noting("after"), needs=["bad"])
        + step("later", noting("later"), "mart", ["beside"])
        + job("j", "after", "later")
    )

    def rerun(run):
        with workspace.store.write() as session:
            again = submit.rerun(workspace, session, run.id, requested_by="ada")
        return in_process.finish(workspace, again.id)

    run = run_now(workspace, "j")
    assert (run.status, run.data_through) == ("failed", None)
    assert run.error.startswith("bad: ") and "status 1" in run.error
    assert {name: each.status for name, each in steps(workspace, run).items()} == {
        "bad": "failed",
        "beside": "succeeded",
        "after": "skipped",
        "later": "skipped",
    }
    second = rerun(run)
    (tmp_path / "fixed").touch()
    third = rerun(second)
    assert (second.status, third.status) == ("failed", "succeeded")
    assert order() == ["+beside", "-beside", "+after", "-after", "+later", "-later"]
    assert steps(workspace, third)["beside"].reused_from == run.id
    with pytest.raises(InputError, match="Only a failed"):
        rerun(third)


@pytest.mark.parametrize(("retries", "status"), [(1, "failed"), (2, "succeeded")])
def test_retries(define, workspace, quick_retries, retries, status):
    third_time = python("import sys; f = open('n', 'a'); f.write('x'); sys.exit(f.tell() < 3)")
    define(step("a", f"{third_time}\nretries = {retries}") + job("j", "a"))
    run = run_now(workspace, "j")
    assert (run.status, steps(workspace, run)["a"].attempts) == (status, retries + 1)
    assert f"Retry 1 of {retries}" in log(workspace, run)[0]


@on_both_stores
def test_data_through_is_the_oldest_inputs(define, workspace, clock, tmp_path):
    (tmp_path / "feed.csv").write_text("id\n1\n")
    last_file = at("2025-03-01T20:00Z")
    os.utime(tmp_path / "feed.csv", (last_file.timestamp(),) * 2)
    define(
        step("feed", 'files = "*.csv"\nsettle = "0s"')
        + step("fresh", 'select = "select 1 as x"')
        + step("mart", 'select = "select * from feed, fresh"', "mart", ["feed", "fresh"])
        + job("both", "mart", "fresh")
        + job("alone", "fresh")
    )
    assert run_now(workspace, "alone").data_through == clock.now
    run_now(workspace, "both")
    clock.advance(days=1)
    run = run_now(workspace, "both")
    assert (run.status, run.data_through) == ("succeeded", last_file)
    with workspace.store.read() as session:
        assert job_state.of_job(session, "both").data_through == last_file
        assert table_state.tables_through(session, ["fresh", "mart"]) == [clock.now, last_file]


def test_a_feed_that_never_came_leaves_data_through_unknown(define, workspace):
    define(
        step("feed", 'files = "*.csv"')
        + step("mart", 'select = "select 1 as x"', "mart", ["feed"])
        + job("j", "mart")
    )
    run = run_now(workspace, "j")
    assert (run.status, run.data_through) == ("succeeded", None)


@on_both_stores
def test_an_indicator_keeps_its_trend(define, workspace, clock):
    began = clock.now
    for value in (3, 4.5, "null"):
        query = f'select = "select 1 as other, {value} as value"\nindicator = true'
        define(step("open", query) + job("j", "open"))
        clock.advance(minutes=1)
        run_now(workspace, "j")
    with workspace.store.read() as session:
        assert [each.value for each in indicators.trend(session, "open", began)] == [3, 4.5, None]
        assert [each.value for each in indicators.trend(session, "open", began, 2)] == [3, None]
        assert indicators.latest(session, "open").data_through == clock.now


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("select 1 as value union select 2", "2 rows"),
        ("select 'high' as value", "is a number"),
        ("select 1 as a, 2 as b", "Name its figure"),
    ],
)
def test_an_indicator_must_be_one_number(define, workspace, query, said):
    define(step("open", f'select = "{query}"\nindicator = true') + job("j", "open"))
    assert said in run_now(workspace, "j").error


def test_an_indicator_with_capitals_works_on_postgresql(define, workspace, postgres_url):
    figure = step("Open_Tickets", 'select = "select 1 as n, 7 as value"\nindicator = true')
    define(f'[warehouse]\nurl = "{postgres_url}"\n' + figure + job("j", "Open_Tickets"))
    assert steps(workspace, run_now(workspace, "j"))["Open_Tickets"].details["value"] == 7


def test_a_failed_select_or_sql_leaves_the_old_table(define, admin, workspace):
    define(step("t", 'select = "select 1 as x"') + job("j", "t"))
    run_now(workspace, "j")
    for broken in ('select = "select nothing"', 'sql = "delete from t; select nothing"'):
        define(step("t", broken))
        assert "nothing" in run_now(workspace, "j").error
        assert warehouse.query(admin, "select * from t").rows == [(1,)]


@on_both_stores
def test_one_token_makes_one_run_and_a_queued_run_cancels_at_once(define, workspace):
    define(step("a", noting("a")) + job("j", "a"))
    assert queue(workspace, "j", key="click").id == queue(workspace, "j", key="click").id
    [run] = all_runs(workspace)
    assert (cancel(workspace, run).status, cancel(workspace, run).error) == (
        "cancelled",
        "Cancelled by ada.",
    )


def test_a_run_whose_job_was_removed_is_cancelled(define, workspace):
    define(step("a", noting("a")) + job("j", "a"))
    run = queue(workspace, "j")
    define("[plan]", prune=True)
    assert in_process.finish(workspace, run.id).error == "Cancelled by admin."


def test_ctrl_c_cancels_the_run_and_frees_its_table(define, workspace):
    define(step("a", noting("a", 60)) + job("j", "a"))

    def press(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_process.finish(workspace, queue(workspace, "j").id, press)
    assert all_runs(workspace)[0].status == "cancelled"
    with workspace.store.read() as session:
        assert locks.locked(session) == set()
