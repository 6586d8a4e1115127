"""A job's recovery episode: the tries between a run that fell short and the data's arrival.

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

# A scheduled start this soon after the last one continues that episode's back-off. Otherwise a job
# that runs every few minutes would add a try to every start, for as long as an outage lasted.
_SAME_OUTAGE = timedelta(hours=1)


def after_run(workspace: Workspace, session: Session, state: JobState, run: Run) -> None:
    """Open, continue or end the job's episode, now that one of its runs has ended."""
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
    """Set the time of the next try, and return what is behind.

    If no step is left that a try could help, end the episode and return None.
    """
    definitions = workspace.definitions(session)
    found = behind(workspace, session, state.job, state.recovery_since)
    if found is None or not found.remaining:
        state.end_recovery()
        return None
    state.recover_at = timing.RecoveryTiming(session, definitions, state.job).next_try(
        workspace.now() + pause, found.steps, state.next_at
    )
    return found


def behind(
    workspace: Workspace, session: Session, job: str, since: datetime | None
) -> Behind | None:
    """What the job still lacks of the data that a run started at `since` should have brought.

    Returns None if it lacks nothing, or if recovery does not apply to the job.
    """
    definitions = workspace.definitions(session)
    if since is None or not owed.recovers(definitions, job):
        return None
    lacking = owed.owed(session, definitions, plans_of(workspace, definitions), job, since)
    return Behind(Health(session, definitions), definitions, job, lacking) if lacking else None


def skip_steps_not_behind(
    workspace: Workspace, session: Session, run: Run, steps: Collection[StepRun]
) -> None:
    """Skip the steps of a new recovery run whose tables are already up to date."""
    found = behind(workspace, session, run.job, job_state.of_job(session, run.job).recovery_since)
    wanted = found.steps if found else set()
    _skip(session, [step for step in steps if step.step not in wanted])


def skip_steps_with_nothing_new(
    workspace: Workspace, session: Session, run: Run, ready: Collection[str]
) -> set[str]:
    """Skip the ready steps of a recovery run whose inputs gained nothing. Returns their names."""
    definitions, state = workspace.definitions(session), job_state.of_job(session, run.job)
    if run.job not in definitions.jobs or state.recovery_since is None:
        return set()
    # Use the job's data-through from before this run, since some targets may have caught up.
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
    """Whether the run opens a new episode.

    A scheduled run always does. A manual run does only if it is a whole run and no episode is open.
    """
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
    """Skip the steps. A failed or blocked one is not marked as done, so a rerun still runs it."""
    states = table_state.of_tables(session, [step.step for step in steps])
    for step in steps:
        state = states.get(step.step)
        if state and not is_unbuilt(session, step.step):
            step_state.skip(step, state.run_id, state)
        else:
            step_state.skip(step, None, None)
