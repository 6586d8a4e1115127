"""Queueing runs for triggers and recovery tries. Each fires once, however many workers run."""

from datetime import datetime, timedelta
from itertools import takewhile
from weakref import WeakSet

from sqlmodel import Session, col, select

from core.engine import recovery_runs, run_state, submit
from core.errors import InputError
from core.model.definitions import Definitions, named
from core.model.jobs import Trigger
from core.monitoring.recovery import timing
from core.planning.triggers import INSTANT, Due, trigger_starts
from core.store import job_state, runs
from core.store.job_state import JobState
from core.store.runs import SCHEDULER, Run, Stage
from core.store.workspace import Workspace

# Fixed-rate jobs that first start together have their later ticks staggered by up to this much.
_SPREAD = timedelta(milliseconds=250)

# Shown as `cancelled_by` on a recovery run that was stopped so that a scheduled run could start.
_NEXT_START = "the next scheduled start"

_aligned: WeakSet[Definitions] = WeakSet()


def tick(workspace: Workspace) -> list[Run]:
    """Queue whatever is due on the workspace's clock, and return the runs queued."""
    with workspace.store.read() as session:
        is_due = _due(session, workspace.now()) or _recoveries_due(session, workspace.now())
        if workspace.definitions(session) in _aligned and not is_due:
            return []
    with workspace.store.write() as session:
        definitions, now = workspace.definitions(session), workspace.now()
        fresh = [] if definitions in _aligned else _align_all(session, definitions, now)
        fired = [_fire(workspace, session, state, now) for state in _due(session, now)]
        fired += [
            start_recovery(workspace, session, each) for each in _recoveries_due(session, now)
        ]
        _spread(definitions, fresh)
    _aligned.add(definitions)
    return [run for run in fired if run]


def set_paused(workspace: Workspace, session: Session, job: str, paused: bool) -> None:
    """Pause or resume a job's trigger. Starts that fall in the pause are not made up for.

    A paused job can still be run by hand.
    """
    definitions, state = workspace.definitions(session), job_state.of_job(session, job)
    if named("job", definitions.jobs, job).external:
        raise InputError(f"Another scheduler runs '{job}'. Pause it there.")
    if state.paused != paused:
        state.paused, state.trigger = paused, None
        _align(definitions, state, workspace.now())
        session.add(state)
        submit.wake_on_commit(session)


def start_recovery(workspace: Workspace, session: Session, state: JobState) -> Run | None:
    """Queue the job's next recovery try, if data is still owed and the job is idle."""
    now, state.recover_at = workspace.now(), None
    unfinished = runs.unfinished(session, state.job)
    busy = [run for run in unfinished if run.due_at <= now]
    if busy or len(unfinished) > submit.MAX_WAITING:
        _cancel_overdue_try(workspace, session, state, busy)
        return None  # the next try is booked when the last of those runs ends
    behind = recovery_runs.book_next_try(workspace, session, state, timedelta())
    if behind is None or (state.next_at and state.recover_at == state.next_at):
        return None
    state.recovery_tries += 1
    if not behind.steps:  # another job has yet to bring the inputs
        state.recover_at = now + timing.pause_after(state.recovery_tries)
        return None
    first, state.recover_at = session.get(Run, state.recovers), None
    run = submit.job(
        workspace,
        session,
        state.job,
        requested_by=SCHEDULER,
        reason=f"Recovery of run {state.recovers}, try {state.recovery_tries}",
        schedule=first.schedule if first else None,
    )
    run.recovers = state.recovers
    return run


def _due(session: Session, now: datetime) -> list[JobState]:
    return list(session.exec(select(JobState).where(col(JobState.next_at) <= now)))


def _recoveries_due(session: Session, now: datetime) -> list[JobState]:
    due = select(JobState).where(col(JobState.recover_at) <= now, ~col(JobState.paused))
    return list(session.exec(due))


def _align_all(session: Session, definitions: Definitions, now: datetime) -> list[JobState]:
    """Update every job's next start from the definitions. Returns those with a new trigger."""
    states, fresh = job_state.of_jobs(session), []
    for name in definitions.jobs:
        state = states.pop(name, None) or JobState(job=name)
        before = state.trigger
        _align(definitions, state, now)
        session.add(state)
        if state.trigger != before:
            fresh.append(state)
    for removed in states.values():
        session.delete(removed)
    return fresh


def _align(definitions: Definitions, state: JobState, now: datetime) -> None:
    job = definitions.jobs[state.job]
    if state.paused or job.external:
        state.trigger = state.next_at = None
        return
    is_new = state.trigger != job.trigger.fingerprint
    state.trigger = job.trigger.fingerprint
    if interval := job.trigger.interval:
        was_clock_set_back = state.next_at is not None and state.next_at > now + 2 * interval
        state.next_at = now if is_new or was_clock_set_back else state.next_at
        return
    # The plan or the zone rules may have changed. A start that was missed is still due.
    booked = state.next_at - INSTANT if state.next_at and not is_new else now
    state.next_at = _next_start(definitions, job.trigger, min(booked, now), now)


def _spread(definitions: Definitions, states: list[JobState]) -> None:
    rates = [(s, every) for s in states if (every := definitions.jobs[s.job].trigger.every)]
    for place, (state, every) in enumerate(rates):
        if state.next_at:
            state.next_at += place * min(every / len(rates), _SPREAD)


def _fire(workspace: Workspace, session: Session, state: JobState, now: datetime) -> Run | None:
    definitions = workspace.definitions(session)
    trigger, booked = definitions.jobs[state.job].trigger, state.next_at or now
    unfinished = runs.unfinished(session, state.job)
    ahead = [run for run in unfinished if run.due_at <= now and not run.recovers]
    state.next_at = _next_start(definitions, trigger, now, booked)
    if trigger.delay and ahead:  # the end of that run sets the next start
        return None
    due = _latest_start(definitions, trigger, booked, now)
    if definitions.jobs[state.job].follows_plan:
        # A planned start queues behind a run that is under way. It is skipped only if another
        # scheduled run has yet to begin, since that run will bring the same data.
        ahead = [
            run for run in ahead if run.requested_by == SCHEDULER and run.stage is Stage.PENDING
        ]
    if ahead or len(unfinished) > submit.MAX_WAITING:
        run_state.skip(session, state.job, due, now, (ahead or unfinished)[0])
        return None
    # This start replaces any booked recovery try. If a try is under way, `_cancel_overdue_try`
    # decides how long the start waits for it.
    state.recover_at = now if any(run.recovers for run in unfinished) else None
    return submit.job(
        workspace,
        session,
        state.job,
        requested_by=SCHEDULER,
        reason="Once, for the starts missed while no worker was up" if due.at > booked else "",
        due_at=due.at,
        schedule=due.schedule,
    )


def _cancel_overdue_try(
    workspace: Workspace, session: Session, state: JobState, busy: list[Run]
) -> None:
    """Cancel a recovery run that delays a scheduled start, or book the time at which to do so."""
    trying = next((run for run in busy if run.recovers), None)
    start = next((r for r in busy if r.requested_by == SCHEDULER and not r.recovers), None)
    if trying is None or start is None:
        return
    if trying.started_at:
        times = timing.RecoveryTiming(session, workspace.definitions(session), state.job)
        limit = times.gives_way_at(trying.started_at, start.due_at)
        if limit > workspace.now():
            state.recover_at = limit
            return
    submit.cancel(workspace, session, trying.id, by=_NEXT_START)


def _next_start(
    definitions: Definitions, trigger: Trigger, after: datetime, anchor: datetime
) -> datetime | None:
    return next((due.at for due in trigger_starts(definitions, trigger, after, anchor)), None)


def _latest_start(
    definitions: Definitions, trigger: Trigger, booked: datetime, now: datetime
) -> Due:
    """The latest start up to now. It searches backwards, so a long downtime costs little."""
    reach = timedelta(seconds=1)
    while True:
        after = max(now - reach, booked - INSTANT)
        passed = takewhile(
            lambda due: due.at <= now, trigger_starts(definitions, trigger, after, booked)
        )
        if latest := max(passed, default=None):
            return latest
        if after < booked:
            return Due(booked)
        reach *= 16
