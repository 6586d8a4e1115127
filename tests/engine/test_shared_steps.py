"""A step that two jobs need at one start runs once."""

from collections import Counter
from datetime import timedelta

import pytest

from core.engine import run_state, scheduler, step_state
from core.errors import BynineError
from core.services import jobs
from core.steps.context import Outcome
from tests.support.engine import all_runs, job, step, steps
from tests.support.servers import on_both_stores
from tests.support.steps import queue

SOURCE = """
schedules.night = { at = "00:00", zone = "UTC" }
connections.c.url = "sqlite:///s.db"
datasets.d = { connection = "c", table = "t" }
"""
MIRROR = SOURCE + step("a", 'extract = "d"') + step("b", 'extract = "d"')
MART = step("mart", 'select = "select * from a, b"', "mart")


def on_plan(name, *targets):
    return job(name, *targets, trigger='"plan"')


@pytest.fixture
def work(workspace, clock):
    """Does all that is due at midnight, a minute to each step. Counts how often each one ran."""

    def do(failing=(), at_once=4):
        scheduler.tick(workspace)
        clock.set("2025-03-13T00:00Z")
        scheduler.tick(workspace)
        ran, failing = Counter(), list(failing)
        while True:
            with workspace.store.write() as session:
                for run in run_state.next_up(session, clock()):
                    run_state.expand(workspace, session, run)
                ready = list(
                    step_state.startable(session, workspace.definitions(), clock(), at_once)
                )
                started = [
                    run_state.start_step(workspace, session, "w", s.run_id, s.step) for s in ready
                ]
            if not started:
                assert all(run.status.is_over for run in all_runs(workspace))
                return ran
            clock.advance(minutes=1)
            for attempt in started:
                ran[name := attempt.step.step] += 1
                result = Outcome(data_through=attempt.started_at, details={"value": 1})
                if name in failing:
                    result = BynineError(f"{failing.pop()} is broken.")
                with workspace.store.write() as session:
                    run_state.end_step(session, attempt, result)

    return do


@on_both_stores
@pytest.mark.parametrize("at_once", [1, 4])
def test_a_mirror_and_its_marts_read_each_table_once(define, workspace, work, at_once):
    define(MIRROR + MART + on_plan("mirror", "a", "b") + on_plan("marts", "mart"))
    assert work(at_once=at_once) == {"a": 1, "b": 1, "mart": 1}
    for run in all_runs(workspace):
        assert (run.status, run.data_through) == ("succeeded", run.due_at)
        assert run.due_at <= run.started_at <= run.finished_at


def test_a_shared_query_runs_once_too(define, work):
    cube = step("cube", 'select = "select * from mart"', "cube")
    define(MIRROR + MART + cube + on_plan("marts", "mart") + on_plan("cubes", "cube"))
    assert work() == {"a": 1, "b": 1, "mart": 1, "cube": 1}


def test_a_program_runs_again_after_what_only_the_other_job_loads(define, work):
    later = step("c", 'extract = "d"', needs=["a"]) + step("tell", 'command = ["x"]', "cube")
    define(MIRROR + later + on_plan("quick", "a", "tell") + on_plan("slow", "c", "tell"))
    assert work() == {"a": 1, "c": 1, "tell": 2}


def test_a_step_that_failed_is_tried_by_the_other_run(define, workspace, work):
    define(MIRROR + MART + on_plan("mirror", "a", "b") + on_plan("marts", "mart"))
    assert work(failing=["a"])["a"] == 2
    assert sorted(run.status for run in all_runs(workspace)) == ["failed", "succeeded"]


def test_a_run_that_a_person_asked_for_does_its_own_steps(define, admin, clock, workspace, work):
    define(MIRROR + on_plan("mirror", "a") + job("mine", "a"))
    scheduler.tick(workspace)
    clock.set("2025-03-13T00:00Z")
    jobs.start(admin, "mine")
    assert work() == {"a": 2}


def test_indicators_share_an_extract_that_began_just_before(define, workspace, clock):
    def figure(name):
        query = step(name, 'select = "select count(*) from a"\nindicator = true', "mart")
        return query + job(name, name, trigger='{ every = "1m" }')

    define(MIRROR + figure("first"))
    [first] = scheduler.tick(workspace)
    with workspace.store.write() as session:
        run_state.expand(workspace, session, *run_state.next_up(session, clock()))
        attempt = run_state.start_step(workspace, session, "w", first.id, "a")

    clock.advance(seconds=2)
    define(figure("second"))
    [second] = scheduler.tick(workspace)
    with workspace.store.write() as session:
        run_state.expand(workspace, session, *run_state.next_up(session, clock()))
        run_state.end_step(session, attempt, Outcome(data_through=attempt.started_at))
    shared = steps(workspace, second)["a"]
    assert (shared.status, shared.reused_from, shared.started_at) == ("skipped", first.id, None)
    assert shared.data_through == second.due_at - timedelta(seconds=2)


def test_a_run_that_reuses_a_step_starts_after_its_jobs_last_run(define, workspace, clock):
    def begin(run, name):
        with workspace.store.write() as session:
            for each in run_state.next_up(session, clock()):
                run_state.expand(workspace, session, each)
            return run_state.start_step(workspace, session, "w", run.id, name)

    def end(attempt):
        with workspace.store.write() as session:
            outcome = Outcome(data_through=attempt.started_at, details={"value": 1})
            run_state.end_step(session, attempt, outcome)

    count = step("count", 'select = "select count(*) from a"\nindicator = true', "mart")
    define(MIRROR + count + job("count", "count", trigger='{ every = "1m" }') + job("load", "a"))
    [slow] = scheduler.tick(workspace)
    end(begin(slow, "a"))
    counting = begin(slow, "count")

    # The scheduler is away when the next start falls due, and returns once the slow run has ended.
    clock.advance(seconds=61)
    end(begin(queue(workspace, "load"), "a"))
    clock.advance(seconds=2)
    end(counting)
    [late] = scheduler.tick(workspace)
    end(begin(late, "count"))

    slow, late = (run for run in all_runs(workspace) if run.job == "count")
    assert steps(workspace, late)["a"].reused_from
    assert late.due_at < slow.finished_at == late.started_at
