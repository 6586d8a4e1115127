"""Executing a run in the calling process, under the same locks as the engine, without DBOS."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from sqlmodel import Session

from core.engine import run_state, shared_storage, step_state, submit
from core.engine.executor import Executor
from core.model.steps import DbtStep
from core.store import runs, workers
from core.store.runs import Run, RunKind, Stage, StepRun
from core.store.workspace import Workspace

LOOK_SECONDS = 0.1
# While its own steps run, each of them starts the next, and says when there is more to start.
BUSY_LOOK_SECONDS = 0.5

OnProgress = Callable[[list[StepRun]], object]


def finish(workspace: Workspace, run_id: int, on_progress: OnProgress | None = None) -> Run:
    """Execute the run here, or wait for the worker that has it. Ctrl-C cancels the run."""
    executor = Executor(workspace, is_engine=False)
    executor.storage = shared_storage.seen(workspace)
    with ThreadPoolExecutor(64, "bynine-step") as threads, executor.registered():
        try:
            _read_dbt_projects(workspace, run_id)
            return _drive(executor, threads, run_id, on_progress)
        except KeyboardInterrupt:
            with workspace.store.write() as session:
                submit.cancel(workspace, session, run_id, by=runs.get(session, run_id).requested_by)
            raise


def _read_dbt_projects(workspace: Workspace, run_id: int) -> None:
    """Read the job's dbt projects first, since their sources decide which steps the run has."""
    with workspace.store.read() as session:
        run, definitions = runs.get(session, run_id), workspace.definitions(session)
    job = definitions.jobs.get(run.backfill.job if run.backfill else run.job)
    if (
        job
        and run.stage is Stage.PENDING
        and not run.status.is_over
        and definitions.steps_of(DbtStep)
    ):
        from core.steps.dbt import project

        project.refresh_all(workspace, definitions.steps_for(job.targets))


def _drive(
    executor: Executor, threads: ThreadPoolExecutor, run_id: int, on_progress: OnProgress | None
) -> Run:
    workspace, work_arrived = executor.workspace, executor.work_arrived
    first, began, show_at = workspace.now(), time.monotonic(), 0.0

    def choose_next(session: Session) -> step_state.ReadyStep | None:
        return next(_startable(executor, session, workspace.now()), None)

    while True:
        work_arrived.clear()
        # A retry's pause must end even if the clock is set back or stands still.
        now = max(workspace.now(), first + timedelta(seconds=time.monotonic() - began))
        with workspace.store.write() as session:
            run = runs.get(session, run_id)
            steps = [] if run.status.is_over else _take_turn(executor, session, run, now)
        for step in steps:
            if attempt := executor.claim(step.run_id, step.step):
                done = threads.submit(executor.execute, attempt, choose_next)
                done.add_done_callback(lambda _: work_arrived.set())
        if on_progress and (run.status.is_over or time.monotonic() >= show_at):
            cost = time.thread_time()
            with workspace.store.read() as session:
                on_progress(runs.steps_of(session, run_id))
            # Report less often when there are many steps, so that reporting takes little CPU.
            show_at = time.monotonic() + max(LOOK_SECONDS, 100 * (time.thread_time() - cost))
        if run.status.is_over:
            return run
        work_arrived.wait(BUSY_LOOK_SECONDS if executor.is_busy else LOOK_SECONDS)


def _take_turn(
    executor: Executor, session: Session, run: Run, now: datetime
) -> list[step_state.ReadyStep]:
    """Take ownership of the run if nobody has it, and return the steps that may start."""
    if run.owner_worker != executor.id or run.stage is Stage.PENDING:
        _own(executor, session, run, now)
        now = max(now, executor.workspace.now())  # its first steps became ready just then
    return list(_startable(executor, session, now))


def _startable(
    executor: Executor, session: Session, now: datetime
) -> Iterator[step_state.ReadyStep]:
    definitions = executor.workspace.definitions(session)
    most = definitions.settings.parallel_steps
    return step_state.startable(session, definitions, now, most, executor.id)


def _own(executor: Executor, session: Session, run: Run, now: datetime) -> None:
    workspace = executor.workspace
    engines = workers.live_engines(session, workspace.now())
    if shared_storage.difference(executor.storage, engines):
        return  # this process sees another warehouse or folder, so the engines do the work
    peers = runs.unfinished(session, run.job) if run.kind is RunKind.JOB else [run]
    under_way = next((each for each in peers if each.stage is Stage.EXPANDED), None)
    if under_way is None:
        # With no engine, nobody else would start an earlier run whose command was killed.
        waiting = [] if engines else [each for each in peers if each.due_at <= now]
        first = min(waiting, key=lambda each: (each.due_at, each.id), default=run)
        run_state.own(session, first, executor.id)
        if first.owner_worker == executor.id and first.due_at <= now:
            run_state.expand(workspace, session, first)
    elif not engines:
        # Adopt the run that a killed process left behind, or this run would wait for ever.
        run_state.own(session, under_way, executor.id)
