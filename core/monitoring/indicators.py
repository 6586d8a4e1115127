"""Whether each indicator is up to date, and why not."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Literal

from sqlmodel import Session

from core.freshness.jobs import GRACE
from core.model.definitions import Definitions
from core.model.jobs import Trigger
from core.model.problems import ProblemKind, TableStatus
from core.monitoring.health import Health
from core.planning.indicator_jobs import own_jobs
from core.planning.triggers import trigger_starts
from core.store import job_state
from core.store.table_state import TableState

State = Literal["live", "late", "paused", "with_other_jobs", "no_value"]

# One slow refresh, or one skipped start, is not yet late.
_MISSED_STARTS = 3
_SLACK = timedelta(minutes=1)
# A day and some slack, since an indicator's input may be a daily feed.
_MAX_INPUT_AGE = timedelta(hours=26)
_KINDS = ("every", "delay", "cron", "plan", "schedule", "manual")  # the most frequent first


@dataclass(frozen=True)
class Indicator:
    name: str
    state: State
    cause: str  # why it is late
    job: str | None  # its own job, or else another that refreshes it
    has_own_job: bool
    trigger: Trigger | None
    refreshed_at: datetime | None
    data_through: datetime | None


def statuses(session: Session, definitions: Definitions, now: datetime) -> list[Indicator]:
    health = Health(session, definitions)
    paused = {name for name, state in job_state.of_jobs(session).items() if state.paused}
    jobs = {
        name: min(names, key=paused.__contains__, default=None)
        for name, names in _jobs_of(definitions).items()
    }
    own, found = own_jobs(definitions), []
    for name, job in jobs.items():
        table, trigger = health.states.get(name), definitions.jobs[job].trigger if job else None
        at, through = (table.finished_at, table.data_through) if table else (None, None)
        cause = _failure(health, name, job)
        if table and not cause:
            cause = _old_inputs(health, table) or _overdue(definitions, job, at, now)
        state: State = "late" if cause else "no_value"
        if job in paused:
            state, cause = "paused", ""
        elif table and not cause:
            state = "live" if job and _keeps_live(definitions, job) else "with_other_jobs"
        found.append(Indicator(name, state, cause, job, name in own, trigger, at, through))
    return found


@lru_cache(maxsize=4)
def _jobs_of(definitions: Definitions) -> dict[str, list[str]]:
    """For each indicator: its own job, or else all that run it."""
    found: dict[str, list[str]] = {n: [] for n, s in definitions.steps.items() if s.is_indicator}
    jobs, own = definitions.jobs, own_jobs(definitions)
    for job in sorted(jobs, key=lambda name: _KINDS.index(jobs[name].trigger.kind)):
        for step in found.keys() & definitions.steps_for(jobs[job].targets):
            if own.get(step, job) == job:
                found[step].append(job)
    return found


def _keeps_live(definitions: Definitions, name: str) -> bool:
    """Whether this is an indicator job with a fixed-rate, delay or cron trigger."""
    job = definitions.jobs[name]
    return bool(job.trigger.interval or job.trigger.cron) and definitions.is_indicator(job)


def _failure(health: Health, name: str, job: str | None) -> str:
    if health.status(name) not in (TableStatus.FAILED, TableStatus.BLOCKED):
        return ""
    causes = (each for each in health.problems_of([name]) if each.kind is not ProblemKind.LOST)
    failed_in = next((each.job or job for each in causes if not each.public_text), None)
    return f"The job '{failed_in}' failed." if failed_in else ""


def _old_inputs(health: Health, table: TableState) -> str:
    if table.data_through is None:
        return "Some of its inputs are missing or lost."
    age = table.started_at - table.data_through
    if age <= GRACE:
        return ""
    for problem in health.problems_of([table.name]):
        if problem.public_text:
            return problem.public_text
    upstream = health.lineage.upstream([table.name]) & health.states.keys()
    inputs = [health.states[name] for name in health.lineage.in_order if name in upstream]
    oldest = min(inputs, key=lambda each: each.data_through or table.finished_at)
    return f"Its input '{oldest.name}' is out of date." if age > _MAX_INPUT_AGE else ""


def _overdue(definitions: Definitions, job: str | None, at: datetime | None, now: datetime) -> str:
    due = at and job and _due_by(definitions, definitions.jobs[job].trigger, at)
    if due:
        return f"The job '{job}' has not refreshed it in time." if now > due else ""
    return "No job is set to refresh it." if at and now - at > _MAX_INPUT_AGE else ""


@lru_cache(maxsize=1024)
def _due_by(definitions: Definitions, trigger: Trigger, refreshed_at: datetime) -> datetime | None:
    if trigger.interval:
        return refreshed_at + _MISSED_STARTS * trigger.interval + _SLACK
    starts = trigger_starts(definitions, trigger, refreshed_at, refreshed_at)
    if not (missed := [due.at for due in islice(starts, _MISSED_STARTS)]):
        return None
    return min(missed[-1] + _SLACK, missed[0] + definitions.plan.budget)
