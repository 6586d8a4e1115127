"""A site's status for its local today."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from core.freshness.data_through import oldest
from core.freshness.jobs import Cause, JobProgress
from core.freshness.promises import required_through
from core.freshness.recovery import Recovery
from core.planning.coverage import Promise


class SiteStatus(StrEnum):
    """A site's status. Those that most need attention come first."""

    LATE = "late"
    AT_RISK = "at_risk"
    UNKNOWN = "unknown"
    PENDING = "pending"
    PARTIAL = "partial"
    READY = "ready"
    DAY_OFF = "day_off"


@dataclass(frozen=True)
class JobFreshness:
    job: str
    status: SiteStatus
    data_through: datetime | None
    cause: Cause | None
    run: int | None  # the one under way, else the latest to finish
    has_delivered: bool
    held_back: tuple[str, ...] = ()  # which inputs are out of date, and why
    recovery: Recovery | None = None  # if it is bringing what the site lacks


@dataclass(frozen=True)
class Freshness:
    status: SiteStatus
    data_through: datetime | None
    # When what is missing should arrive. With nothing missing, when newer data should.
    next_ready_at: datetime | None
    promise: Promise
    jobs: tuple[JobFreshness, ...]
    as_of: datetime
    quiet_since: datetime | None = None  # the newest row of a source that is quieter than usual

    @property
    def is_complete(self) -> bool:
        return self.data_through is not None and self.data_through >= self.promise.cutoff

    @property
    def missing(self) -> timedelta | None:
        """How far the data is behind the cutoff."""
        through = self.data_through
        return max(self.promise.cutoff - through, timedelta()) if through else None


def site_freshness(promise: Promise, jobs: Sequence[JobProgress], now: datetime) -> Freshness:
    """A site's status now, from its promise and the progress of the jobs that it waits for."""
    parts = tuple(_job_freshness(promise, job, now) for job in jobs)
    through = oldest(job.data_through for job in jobs)
    statuses = {part.status for part in parts}
    if promise.status == "day_off":
        status = SiteStatus.DAY_OFF
    elif not jobs or any(job.last is None for job in jobs):
        status = SiteStatus.UNKNOWN
    else:
        status = next(each for each in SiteStatus if each in statuses)
    next_ready = _next_ready(promise, jobs, through, now)
    quiet_since = min((job.quiet_since for job in jobs if job.quiet_since), default=None)
    return Freshness(status, through, next_ready, promise, parts, now, quiet_since)


def delivered(promise: Promise, through: datetime | None) -> SiteStatus | None:
    """READY or PARTIAL if that data-through keeps the promise, and otherwise None."""
    if through is None or through < required_through(promise):
        return None
    return SiteStatus.READY if through >= promise.cutoff else SiteStatus.PARTIAL


def _job_freshness(promise: Promise, job: JobProgress, now: datetime) -> JobFreshness:
    cause = None if promise.status == "day_off" else job.cause(promise, now)
    if promise.status == "day_off":
        status = SiteStatus.DAY_OFF
    elif job.last is None or cause is Cause.NEW_TARGET:
        status = SiteStatus.UNKNOWN
    elif kept := delivered(promise, job.data_through):
        status = kept
    elif now >= promise.deadline:
        status = SiteStatus.LATE
    else:
        status = SiteStatus.AT_RISK if cause else SiteStatus.PENDING
    run = job.running or job.last
    has_delivered = bool(job.data_through or job.old_targets_through or job.is_lost)
    held_back = job.held_back if cause is Cause.STALE else ()
    run_id = run.run if run else None
    required, recovery = required_through(promise), job.recovery
    if recovery and (job.has(required) or not recovery.brings(required)):
        recovery = None
    return JobFreshness(
        job.name, status, job.data_through, cause, run_id, has_delivered, held_back, recovery
    )


def _next_ready(
    promise: Promise, jobs: Sequence[JobProgress], through: datetime | None, now: datetime
) -> datetime | None:
    if through is None or through < required_through(promise):
        required = required_through(promise)
    else:
        required = max(promise.cutoff, through + timedelta.resolution)
    arrivals = [job.arrival(required, now) for job in jobs if not job.has(required)]
    return None if None in arrivals else max(filter(None, arrivals), default=None)
