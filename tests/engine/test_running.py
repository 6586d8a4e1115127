"""The whole engine, in the test's own process."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import event

from core import processes
from core.engine import executor, in_process, liveness, periodic, run_state, step_state, worker
from core.engine.queues import launched
from core.model.requests import ExtractRequest, VerifyRequest
from core.store import runs
from core.store.database import StoreUnavailableError
from core.store.table_state import TableState
from tests.support.engine import (
    all_runs,
    cancel,
    fetch,
    finished,
    gated,
    job,
    pids,
    python,
    step,
    steps,
)
from tests.support.processes import environment, wait_for
from tests.support.servers import on_both_stores
from tests.support.steps import queue, run_now

QUICK = step("quick", 'select = "select 1"\nindicator = true') + job("quick", "quick")


@pytest.fixture
def engine(workspace):
    with worker.running(workspace) as running:
        yield running


@pytest.fixture
def source(tmp_path):
    """The TOML for a step `ods_d` that extracts two rows."""
    with closing(sqlite3.connect(tmp_path / "source.db")) as database:
        database.executescript("create table t (id integer); insert into t values (1), (2)")
    return (
        '[settings]\nverify_days = 0\n[connections.c]\nurl = "sqlite:///source.db"\n'
        '[datasets.d]\nconnection = "c"\ntable = "t"\nkey = ["id"]\n'
    ) + step("ods_d", 'extract = "d"')


def quick_run(workspace):
    """Proof that the engine has had its chance to start whatever was queued before."""
    assert finished(workspace, queue(workspace, "quick")).status == "succeeded"


@on_both_stores
def test_plan_starts_and_booked_runs_wait_for_their_time(define, workspace, clock, engine):
    plan = '[schedules.s]\nat = "12:01"\nzone = "UTC"\n'
    define(plan + QUICK + job("global", "quick", trigger='"plan"') + job("booked", "quick"))
    booked = queue(workspace, "booked", due_at=clock.now + timedelta(seconds=61))
    quick_run(workspace)
    assert [run.status for run in all_runs(workspace)] == ["queued", "succeeded"]
    assert liveness.scheduler_is_alive(workspace)
    clock.advance(seconds=61)
    assert finished(workspace, booked).started_at == clock.now
    [fired] = wait_for(lambda: all_runs(workspace)[2:])
    assert (fired.job, finished(workspace, fired).status) == ("global", "succeeded")


@on_both_stores
def test_one_run_a_job_and_one_writer_a_table(define, workspace, engine, tmp_path):
    define(QUICK + step("t", gated("t")) + job("one", "t") + job("two", "t"))
    first = queue(workspace, "one")
    wait_for(lambda: pids(tmp_path, "t"))
    waiting = [queue(workspace, "one"), queue(workspace, "two")]
    quick_run(workspace)
    assert [fetch(workspace, run).status for run in waiting] == ["queued", "queued"]
    assert liveness.worker_statuses(workspace)[0].steps == ((first.id, "t"),)

    assert cancel(workspace, first).status == "running"
    assert finished(workspace, first).status == "cancelled"
    assert processes.identity(pids(tmp_path, "t")[0]) is None
    (tmp_path / "t.go").touch()
    assert [in_process.finish(workspace, run.id).status for run in waiting] == ["succeeded"] * 2


@pytest.mark.parametrize("crowd", ["job", "indicator"])
def test_a_full_queue_holds_up_no_other(define, workspace, engine, tmp_path, crowd):
    last = 'select = "select 1"\nindicator = true' if crowd == "indicator" else 'sql = "select 1"'
    text = "[settings]\nparallel_steps = 1\n" + QUICK + step("load", 'sql = "select 1"')
    for n in range(3):
        text += step(f"s{n}", gated("s")) + step(f"e{n}", last, needs=[f"s{n}"])
        text += job(f"j{n}", f"e{n}")
    define(text + job("load", "load"))
    slow = [queue(workspace, f"j{n}") for n in range(3)]
    wait_for(lambda: len(pids(tmp_path, "s")) == 2)
    other = queue(workspace, "load" if crowd == "indicator" else "quick")
    assert finished(workspace, other).status == "succeeded"
    assert len(pids(tmp_path, "s")) == 2
    (tmp_path / "s.go").touch()
    assert {finished(workspace, run).status for run in slow} == {"succeeded"}


def test_a_retry_backs_off_without_holding_its_table(define, workspace, clock, engine):
    define(step("a", python("exit(1)") + "\nretries = 2") + job("j", "a"))
    run = queue(workspace, "j")
    for failures, seconds in ((1, 2), (2, 4)):
        wait_for(lambda n=failures: [s.failures for s in steps(workspace, run).values()] == [n])
        waiting = steps(workspace, run)["a"]
        assert (waiting.ready_at - clock.now, waiting.fence) == (timedelta(seconds=seconds), None)
        clock.advance(seconds=seconds)
    assert finished(workspace, run).status == "failed"


def test_requests_run_as_one_step_that_holds_their_table(define, workspace, engine, source):
    define(source)
    run = finished(workspace, queue(workspace, ExtractRequest(datasets="d", load=True)))
    assert (run.job, run.status, run.rows) == ("extract d", "succeeded", 2)
    assert steps(workspace, run)["extract"].tables == ["ods_d"]
    check = finished(workspace, queue(workspace, VerifyRequest(dataset="d")))
    assert (check.job, check.status) == ("verify d", "succeeded")


def test_a_shutdown_stops_steps_and_leaves_them_to_resume(define, workspace, tmp_path):
    define(step("a", gated("a")) + job("j", "a"))
    with worker.running(workspace):
        run = queue(workspace, "j")
        [pid] = wait_for(lambda: pids(tmp_path, "a"))
    assert processes.identity(pid) is None
    assert liveness.worker_statuses(workspace) == []
    assert not liveness.scheduler_is_alive(workspace)
    (tmp_path / "a.go").touch()
    assert in_process.finish(workspace, run.id).status == "succeeded"


def test_a_full_disk_loses_no_finished_step(define, workspace, engine, tmp_path, caplog):
    talkative = gated("a").replace('"]', "\\nfor n in range(200): print('x' * 999)\"]")
    define(step("a", talkative) + job("j", "a"))
    run = queue(workspace, "j")
    wait_for(lambda: pids(tmp_path, "a"))
    most_pages = [1]  # SQLite then refuses to grow, with the error of a full disk

    @event.listens_for(workspace.store.engine, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {most_pages[0]}")

    (tmp_path / "a.go").touch()
    wait_for(lambda: "Recording a step failed" in caplog.text)
    assert "disk is full" in caplog.text
    most_pages[0] = 10**9
    assert finished(workspace, run).status == "succeeded"
    assert len(pids(tmp_path, "a")) == 1


def workflows(workspace):
    table = "workflow_status" if workspace.store.is_sqlite else "dbos.workflow_status"
    with workspace.store.read() as session:
        return session.connection().exec_driver_sql(f"select status from {table}").scalars().all()


@on_both_stores
def test_a_step_is_enqueued_with_its_row_or_not_at_all(define, workspace, monkeypatch):
    define(QUICK)
    run, taken = queue(workspace, "quick"), []
    with launched(workspace, "w", lambda *step: taken.append(step)) as queues:
        queues.set_concurrency(1)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(step_state, "mark_enqueued", lambda *_: 1 / 0)
            worker.dispatch(workspace, queues)
        assert workflows(workspace) == []
        worker.dispatch(workspace, queues)
        wait_for(lambda: workflows(workspace) == ["SUCCESS"])
        assert taken == [(run.id, "quick", steps(workspace, run)["quick"].workflow_id)]
        queues.tidy(workspace)
        assert workflows(workspace) == []


def chain(*names):
    needs = dict(zip(names[1:], names, strict=False))
    made = (step(n, 'select = "select 1"', needs=[needs[n]] if n in needs else []) for n in names)
    return "".join(made) + job("j", names[-1])


def one_workflow(workspace, run):
    """Each step's status after the run's first workflow has ended."""
    worker_ = executor.Executor(workspace, is_engine=True)
    with workspace.store.write() as session:
        run_state.expand(workspace, session, runs.get(session, run.id))
    worker_.run_enqueued(run.id, "a", None)
    return {name: each.status for name, each in steps(workspace, run).items()}


@on_both_stores
def test_a_workflow_goes_on_with_small_steps_only(define, workspace, monkeypatch):
    monkeypatch.setattr(executor, "TURN_SECONDS", 600)
    define(chain("a", "b", "c"))
    assert set(one_workflow(workspace, queue(workspace, "j")).values()) == {"succeeded"}
    with workspace.store.write() as session:
        session.get(TableState, "c").finished_at += timedelta(hours=1)
    found = one_workflow(workspace, queue(workspace, "j"))
    assert found == {"a": "succeeded", "b": "succeeded", "c": "queued"}


def test_a_step_ends_though_the_next_cannot_be_chosen(define, workspace, monkeypatch):
    define(chain("a", "b"))
    monkeypatch.setattr(executor.Executor, "_next_small_step", lambda *_: 1 / 0)
    assert one_workflow(workspace, queue(workspace, "j")) == {"a": "succeeded", "b": "queued"}


@on_both_stores
def test_more_runs_than_slots_wait_their_turn_and_all_finish(define, workspace):
    names = [f"s{n:02}" for n in range(40)]
    define(
        "settings.parallel_steps = 1\n"
        + "".join(step(n, 'sql = "select 1"') + job(n, n) for n in names)
    )
    queued = [queue(workspace, name) for name in names]
    with launched(workspace, "w", lambda *_: None) as queues:
        worker.dispatch(workspace, queues)
    with workspace.store.write() as session:
        assert sorted(each.step for each in step_state.enqueued(session)) == names[:2]
        step_state.withdraw(session)
    with worker.running(workspace):
        assert {finished(workspace, run).status for run in queued} == {"succeeded"}


def test_a_step_that_an_unknown_worker_dequeued_is_recovered(define, workspace):
    define(QUICK)
    run, taken, gone = queue(workspace, "quick"), threading.Event(), threading.Event()
    try:
        with launched(workspace, "dead", lambda *_: (taken.set(), gone.wait())) as queues:
            queues.set_concurrency(1)
            worker.dispatch(workspace, queues)
            assert taken.wait(60)
        with worker.running(workspace):
            assert finished(workspace, run).status == "succeeded"
    finally:
        gone.set()


def test_a_dequeued_step_waits_for_the_store(define, workspace, engine, monkeypatch):
    define(QUICK)
    start_step = run_state.start_step

    def fail_once(*_):
        monkeypatch.setattr(run_state, "start_step", start_step)
        raise StoreUnavailableError("The store is not available")

    monkeypatch.setattr(run_state, "start_step", fail_once)
    quick_run(workspace)


def test_a_periodic_task_that_fails_is_tried_again(workspace, monkeypatch, caplog):
    calls = threading.Semaphore(0)

    def task(_):
        calls.release()
        raise OSError("No room")

    monkeypatch.setattr(periodic, "ALL", [periodic.PeriodicTask("Sweeping", 0.01, task)])
    with worker.running(workspace):
        assert all(calls.acquire(timeout=60) for _ in range(3))
    assert caplog.text.count("Sweeping failed, and will be tried again. No room") == 1


def test_a_foreground_run_does_not_import_dbos(define):
    define(QUICK)
    code = (
        "import sys; from core.store.workspace import Workspace\n"
        "from tests.support.steps import run_now\n"
        "print(run_now(Workspace.open(), 'quick').status, 'dbos' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert said.split() == ["succeeded", "False"]


def test_a_foreground_command_and_the_engine_never_share_a_run(define, workspace, engine):
    define(
        step("a", 'sql = "select 1"') + step("b", 'sql = "select 1"', "mart") + job("j", "a", "b")
    )
    run = run_now(workspace, "j")
    assert len({each.worker for each in steps(workspace, run).values()}) == 1


def test_indicators_that_fall_due_together_share_an_extract(
    define, workspace, clock, engine, source
):
    text = source
    for name in "abc":
        query = 'select = "select count(*) from ods_d"\nindicator = true'
        text += step(name, query, "mart", ["ods_d"]) + job(name, name, trigger='{ every = "30s" }')
    define(text)

    def extracts(runs):
        assert {finished(workspace, run).data_through for run in runs} == {clock.now}
        return sum(steps(workspace, run)["ods_d"].attempts for run in runs)

    assert extracts(wait_for(lambda: all_runs(workspace))) == 1
    assert extracts([queue(workspace, "a")]) == 1  # a person's run always reads the source
    clock.advance(seconds=31)
    assert extracts(wait_for(lambda: all_runs(workspace)[4:])) == 1
