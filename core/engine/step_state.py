"""Every change to a step's state. A run resumes from these rows after a crash or restart."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, select, update

from core.engine import table_outcomes
from core.engine.attempt import Attempt
from core.errors import TransientError
from core.freshness.data_through import oldest
from core.model.definitions import Definitions
from core.model.steps import DbtStep
from core.monitoring.recovery import owed
from core.steps import checkpoint
from core.steps.context import BlockedError, DetailedError, Outcome, RescheduleError
from core.store import (
    locks,
    pending_changes,
    run_search,
    runs,
    table_state,
    warehouse_tables,
    workers,
)
from core.store.indicators import IndicatorValue
from core.store.runs import LogLine, Run, RunKind, Status, StepRun
from core.store.table_state import TableState
from core.store.workspace import Workspace
from core.timing.durations import about
from core.timing.windows import BEGINNING

SHUTDOWN = "The worker is shutting down, so the step will start again."
TRANSIENT_RETRIES = 3
MAX_BACK_OFF = timedelta(minutes=10)
# A step that takes its worker down this often is likely to be the cause.
MAX_CRASHES = 5
_FIRST_PAGE = 16


class ReadyStep(NamedTuple):
    """A queued step whose needs are met."""

    run_id: int
    step: str
    tables: list[str]
    workflow_id: str | None
    queue: str
    owner_worker: str | None


# These statements are built once, since every step runs them.
_STEPS = (
    select(StepRun.run_id, StepRun.step, StepRun.tables, StepRun.workflow_id)
    .add_columns(col(Run.queue), col(Run.owner_worker))
    .join(Run)
)
_IS_QUEUED = col(StepRun.status) == Status.QUEUED
_READY = (
    _STEPS.where(_IS_QUEUED, col(StepRun.ready_at) <= bindparam("now"))
    .where(col(StepRun.run_id).not_in(bindparam("excluded_runs", expanding=True)))
    .order_by(col(StepRun.ready_at), col(StepRun.run_id), col(StepRun.step))
)
_FIRST_READY = _READY.limit(_FIRST_PAGE)
_ENQUEUED = _STEPS.where(_IS_QUEUED, col(StepRun.workflow_id).is_not(None))
_RUNNING = select(StepRun.run_id).filter_by(status=Status.RUNNING)
_RELEASE = (
    update(StepRun)
    .filter_by(run_id=bindparam("run"), step=bindparam("name"))
    .values(ready_at=bindparam("now"))
)


def ready(
    session: Session, now: datetime, excluded_runs: Collection[int] = ()
) -> Iterator[ReadyStep]:
    """The ready steps, longest waiting first, except for those of `excluded_runs`.

    Callers usually need only the first few, so the rest are fetched on demand.
    """
    session.flush()
    asked = {"now": now, "excluded_runs": list(excluded_runs)}
    first = session.connection().execute(_FIRST_READY, asked).all()
    yield from map(ReadyStep._make, first)
    if len(first) == _FIRST_PAGE:
        yield from map(
            ReadyStep._make, session.connection().execute(_READY, asked).all()[len(first) :]
        )


def enqueued(session: Session) -> list[ReadyStep]:
    return list(map(ReadyStep._make, session.connection().execute(_ENQUEUED)))


def startable(
    session: Session,
    definitions: Definitions,
    now: datetime,
    most_per_run: int,
    owner: str | None = None,
) -> Iterator[ReadyStep]:
    """The ready steps that are not enqueued, whose tables are free and whose run has a free slot.

    With `owner`, only that foreground command's steps. This reads lazily, so do not change any step
    until you have finished iterating.
    """
    session.flush()
    locked, in_queues = locks.locked(session), enqueued(session)
    busy = Counter(session.connection().scalars(_RUNNING))
    busy.update(step.run_id for step in in_queues)
    # An enqueued step reserves its tables only within its own queue. Otherwise one full queue would
    # block the others.
    reserved = {(step.queue, table) for step in in_queues for table in step.tables}
    backfills_wait = cache(lambda: _is_site_waiting(session, definitions, now))
    for step in ready(session, now, [id for id, count in busy.items() if count >= most_per_run]):
        is_others = owner and step.owner_worker != owner
        if is_others or step.workflow_id or busy[step.run_id] >= most_per_run:
            continue
        if step.queue == RunKind.BACKFILL and backfills_wait():
            continue
        if not any(table in locked or (step.queue, table) in reserved for table in step.tables):
            yield step
            locked.update(step.tables)
            busy[step.run_id] += 1


def _is_site_waiting(session: Session, definitions: Definitions, now: datetime) -> bool:
    """Whether a run that some site depends on is due, and has a process that can run it."""
    awaited, has_engine = owed.awaited_jobs(definitions), bool(workers.live_engines(session, now))
    return any(
        run.job in awaited and run.due_at <= now and (has_engine or run.owner_worker)
        for run in run_search.unfinished_job_runs(session)
    )


def mark_ready(session: Session, run_id: int, names: Collection[str], now: datetime) -> None:
    rows = [{"run": run_id, "name": name, "now": now} for name in names]
    session.connection().execute(_RELEASE, rows)


def mark_enqueued(session: Session, step: ReadyStep, workflow_id: str) -> None:
    _update_queued(session, step.run_id, [step.step], workflow_id=workflow_id)


def withdraw(session: Session, run_id: int | None = None) -> None:
    """Take queued steps out of DBOS's queues, to be enqueued again.

    Their old workflows still start, but find nothing to claim.
    """
    _update_queued(session, run_id, workflow_id=None)


def cancel_queued(session: Session, run_id: int, now: datetime) -> None:
    _update_queued(session, run_id, status=Status.CANCELLED, workflow_id=None, finished_at=now)


def skip_queued(session: Session, run_id: int) -> None:
    _update_queued(session, run_id, status=Status.SKIPPED)


def skip(step: StepRun, done_by: int | None, done: StepRun | TableState | None) -> None:
    """Skip the step. Its run uses the table that run `done_by` built, if there is one."""
    step.status, step.reused_from = Status.SKIPPED, done_by
    step.started_at = step.workflow_id = step.error = None  # it may have been about to try again
    if done:
        step.data_through, step.definition_hash = done.data_through, done.definition_hash


def claim(
    workspace: Workspace, session: Session, worker: str, step: StepRun, workflow_id: str | None
) -> Attempt | None:
    """Lock the step's tables and start it. Returns None if another has the step or a table."""
    if step.status is not Status.QUEUED or step.workflow_id != workflow_id:
        return None
    step.workflow_id = None
    if not locks.locked(session).isdisjoint(step.tables):
        return None
    run, definitions = runs.get(session, step.run_id), workspace.definitions(session)
    step.fence = locks.acquire(session, step.tables)
    attempt = Attempt(workspace, definitions, run, step)
    if attempt.definition:
        step.definition_hash = definitions.step_hash(step.step)
    if attempt.definition and not run.backfill:
        inputs = definitions.graph.table_inputs[step.step]
        attempt.inputs_through = table_state.tables_through(session, inputs)
        attempt.changed_since = pending_changes.take(session, definitions, step.step)
    step.status, step.worker, step.error = Status.RUNNING, worker, None
    step.started_at = step.started_at or attempt.started_at
    step.attempts += 1
    return attempt


def record(
    session: Session, attempt: Attempt, step: StepRun, result: Outcome | BaseException
) -> None:
    now = attempt.workspace.now()
    attempt.save_output(session, step, final=True)
    _unlock(session, step)
    warehouse_tables.record_commits(session, attempt.committed, attempt.fence)
    if isinstance(result, Outcome):
        _succeed(session, attempt, step, result, now)
    elif runs.get(session, step.run_id).cancelled_by:
        step.status, step.finished_at = Status.CANCELLED, now
    elif attempt.stop.reason == SHUTDOWN:
        _requeue(session, step, now, SHUTDOWN)
    elif isinstance(result, RescheduleError):
        step.waits += 1
        _requeue(session, step, now, attempt.describe(result), result.pause)
    else:
        details = result.details if isinstance(result, DetailedError) else {}
        step.details = details | checkpoint.kept(step.details)
        _fail(session, attempt, step, result, now)
    if step.status in (Status.SUCCEEDED, Status.FAILED):
        table_outcomes.record(session, attempt, step, result)
    is_indicator = attempt.definition and attempt.definition.is_indicator
    if step.status is Status.SUCCEEDED and is_indicator and not attempt.run.backfill:
        value, through = step.details["value"], step.data_through
        session.add(
            IndicatorValue(
                step=step.step, at=now, value=value, data_through=through, run_id=step.run_id
            )
        )


def record_crash(session: Session, step: StepRun, now: datetime, *, can_resume: bool) -> None:
    """End an attempt whose worker died. The step is requeued, or else marked as crashed."""
    _unlock(session, step)
    step.crashes += 1
    if step.crashes >= MAX_CRASHES:
        why = f"Its worker died {step.crashes} times while running it. It may need more memory."
        _give_up(session, step, now, why, Status.CRASHED)
    elif can_resume:
        _requeue(session, step, now, "Its worker died, so the step starts again.")
    else:
        why = "The command was killed, and no engine was running to take over."
        _give_up(session, step, now, why, Status.CRASHED)
    if step.status is Status.CRASHED:
        table_outcomes.record_failure(session, runs.get(session, step.run_id), step, now, None)


def _update_queued(
    session: Session, run_id: int | None, names: Collection[str] | None = None, **values: Any
) -> None:
    rows = update(StepRun).filter_by(status=Status.QUEUED)
    if run_id is not None:
        rows = rows.filter_by(run_id=run_id)
    if names is not None:
        rows = rows.where(col(StepRun.step).in_(names))
    session.exec(rows.values(values))


def _unlock(session: Session, step: StepRun) -> None:
    locks.release(session, step.fence)
    step.fence = step.process = None


def _requeue(
    session: Session, step: StepRun, now: datetime, why: str, pause: timedelta = timedelta()
) -> None:
    step.status, step.ready_at = Status.QUEUED, now + pause
    session.add(LogLine(run_id=step.run_id, step=step.step, at=now, text=why))


def _give_up(session: Session, step: StepRun, now: datetime, why: str, status: Status) -> None:
    step.status, step.finished_at, step.error = status, now, why
    session.add(LogLine(run_id=step.run_id, step=step.step, at=now, text=why))


def _fail(
    session: Session, attempt: Attempt, step: StepRun, cause: BaseException, now: datetime
) -> None:
    step.failures += 1
    step.error = error = attempt.describe(cause)
    retries = attempt.definition.retries if attempt.definition else 0
    if isinstance(cause, TransientError):
        retries = max(retries, TRANSIENT_RETRIES)
    if attempt.run.recovers and attempt.can_pass(cause):
        retries = 0  # recovery has its own back-off
    if step.failures > retries or isinstance(cause, BlockedError):
        _give_up(session, step, now, error, Status.FAILED)
        return
    pause = timedelta(seconds=min(2**step.failures, MAX_BACK_OFF.total_seconds()))
    why = f"{error}\nRetry {step.failures} of {retries} is in {about(pause)}."
    _requeue(session, step, now, why, pause)


def _warn(session: Session, attempt: Attempt, outcome: Outcome) -> None:
    step = f"{attempt.step.step}: " if attempt.definition else ""
    texts = [step + text for text in outcome.warnings]
    # Not prefixed with the step: the text names its source, and many steps may share it.
    if outcome.held_back:
        texts.append(outcome.held_back.text)
    if texts:
        runs.get(session, attempt.run.id).warn(map(attempt.fit_to_store, texts))


def _succeed(
    session: Session, attempt: Attempt, step: StepRun, outcome: Outcome, now: datetime
) -> None:
    step.status, step.finished_at, step.rows = Status.SUCCEEDED, now, outcome.rows
    step.window_start, step.window_end = outcome.window_start, outcome.window_end
    step.details = json.loads(json.dumps(outcome.details, default=str))
    _warn(session, attempt, outcome)
    if attempt.run.backfill:
        return  # a backfill changes neither data-through nor the next ordinary window
    defined, inputs = attempt.definition, attempt.inputs_through
    if inputs:  # an input may have been found stale or lost while the step ran
        names = attempt.definitions.graph.table_inputs[step.step]
        inputs = [*inputs, *table_state.tables_through(session, names)]
    if defined is None or defined.reports_data_through or isinstance(defined, DbtStep):
        step.data_through = oldest([*inputs, outcome.data_through])
    else:
        step.data_through = oldest(inputs or [attempt.started_at])
    if defined is None:
        return
    if attempt.warehouse_lost_tables and step.step.lower() not in attempt.committed:
        warehouse_tables.forget_if_lost(session, step.step.lower())
    pending_changes.pass_on(session, attempt.definitions, step.step)
    if defined.query:
        last_hash = table_state.last_hash(session, step.step)
        if last_hash not in (None, step.definition_hash):
            pending_changes.note(session, attempt.definitions, step.step, BEGINNING)
