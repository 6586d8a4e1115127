"""Workers in processes of their own, killed, paused and cut off from the store."""

import sys
from datetime import timedelta
from itertools import pairwise

import psycopg
import pytest

from core import processes
from core.engine import liveness, run_state, shared_storage, step_state, worker
from core.engine.executor import Executor
from core.errors import BynineError
from core.model.requests import ExtractRequest
from core.model.roles import Role
from core.services import definitions
from core.services.access import Caller
from core.steps.context import Outcome, StoppedError
from core.store import locks, runs
from core.store.workers import Worker
from core.store.workspace import Workspace
from core.timing.clock import system_clock
from tests.support.engine import all_runs, fetch, finished, gated, job, pids, step, steps
from tests.support.processes import started, wait_for
from tests.support.servers import on_both_stores, running_postgres
from tests.support.steps import queue, run_now

TWO_STEPS = step("a", gated("a")) + step("b", gated("b"), "mart", ["a"]) + job("j", "b")

on_postgres = pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)


def claimed(workspace, run, name):
    """The step's attempt, on a worker that does nothing more."""
    executor = Executor(workspace, is_engine=False)
    executor.heartbeat()
    with workspace.store.write() as session:
        if (row := runs.get(session, run.id)).stage is runs.Stage.PENDING:
            run_state.own(session, row, executor.id)
            run_state.expand(workspace, session, row)
    return executor.claim(run.id, name)


def outlive(workspace, clock):
    clock.advance(seconds=31)
    assert liveness.reap_dead_workers(workspace, "other", heartbeats_reliable=True)


@on_both_stores
def test_a_restart_resumes_a_killed_run_at_its_step(define, live, start_worker, tmp_path):
    define(TWO_STEPS)
    (tmp_path / "a.go").touch()
    victim, run = start_worker(), queue(live, "j")
    wait_for(lambda: pids(tmp_path, "b") and steps(live, run)["b"].process)
    victim.kill()
    victim.wait()
    assert [each.is_alive for each in liveness.worker_statuses(live)] == [False]
    with worker.running(live):
        assert processes.identity(pids(tmp_path, "b")[0]) is None
        (tmp_path / "b.go").touch()
        assert finished(live, run).status == "succeeded"
    assert (len(pids(tmp_path, "a")), len(pids(tmp_path, "b"))) == (1, 2)


def test_a_killed_command_does_not_block_the_next(define, live, tmp_path):
    define(TWO_STEPS)
    (tmp_path / "a.go").touch()
    with started("run", "j", log=tmp_path / "log"):
        wait_for(lambda: pids(tmp_path, "b"))
    (tmp_path / "b.go").touch()
    run_now(live, "j")
    first, second = all_runs(live)
    assert (first.status, second.status) == ("succeeded", "succeeded")
    assert first.finished_at <= second.started_at
    assert steps(live, first)["a"].attempts == 1


def test_a_command_killed_while_queued_is_resumed_by_the_next(define, live, tmp_path):
    define(TWO_STEPS)
    (tmp_path / "a.go").touch()
    with started("run", "j", log=tmp_path / "log") as running:
        wait_for(lambda: pids(tmp_path, "b"))
        with started("run", "j", log=tmp_path / "log"):
            wait_for(lambda: len(all_runs(live)) == 2)
        (tmp_path / "b.go").touch()
        assert running.wait() == 0
    assert all_runs(live)[1].status == "queued"
    run_now(live, "j")
    assert [run.status for run in all_runs(live)] == ["succeeded"] * 3
    assert all(a.finished_at <= b.started_at for a, b in pairwise(all_runs(live)))


def test_a_request_killed_while_it_waits_for_its_table_is_marked_crashed(define, live, tmp_path):
    define('connections.c.url = "sqlite:///s.db"\ndatasets.d = { connection = "c", table = "t" }')
    define(step("d", 'extract = "d"') + TWO_STEPS)
    for name in ("a.go", "b.go"):
        (tmp_path / name).touch()
    with live.store.write() as session:
        locks.acquire(session, ["d"])
    with started("extract", "d", "--load", "--full", log=tmp_path / "log"):
        wait_for(lambda: [run for run in all_runs(live) if run.owner_worker])
    run_now(live, "j")
    assert [run.status for run in all_runs(live)] == ["crashed", "succeeded"]
    with live.store.read() as session:
        assert locks.locked(session) == {"d"}


@on_postgres
def test_a_paused_worker_loses_its_step_and_cannot_commit(define, live, start_worker, postgres_url):
    slow = "insert into t values (1); select pg_advisory_xact_lock_shared(7)"
    define(f'[warehouse]\nurl = "{postgres_url}"\n' + step("t", f'sql = "{slow}"') + job("j", "t"))
    with psycopg.connect(postgres_url, autocommit=True) as warehouse:
        warehouse.execute("create table t (x int); select pg_advisory_lock(7)")
        paused, run = start_worker(), queue(live, "j")
        wait_for(lambda: warehouse.execute("select 1 from pg_locks where not granted").fetchone())
        with live.store.write():  # so that it is not paused inside a store transaction
            paused.suspend()
        start_worker(SILENCE="3")
        wait_for(lambda: steps(live, run)["t"].attempts == 2)
        warehouse.execute("select pg_advisory_unlock(7)")
        assert finished(live, run).status == "succeeded"
        paused.resume()
        wait_for(lambda: len(liveness.worker_statuses(live)) == 2, "its return")
        assert warehouse.execute("select count(*) from t").fetchone() == (1,)
    assert fetch(live, run).status == "succeeded"


@on_both_stores
def test_an_attempt_that_was_given_up_on_records_nothing(define, workspace, clock):
    define(TWO_STEPS)
    run = queue(workspace, "j")
    old = claimed(workspace, run, "a")
    assert claimed(workspace, run, "a") is None
    outlive(workspace, clock)
    new = claimed(workspace, run, "a")
    assert new.fence > old.fence
    with workspace.store.write() as session:
        run_state.end_step(session, old, Outcome())
        with pytest.raises(StoppedError):
            old.confirm_lock(session)
        new.confirm_lock(session)
        assert locks.locked(session) == {"a"}
    assert steps(workspace, run)["a"].status == "running"


def test_a_step_that_keeps_killing_its_worker_is_given_up(define, workspace, clock):
    define(TWO_STEPS)
    run = queue(workspace, "j")
    for _ in range(step_state.MAX_CRASHES):
        assert claimed(workspace, run, "a")
        outlive(workspace, clock)
    assert fetch(workspace, run).status == "crashed"


def test_a_killed_request_that_nobody_can_take_over_is_marked_crashed(define, workspace, clock):
    define('[connections.c]\nurl = "sqlite:///s.db"\n[datasets.d]\nconnection = "c"\ntable = "t"')
    run = queue(workspace, ExtractRequest(datasets="d"))
    claimed(workspace, run, "extract")
    outlive(workspace, clock)
    assert fetch(workspace, run).status == "crashed"


@on_postgres
def test_workers_whose_clocks_differ_fire_each_start_once(define, live, start_worker):
    start_worker(HOURS_FAST="5")
    start_worker(HOURS_FAST="-5")
    define(
        step("a", f'command = [{sys.executable!r}, "-V"]')
        + job("j", "a", trigger='{ every = "1s" }')
    )
    wait_for(lambda: sum(run.status == "succeeded" for run in all_runs(live)) >= 4)
    done = [run for run in all_runs(live) if run.status == "succeeded"]
    assert all(b.due_at - a.due_at >= timedelta(seconds=1) for a, b in pairwise(done))
    assert all(a.finished_at <= b.started_at for a, b in pairwise(done))
    assert all(abs(run.finished_at - system_clock()) < timedelta(minutes=5) for run in done)
    assert [each.is_alive for each in liveness.worker_statuses(live)] == [True, True]


def test_the_engine_outlasts_a_store_restart(tmp_path, caplog):
    (tmp_path / "w.toml").write_text(TWO_STEPS, encoding="utf-8")
    (tmp_path / "b.go").touch()
    with running_postgres() as server:
        workspace = Workspace(tmp_path / "home", database_url=server.new_database())
        definitions.apply(Caller(workspace, "admin", Role.ADMIN), tmp_path / "w.toml")
        with worker.running(workspace):
            run = queue(workspace, "j")
            wait_for(lambda: pids(tmp_path, "a") and steps(workspace, run)["a"].process)
            server.stop()
            (tmp_path / "a.go").touch()
            wait_for(lambda: "Recording a step failed" in caplog.text)
            server.start()
            assert finished(workspace, run).status == "succeeded"
        workspace.close()
    assert len(pids(tmp_path, "a")) == 1


@on_postgres
def test_a_worker_that_sees_other_storage_is_refused(
    define, live, store_url, tmp_path, postgres_url
):
    (tmp_path / "inbox").mkdir()
    define(step("a", 'files = "inbox/*.csv"'))
    elsewhere = Workspace(tmp_path / "elsewhere", database_url=store_url)

    def refusal():
        first.storage = shared_storage.seen(live)
        first.heartbeat()
        return worker.Engine(elsewhere).storage_mismatch()

    first = Executor(live, is_engine=True)
    assert "package folder" in refusal() and "DuckDB file serves one machine" in refusal()
    define(f'[warehouse]\nurl = "{postgres_url}"\n[settings]\npackage_folder = "shared"')
    assert refusal() is None
    (tmp_path / "inbox").rename(tmp_path / "unmounted")
    (tmp_path / "inbox").mkdir()
    with pytest.raises(BynineError, match="not see the same inbox"), worker.running(elsewhere):
        pass
    elsewhere.close()


@on_postgres
def test_warehouses_are_told_apart_when_their_urls_have_options(
    define, live, new_postgres_database
):
    def seen(url, schema="public"):
        define(f'[warehouse]\nurl = "{url}?options=-c%20jit%3Doff%20-c%20search_path%3D{schema}"')
        return next(
            found for place, found in shared_storage.seen(live).items() if "warehouse" in place
        )

    one, other = new_postgres_database(), new_postgres_database()
    assert seen(one) != seen(other)
    assert seen(one) != seen(one, "information_schema")


def test_the_engine_that_lost_its_inbox_gives_way_however_old_it_is():
    old = Worker(id="old", host="a", pid=1, storage={"inbox (/in)": shared_storage.MISSING})
    new = Worker(id="new", host="b", pid=2, storage={"inbox (/in)": "marked"})
    assert shared_storage.refusal("new", new.storage, [old, new]) is None
    assert "inbox (/in) as the one on b" in shared_storage.refusal("old", old.storage, [old, new])
