"""A job's episode of recovery: from a run that fell short, until the data has come.

The episode is kept in the job's state, so it survives restarts, and any worker may make its next
try. `scheduler` queues each try when it falls due.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlmodel import Session

from core.engine import step_state
from core.monitoring.freshness import plans_of
from core.monitoring.health import Health
from core.monitoring.recovery import owed, timing
from core.monitoring.recovery.behind import Behind, has_nothing_new, is_unbuilt
from core.store import job_state, table_state
from core.store.job_state import JobState
from core.store.runs import SCHEDULER, Run, Stage, Status, StepRun
from core.store.workspace import Workspace

# A start this soon after the one before carries on with its pauses. Otherwise a job that runs
# every few minutes would add a try to every start, for as long as an outage lasted.
_SAME_OUTAGE = timedelta(hours=1)


def after_run(workspace: Workspace, session: Session, state: JobState, run: Run) -> None:
    """Open, carry on or end the job's episode, now that one of its runs has ended."""
    has_begun = run.stage is Stage.EXPANDED
    if run.status is Status.CANCELLED and (has_begun or run.recovers):
        state.end_recovery()
    elif has_begun and _opens_episode(state, run):
        _open(state, run)
    if state.recovers:
        book_next_try(workspace, session, state, timing.pause_after(state.recovery_tries))


def book_next_try(
    workspace: Workspace, session: Session, state: JobState, pause: timedelta
) -> Behind | None:
    """Set when to try next, and return what is behind. With nothing to try, the episode ends."""
    definitions = workspace.definitions(session)
    found = behind(workspace, session, state.job, state.recovery_since)
    if found is None or not found.remaining:
        state.end_recovery()
        return None
    state.recover_at = timing.Timing(session, definitions, state.job).next_try(
        workspace.now() + pause, found.steps, state.next_at
    )
    return found


def behind(
    workspace: Workspace, session: Session, job: str, since: datetime | None
) -> Behind | None:
    """None unless the job owes something that a run begun at `since` should have brought."""
    definitions = workspace.definitions(session)
    if since is None or not owed.recovers(definitions, job):
        return None
    lacking = owed.owed(session, definitions, plans_of(workspace, definitions), job, since)
    return Behind(Health(session, definitions), definitions, job, lacking) if lacking else None


def skip_steps_not_behind(
    workspace: Workspace, session: Session, run: Run, steps: Collection[StepRun]
) -> None:
    """For a recovery run that is being laid out."""
    found = behind(workspace, session, run.job, job_state.of_job(session, run.job).recovery_since)
    wanted = found.steps if found else set()
    _skip(session, [step for step in steps if step.step not in wanted])


def skip_steps_with_nothing_new(
    workspace: Workspace, session: Session, run: Run, ready: Collection[str]
) -> set[str]:
    """Of a recovery run's steps whose turn has come, skip and return those that gained nothing."""
    definitions, state = workspace.definitions(session), job_state.of_job(session, run.job)
    if run.job not in definitions.jobs or state.recovery_since is None:
        return set()
    # As it was before this run, since some targets may have caught up already.
    plans, since = plans_of(workspace, definitions), state.recovery_since
    lacking = owed.owed_beyond(definitions, plans, run.job, since, state.data_through)
    names = {
        name
        for name in ready
        if name in definitions.steps
        and has_nothing_new(session, definitions, run.job, name, lacking)
    }
    _skip(session, [session.get_one(StepRun, (run.id, name)) for name in names])
    return names


def _opens_episode(state: JobState, run: Run) -> bool:
    """A scheduled start always does. A person's run joins an episode that is already open."""
    if run.recovers:
        return False
    if run.requested_by == SCHEDULER:
        return True
    return not state.recovers and not run.parsed_options.is_partial


def _open(state: JobState, run: Run) -> None:
    began, before = run.started_at or run.due_at, state.recovery_since
    if run.status is Status.SUCCEEDED and run.data_through and run.data_through >= run.due_at:
        state.end_recovery()  # the usual case, which needs no look at the sites
        return
    if before is None or began - before > _SAME_OUTAGE:
        state.recovery_tries = 0
    state.recovers, state.recovery_since = run.id, began


def _skip(session: Session, steps: Collection[StepRun]) -> None:
    """A step that failed or is blocked is not marked as done, so that a rerun still does it."""
    states = table_state.of_tables(session, [step.step for step in steps])
    for step in steps:
        state = states.get(step.step)
        if state and not is_unbuilt(session, step.step):
            step_state.skip(step, state.run_id, state)
        else:
            step_state.skip(step, None, None)
