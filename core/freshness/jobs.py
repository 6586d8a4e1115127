"""One job at one instant: what it has delivered, when more will come, and what is in the way."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from core.freshness.promises import required_through
from core.freshness.recovery import Recovery
from core.planning.coverage import Promise

# How long a start may be overdue before it counts as missed.
GRACE = timedelta(minutes=5)


class Cause(StrEnum):
    """Why a job may not deliver in time. No cause reveals row data, so every role may see them."""

    NEVER_RAN = "never_ran"
    NEW_TARGET = "new_target"
    FAILED = "failed"
    CANCELLED = "cancelled"
    STALE = "stale"
    LOST = "lost"
    SLOW = "slow"
    TOO_LONG = "too_long"
    NOT_STARTED = "not_started"
    NOT_REPORTED = "not_reported"
    NOT_DUE = "not_due"
    PAUSED = "paused"


@dataclass(frozen=True)
class RunSummary:
    """A run that is over or under way."""

    run: int
    began: datetime
    ends_at: datetime  # a forecast, while it is under way
    data_through: datetime | None  # while it is under way, the best that it can still reach
    failure: Cause | None = None


@dataclass(frozen=True)
class JobProgress:
    name: str
    data_through: datetime | None
    runtime: timedelta  # what to expect of a whole run
    starts: tuple[datetime, ...] = ()  # as scheduled, from some days ago to some days ahead
    grace: timedelta = GRACE  # how long after a start there may be no sign of its run
    external: bool = False
    paused: bool = False
    last: RunSummary | None = None  # the latest to finish
    running: RunSummary | None = None
    queued_for: datetime | None = None
    # The last success's data-through, if the job's is now older, as when a target has been added.
    old_targets_through: datetime | None = None
    has_failed: bool = False  # one of its tables has failed, in any run, and is not mended
    quiet_since: datetime | None = None  # the newest row of a source that is quieter than usual
    is_lost: bool = False  # the warehouse has lost its tables since its last success
    held_back: tuple[str, ...] = ()  # why some of its tables are behind, as their steps said
    recovery: Recovery | None = None

    def has(self, required: datetime) -> bool:
        return self.data_through is not None and self.data_through >= required

    def start_of(self, run: RunSummary) -> datetime:
        """The start that a run belongs to. For an outside job that is the nearest scheduled one."""
        if not self.external:
            return run.began
        place = bisect_left(self.starts, run.began)
        around = self.starts[max(place - 1, 0) : place + 1]
        return min(around, key=lambda at: abs(at - run.began), default=run.began)

    def missed(self, now: datetime) -> datetime | None:
        """The latest start that should have a run by now, if it has none."""
        if self.running or self.paused:
            return None
        overdue = [at for at in self._starts_without_run() if at + self.grace <= now]
        # A start that fell inside our own last run was skipped on purpose, or is waiting its turn.
        if not overdue or (self.last and not self.external and overdue[-1] <= self.last.ends_at):
            return None
        return overdue[-1]

    def arrival(self, required: datetime, now: datetime) -> datetime | None:
        """When the first run that can reach `required` should end, if any is coming."""
        if self._is_bringing(required) and self.running:
            return self.running.ends_at
        if self.recovery and self.recovery.brings(required):
            return self.recovery.ends_at
        free = self.running.ends_at if self.running else now
        if self.queued_for:
            return max(self.queued_for, free) + self.runtime
        awaited = (
            at for at in self._starts_without_run() if at >= required and at + self.grace > now
        )
        start = None if self.paused else next(awaited, None)
        if start is None:
            return None
        if not self.external:
            return max(start, free) + self.runtime
        # An outside job reports only when it ends. Once it is overdue, expect it by the end of its
        # grace period.
        usual = start + self.runtime
        return usual if usual >= now else start + self.grace

    def cause(self, promise: Promise, now: datetime) -> Cause | None:
        """What stands between this job and the promise, or None while it is on course."""
        required = required_through(promise)
        if self.has(required):
            return None
        if self.last is None:
            return Cause.NEVER_RAN
        if self.is_lost:
            return Cause.LOST
        # Inputs that were a day behind are not expected to catch up by the next run.
        if self.held_back and not self.has(self.last.began - timedelta(days=1)):
            return Cause.FAILED if self.last.failure is Cause.FAILED else Cause.STALE
        recovery = self.recovery
        if recovery and recovery.brings(required) and recovery.ends_at <= promise.deadline:
            return None
        if self.old_targets_through and self.old_targets_through >= required:
            return Cause.STALE if self.held_back and self.data_through else Cause.NEW_TARGET
        return self._forecast(promise, now)

    def _forecast(self, promise: Promise, now: datetime) -> Cause | None:
        required = required_through(promise)
        arrival = self.arrival(required, now)
        in_time = arrival is not None and arrival <= promise.deadline
        if promise.starts_at is not None and promise.starts_at in self.starts:
            if promise.starts_at > now and not self.paused:
                if promise.starts_at + self.runtime > promise.deadline and not in_time:
                    return Cause.TOO_LONG
                return None if in_time or arrival is None else Cause.SLOW
            if self._is_bringing(required):
                return None if in_time else Cause.SLOW
            return self._failure(promise.starts_at) or self._delay(promise.starts_at, in_time, now)
        # The plan names no start for a job with its own trigger. Any start from `required` on will
        # do.
        if self._is_bringing(required):
            # Such a job may start often, so a new start does not clear what the last run found.
            earlier = self._shortfall(self.last, required)
            if earlier in (Cause.FAILED, Cause.STALE):
                return earlier
            return None if in_time else Cause.SLOW
        if failure := self._failure(required):
            return failure
        later = (at for at in self.starts if at >= required)
        start = self.queued_for or next(later, None) or self.missed(now)
        if start is None or start + self.runtime > promise.deadline:
            return Cause.PAUSED if self.paused else Cause.NOT_DUE
        return self._delay(start, in_time, now)

    def _starts_without_run(self) -> tuple[datetime, ...]:
        """The starts after the latest one that has a run."""
        answered = [self.start_of(run) for run in (self.last, self.running) if run]
        return self.starts[bisect_right(self.starts, max(answered)) if answered else 0 :]

    def _is_bringing(self, required: datetime) -> bool:
        reach = self.running.data_through if self.running else None
        return reach is not None and reach >= required

    def _failure(self, start: datetime) -> Cause | None:
        """How the latest run for that start, or a later one, fell short."""
        run = self.running if self.running and self.running.began >= start else self.last
        return self._shortfall(run, start)

    def _shortfall(self, run: RunSummary | None, start: datetime) -> Cause | None:
        """Why a run does not bring the data, or None if it belongs to an earlier start."""
        if run is None or self.start_of(run) < start:
            return None
        return Cause.FAILED if self.has_failed else run.failure or Cause.STALE

    def _delay(self, start: datetime, in_time: bool, now: datetime) -> Cause | None:
        """What is wrong, if anything, with a start that has no run yet."""
        if self.paused and not self.queued_for:
            return Cause.PAUSED
        if now < start + self.grace or (self.running and self.queued_for):
            return None if in_time else Cause.SLOW
        return Cause.NOT_REPORTED if self.external else Cause.NOT_STARTED


def time_left(typical: timedelta, elapsed: timedelta) -> timedelta:
    """The time that work still needs, given its typical duration.

    Work that has overrun is expected to need as long again as its overrun, so that a hung step
    shows as a risk well before the deadline.
    """
    return abs(typical - elapsed)
