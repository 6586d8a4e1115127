"""Blips: problems that need no alert, because recovery will fix them before any deadline."""

from datetime import timedelta

from core.model.problems import STEP_FAILURES, ProblemKind
from core.monitoring.freshness import FreshnessReader
from core.monitoring.recovery import owed, timing
from core.store.problems import Problem

_RECOVERABLE = (*STEP_FAILURES, ProblemKind.STALE, ProblemKind.REPLICA, ProblemKind.HIDDEN_LAG)
# An outage that outlasts the first few tries is alerted while a person still has this long to fix
# it.
_QUICK_TRIES = sum(timing.FIRST_PAUSES, timedelta())
_TIME_TO_ACT = timedelta(hours=1)


def is_blip(reader: FreshnessReader, problem: Problem) -> bool:
    """Whether the problem is transient and endangers no deadline, or was and has closed."""
    definitions, health = reader.definitions, reader.health
    if not (problem.can_pass and problem.kind in _RECOVERABLE):
        return False
    if problem.closed_at:
        job = problem.job or ""
        return job in definitions.jobs and owed.recovers(definitions, job)
    jobs = (job for job in health.jobs_linked_to(problem) if owed.recovers(definitions, job))
    verdicts = [_is_in_time(reader, problem, job) for job in jobs]
    return reader.recoveries.has_engine and True in verdicts and False not in verdicts


def _is_in_time(reader: FreshnessReader, problem: Problem, name: str) -> bool | None:
    """Whether the job will recover in time. None if the problem has not affected its runs."""
    job = reader.job(name)
    recovery, running = job.recovery, job.running
    since = recovery.since if recovery else problem.seen_at
    lacking = owed.owed(reader.session, reader.definitions, reader.plans, name, since)
    if not lacking:  # its next start is soon enough
        return not job.paused if name == problem.job else None
    if recovery and recovery.is_enough:
        ends_at, is_waiting = recovery.ends_at, recovery.next_at is not None
    elif running and not recovery and not running.failure:  # a later start has taken over
        ends_at, is_waiting = running.ends_at, False
    else:
        return False if recovery or name == problem.job else None

    has_lasted = is_waiting and reader.now - problem.opened_at >= _QUICK_TRIES
    deadline = min((each.deadline for each in lacking if each.deadline), default=None)
    if deadline is None:
        return not has_lasted
    return ends_at + (_TIME_TO_ACT if has_lasted else timedelta()) <= deadline
