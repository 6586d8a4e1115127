"""Reading a job's past starts from the store."""

from datetime import datetime, timedelta
from functools import lru_cache

from sqlmodel import Session

from core.freshness.outcomes import (
    EARLY,
    JobHistory,
    PastRun,
    StartOutcome,
    by_own_start,
    by_scheduled_start,
    start_at,
    trigger_of,
)
from core.freshness.promises import PlanHistory
from core.model.definitions import Definitions
from core.model.jobs import Trigger
from core.monitoring.freshness import REACH, plans_of
from core.monitoring.on_time import MAX_GAP_BETWEEN_FILES
from core.store import past_runs
from core.store.workspace import Workspace
from core.timing.windows import Window


def job_history(workspace: Workspace, session: Session, name: str) -> JobHistory:
    """The job's past starts. Runs are read each time, but regrouped only when they change."""
    definitions, now = workspace.definitions(session), workspace.now()
    job, runs = definitions.jobs[name], past_runs.recent(session, name, now)
    trigger = trigger_of(job)
    if not runs or not job.external or trigger.interval:
        return _of_own_starts(definitions, trigger, runs, queues=not job.external)
    # Starts after the last imported run are left out, since their runs may not have been exported.
    # If the job reports its runs live, a later start counts as a miss once its run should have
    # ended.
    until = runs[-1].began + EARLY
    if not runs[-1].is_imported:
        longest = max(definitions.plan.budget, *(run.ended - run.began for run in runs))
        until = max(until, (now - longest).replace(minute=0, second=0, microsecond=0))
    return _of_scheduled_starts(definitions, plans_of(workspace, definitions), trigger, runs, until)


@lru_cache(maxsize=256)
def _of_own_starts(
    definitions: Definitions, trigger: Trigger, runs: tuple[PastRun, ...], *, queues: bool
) -> JobHistory:
    outcomes = [
        StartOutcome(start_at(definitions, trigger, at), tuple(own))
        for at, own in by_own_start(runs)
    ]
    return JobHistory(outcomes, queues)


@lru_cache(maxsize=256)
def _of_scheduled_starts(
    definitions: Definitions,
    plans: PlanHistory,
    trigger: Trigger,
    runs: tuple[PastRun, ...],
    until: datetime,
) -> JobHistory:
    until = min(until, runs[-1].began + MAX_GAP_BETWEEN_FILES)
    window = Window(runs[0].began - (timedelta(days=1) if trigger.cron else REACH), until)
    starts = list(plans.starts(trigger, window, until))
    grouped = by_scheduled_start(runs, starts, MAX_GAP_BETWEEN_FILES)[-past_runs.MAX_RUNS :]
    outcomes = [StartOutcome(start_at(definitions, trigger, at), tuple(own)) for at, own in grouped]
    return JobHistory(outcomes, queues=False)
