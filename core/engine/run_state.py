"""Every change to a run's state: expand it into steps, release those in order, and close it."""

from datetime import datetime

from sqlalchemy import bindparam, exists
from sqlmodel import Session, col, or_, select

from core.engine import (
    blocked_tables,
    recovery_runs,
    run_steps,
    shared_steps,
    stale_sources,
    step_state,
)
from core.engine.attempt import Attempt
from core.freshness.data_through import oldest
from core.model.problems import ProblemKind
from core.model.steps import Layer
from core.planning.triggers import Due
from core.steps.context import Outcome
from core.store import job_problems, job_state, problems, runs, table_state, workers
from core.store.runs import BROKEN, SCHEDULER, UNFINISHED, Run, RunKind, Stage, Status, StepRun
from core.store.workspace import Workspace

_OF_RUN, _IS_UNMET = col(StepRun.run_id) == bindparam("run"), col(StepRun.ready_at).is_(None)
_LEFT = select(StepRun.step, StepRun.layer, StepRun.status, _IS_UNMET).where(
    _OF_RUN, col(StepRun.status) != Status.SUCCEEDED, col(StepRun.status) != Status.SKIPPED
)
_BUSY_LAYER = (
    select(StepRun.layer)
    .where(_OF_RUN, or_(*(col(StepRun.status) == each for each in UNFINISHED)), ~_IS_UNMET)
    .limit(1)
    .correlate(None)
    .scalar_subquery()
)
# Whether a layer is under way and all of its steps have been released.
_IS_ALL_RELEASED = select(
    _BUSY_LAYER.is_not(None)
    & ~exists().where(_OF_RUN, _IS_UNMET, col(StepRun.layer) == _BUSY_LAYER)
)


def next_up(session: Session, now: datetime) -> list[Run]:
    """The due runs that may start: every request and backfill, and each idle job's first run."""
    waiting = select(Run).where(
        Run.status == Status.QUEUED, Run.stage == Stage.PENDING, Run.due_at <= now
    )
    due = sorted(session.exec(waiting), key=lambda run: (run.due_at, run.id))
    if not due:
        return []
    # Filter by queue. Filtering by kind would make SQLite scan every run in the history.
    under_way = select(Run.job).where(col(Run.status).in_(UNFINISHED))
    busy = set(session.exec(under_way.where(col(Run.queue).in_(run_steps.JOB_QUEUES))))
    found = []
    for run in due:
        if run.kind is not RunKind.JOB:
            found.append(run)
        elif run.job not in busy:
            found.append(run)
            busy.add(run.job)
    return found


def expand(workspace: Workspace, session: Session, run: Run) -> None:
    """Create the run's steps from the current definitions. It stays queued until one starts."""
    definitions = workspace.definitions(session)
    try:
        run.queue, steps = run_steps.of_run(session, definitions, run)
        if run.recovers:
            recovery_runs.skip_steps_not_behind(workspace, session, run, steps)
    except Exception as error:  # one bad run must not hold up the rest
        close(workspace, session, run, Status.FAILED, definitions.scrub(str(error)))
        if run.kind is RunKind.JOB and run.job in definitions.jobs:
            job_problems.report_failure(session, run, workspace.now())
        return
    run.stage = Stage.EXPANDED
    if run.kind is RunKind.JOB:
        unstartable = problems.find(session, ProblemKind.JOB_FAILED, run.job)
        problems.close(session, unstartable, workspace.now())
    session.add_all(steps)
    advance(workspace, session, run)


def start_step(
    workspace: Workspace,
    session: Session,
    worker: str,
    run_id: int,
    name: str,
    workflow_id: str | None = None,
) -> Attempt | None:
    step = session.get(StepRun, (run_id, name))
    attempt = step_state.claim(workspace, session, worker, step, workflow_id) if step else None
    if attempt:
        run = attempt.run
        run.status, run.started_at = Status.RUNNING, run.started_at or attempt.started_at
    return attempt


def end_step(session: Session, attempt: Attempt, result: Outcome | BaseException) -> int | None:
    """Record the attempt's result and advance its run. Returns the number of steps released.

    If the attempt has lost its lock, nothing changes and the result is None.
    """
    if not (step := attempt.own_row(session)):
        return None
    run = runs.get(session, step.run_id)
    step_state.record(session, attempt, step, result)
    released = advance(attempt.workspace, session, run)
    if step.status is Status.SUCCEEDED and attempt.definition:
        released += _share(attempt.workspace, session, step.step)
    return released


def requeue_orphan(workspace: Workspace, session: Session, step: StepRun) -> None:
    """Take back a step whose worker has died."""
    run, now = runs.get(session, step.run_id), workspace.now()
    is_abandoned = run.request and run.owner_worker and not workers.live_engines(session, now)
    step_state.record_crash(session, step, now, can_resume=not is_abandoned)
    advance(workspace, session, run)


def cancel(workspace: Workspace, session: Session, run: Run, by: str) -> None:
    """Cancel the run. It stays running, and keeps its locks, until its steps have stopped."""
    if not run.status.is_over and not run.cancelled_by:
        run.cancelled_by = by
        advance(workspace, session, run)


def skip(session: Session, job: str, due: Due, now: datetime, behind: Run) -> None:
    """Record a scheduled start that was skipped. Consecutive skips share one row."""
    last = session.exec(
        select(Run).where(Run.job == job).order_by(col(Run.id).desc()).limit(1)
    ).one()
    if last.status is Status.SKIPPED:
        last.skips, last.finished_at = last.skips + 1, now
        return
    session.add(
        Run(
            kind=RunKind.JOB,
            job=job,
            status=Status.SKIPPED,
            requested_by=SCHEDULER,
            requested_at=now,
            due_at=due.at,
            schedule=due.schedule,
            reason=f"Run {behind.id} had not finished",
            finished_at=now,
            skips=1,
        )
    )


def own(session: Session, run: Run, worker: str) -> None:
    """Give the run to a foreground command, and take its steps out of the engine's queues."""
    if not run.owner_worker:
        run.owner_worker = worker
        step_state.withdraw(session, run.id)


def disown(workspace: Workspace, session: Session, worker: str) -> None:
    """Free a foreground command's runs. A request ends if no engine is there to take it over."""
    now = workspace.now()
    owned = select(Run).where(col(Run.status).in_(UNFINISHED), Run.owner_worker == worker)
    for run in session.exec(owned).all():
        run.owner_worker = None
        if run.request and run.stage is Stage.EXPANDED and not workers.live_engines(session, now):
            for step in runs.steps_of(session, run.id):
                step_state.record_crash(session, step, now, can_resume=False)
            advance(workspace, session, run)


def advance(workspace: Workspace, session: Session, run: Run) -> int:
    """Release the steps whose inputs are done, and return how many.

    The run is closed if none of its steps is running or can start.
    """
    count = 0
    while released := _release(workspace, session, run):
        definitions = workspace.definitions(session)
        reused = shared_steps.reuse(session, definitions, run, released, workspace.now())
        left_out = set(reused)
        if run.recovers:
            left_out |= recovery_runs.skip_steps_with_nothing_new(
                workspace, session, run, set(released) - left_out
            )
        count += len(released) - len(left_out)
        if not left_out:
            break
    return count


def _release(workspace: Workspace, session: Session, run: Run) -> list[str]:
    now, of_run = workspace.now(), {"run": run.id}
    if run.cancelled_by:
        step_state.cancel_queued(session, run.id, now)
    session.flush()
    if session.connection().scalar(_IS_ALL_RELEASED, of_run):
        return []  # a shortcut, so that a run of many steps does not read them all after each
    left = session.connection().execute(_LEFT, of_run).all()
    graph = workspace.definitions(session).graph
    failed = [step for step, _, status, _ in left if status in BROKEN]
    for name in graph.models_of.keys() & failed:
        failed += session.get_one(StepRun, (run.id, name)).failed_tables
    blocked = graph.blocked_by(failed, among={step for step, _, _, unmet in left if unmet})
    layers = {layer for step, layer, _, _ in left if step not in blocked}
    first = next((layer for layer in Layer if layer in layers), None)
    in_layer = {step: (status, unmet) for step, layer, status, unmet in left if layer == first}
    coming = in_layer.keys() - blocked
    released = [
        step
        for step, (status, unmet) in in_layer.items()
        if status is Status.QUEUED and unmet and step not in blocked
        if coming.isdisjoint(graph.inputs.get(step, ()))
    ]
    if released:
        step_state.mark_ready(session, run.id, released, now)
    elif not any(status in UNFINISHED and not unmet for _, _, status, unmet in left):
        _conclude(workspace, session, run)
    return released


def close(
    workspace: Workspace, session: Session, run: Run, status: Status, error: str | None = None
) -> None:
    run.status, run.error, run.finished_at = status, error, workspace.now()
    job = workspace.definitions(session).jobs.get(run.job)
    if run.kind is not RunKind.JOB or job is None:
        return
    state = job_state.of_job(session, run.job)
    if status is Status.SUCCEEDED:
        gained_nothing = run.recovers and run.data_through == state.data_through
        state.data_through = run.data_through
        # A partial or fruitless run may have left inbox files for the next run to count as new.
        if not (run.parsed_options.is_partial or gained_nothing):
            state.succeeded_at = run.finished_at
    if job.trigger.delay and not state.paused and not run.recovers:
        state.next_at = run.finished_at + job.trigger.delay
    recovery_runs.after_run(workspace, session, state, run)
    session.add(state)


def _share(workspace: Workspace, session: Session, name: str) -> int:
    """Let other runs that wait for this step reuse its result. Returns the steps released."""
    released = 0
    for run in shared_steps.runs_waiting_for(session, name):
        if shared_steps.reuse(
            session, workspace.definitions(session), run, [name], workspace.now()
        ):
            released += advance(workspace, session, run)
    return released


def _conclude(workspace: Workspace, session: Session, run: Run) -> None:
    definitions, now = workspace.definitions(session), workspace.now()
    steps = runs.steps_of(session, run.id)
    left_out = [step.step for step in steps if step.status in (Status.QUEUED, Status.CANCELLED)]
    step_state.skip_queued(session, run.id)
    if left_out and not run.backfill:
        blocked_tables.mark(session, definitions, run, steps, left_out, now)
        stale_sources.check(session, definitions, run, now, left_out)
    blocked_tables.release_mended(session, definitions, now)
    counts = [s.rows for s in steps if s.status is Status.SUCCEEDED and s.rows is not None]
    run.rows = sum(counts) if counts else None
    broken = [step for step in steps if step.status in BROKEN]
    broken.sort(key=lambda step: ("is_blocked" in step.details, step.step))  # causes first
    if run.stage is Stage.PENDING or any(step.status is Status.CANCELLED for step in steps):
        close(workspace, session, run, Status.CANCELLED, f"Cancelled by {run.cancelled_by}.")
    elif broken:
        close(workspace, session, run, broken[0].status, _failure(run, broken))
    else:
        job = definitions.jobs.get(run.job) if run.kind is RunKind.JOB else None
        if job:
            reached = table_state.tables_through(session, definitions.targets_of(job))
        else:
            reached = [step.data_through for step in steps]
        run.data_through = oldest(reached)
        if run.backfill:
            problems.close(
                session, problems.find(session, ProblemKind.REQUEST_FAILED, run.job), now
            )
        close(workspace, session, run, Status.SUCCEEDED)


def _failure(run: Run, broken: list[StepRun]) -> str | None:
    if run.request:
        return broken[0].error
    others = f" (and {len(broken) - 1} more)" if len(broken) > 1 else ""
    return f"{broken[0].step}{others}: {broken[0].error}"
