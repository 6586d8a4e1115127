"""What came of each of a job's past starts: when its data arrived, over failures and reruns."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.freshness.durations import (
    DAY,
    MIN_GROWTH_DAYS,
    Durations,
    Floats,
    Start,
    clear_differences,
)
from core.model.definitions import Definitions
from core.model.jobs import Job, Trigger
from core.timing.zones import local

# Another scheduler's clock may differ from ours, so its run may begin this long before its start.
EARLY = timedelta(minutes=15)

# A start counts as missed if its data lagged by this many seconds more than is usual.
_STALE = 2 * 3600.0
# Groups of starts are forecast separately only if they differ by at least this much, since each
# group has fewer runs to go on.
_SMALLEST_MISS_RATE = 0.25
_SMALLEST_LAG = 3600.0


class PastRun(NamedTuple):
    """A run that has ended."""

    id: int
    due: datetime
    began: datetime
    ended: datetime
    succeeded: bool
    data_through: datetime | None
    is_scheduled: bool = True  # its trigger started it
    is_whole: bool = True  # it is not a rerun, a recovery, or a run of chosen steps
    is_imported: bool = False

    def has(self, required: datetime) -> bool:
        return self.succeeded and self.data_through is not None and self.data_through >= required


class StartOutcome(NamedTuple):
    """One start and its runs, oldest first. A missed start has no runs."""

    start: Start
    runs: tuple[PastRun, ...]


def trigger_of(job: Job) -> Trigger:
    """The job's trigger. An outside job that has none is expected to follow the plan."""
    return Trigger(plan=True) if job.external and job.trigger.kind == "manual" else job.trigger


def start_at(definitions: Definitions, trigger: Trigger, at: datetime) -> Start:
    """The start with its wall time and weekday, on the clock that the trigger follows."""
    if trigger.zone:
        moment = local(at, trigger.zone)
        return Start(at, f"{moment:%H:%M} {trigger.zone}", moment.weekday())
    for schedule in definitions.schedules.values() if trigger.interval is None else ():
        if (moment := local(at, schedule.zone)).time() == schedule.at:
            return Start(at, str(schedule), moment.weekday())
    return Start(at, "", at.weekday())


def by_own_start(runs: Sequence[PastRun]) -> list[tuple[datetime, list[PastRun]]]:
    """Group runs by the start that each records.

    A manual run counts as a start of its own, unless it follows a start that has not succeeded.
    """
    found: list[tuple[datetime, list[PastRun]]] = []
    for run in sorted(runs, key=lambda each: each.began):
        is_open = bool(found) and not any(each.succeeded for each in found[-1][1])
        if run.is_whole and (run.is_scheduled or not is_open):
            found.append((run.due, [run]))
        elif found:
            found[-1][1].append(run)
    return found


def by_scheduled_start(
    runs: Sequence[PastRun], starts: Sequence[datetime], max_gap: timedelta
) -> list[tuple[datetime, list[PastRun]]]:
    """Group another scheduler's runs under the latest scheduled start before each.

    A start with no run counts as a miss. A gap longer than `max_gap` is left out instead, on the
    assumption that its runs were not exported.
    """
    answered: dict[int, list[PastRun]] = {}
    for run in sorted(runs, key=lambda each: each.began):
        place = bisect_right(starts, run.began + EARLY) - 1
        if place > 0 and starts[place] - run.began > run.began - starts[place - 1]:
            place -= 1  # starts are so close together that the earlier one is the nearer
        if place >= 0:
            answered.setdefault(place, []).append(run)
    found: list[tuple[datetime, list[PastRun]]] = []
    places = list(answered)
    for place, following in zip(places, [*places[1:], len(starts)], strict=False):
        found.append((starts[place], answered[place]))
        if starts[min(following, len(starts) - 1)] - starts[place] <= max_gap:
            found.extend((missed, []) for missed in starts[place + 1 : following])
    return found


@dataclass(frozen=True, eq=False)
class JobHistory:
    """A job's past starts, oldest first. Each array has a row for each, and times are seconds."""

    outcomes: Sequence[StartOutcome]
    queues: bool  # a run waits for the one before, as bynine's own do

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def runs(self) -> list[PastRun]:
        return [run for outcome in self.outcomes for run in outcome.runs]

    @cached_property
    def times(self) -> Floats:
        return np.array([outcome.start.at.timestamp() for outcome in self.outcomes])

    @cached_property
    def delay(self) -> Floats:
        """The seconds from each start until its first run began, less any wait for the last run."""
        delays, free = [], None
        for start, runs in self.outcomes:
            ready = max(start.at, free) if free and self.queues else start.at
            delays.append((runs[0].began - ready).total_seconds() if runs else 0.0)
            free = runs[-1].ended if runs else free
        return np.maximum(delays, 0) if self.queues else np.array(delays)

    @cached_property
    def took(self) -> Floats:
        """How long each start's first run lasted. It is infinite for a start with no run."""
        return np.array([_seconds(runs[0]) if runs else np.inf for _, runs in self.outcomes])

    @cached_property
    def succeeded(self) -> np.ndarray:
        """Whether each start's first run succeeded."""
        return np.array([bool(runs) and runs[0].succeeded for _, runs in self.outcomes])

    @cached_property
    def deliveries(self) -> tuple[Floats, Floats]:
        """When data arrived, and its data-through, both counted from the first run's beginning.

        There are two columns: the first delivery, and the one that brought the newest data.
        """
        arrived, through = np.full((len(self), 2), np.inf), np.full((len(self), 2), -np.inf)
        for row, (_, runs) in enumerate(self.outcomes):
            brought = [
                ((run.ended - runs[0].began).total_seconds(), run.data_through - runs[0].began)
                for run in runs
                if run.succeeded and run.data_through
            ]
            if brought:
                both = brought[0], max(brought, key=lambda each: each[1])
                arrived[row] = [after for after, _ in both]
                through[row] = [reach.total_seconds() for _, reach in both]
        return arrived, through

    @cached_property
    def lag(self) -> Floats:
        """How far the data was behind the run, up to a day. With no data, it is the usual lag."""
        lag = np.clip(-self.deliveries[1][:, 1], 0, None)
        known = np.isfinite(lag)
        return np.minimum(np.where(known, lag, np.median(lag[known]) if known.any() else 0), 86_400)

    @cached_property
    def missed(self) -> np.ndarray:
        """Whether the start brought no data, or much older data than is usual."""
        is_stale = self.lag > np.median(self.lag) + _STALE
        return np.asarray(np.isinf(self.deliveries[0][:, 1]) | is_stale)

    @property
    def can_show_growth(self) -> bool:
        """Whether it covers enough days. A frequent job's does not, so it need not be fitted."""
        return len(self) > 0 and self.times[-1] - self.times[0] >= MIN_GROWTH_DAYS * DAY

    @cached_property
    def durations(self) -> Durations | None:
        """The fitted durations, or None until some start's first run has succeeded."""
        good = [(start, runs[0]) for start, runs in self.outcomes if runs and runs[0].succeeded]
        if not good:
            return None
        return Durations.fit([start for start, _ in good], [_seconds(run) for _, run in good])

    def usual_seconds(self, start: Start) -> tuple[Floats, float]:
        """The usual duration at each past start, and at this one.

        If the job has never run in one of this start's groups, that grouping's factors are not
        applied. The past starts' differences then count as noise.
        """
        if self.durations is None:
            return np.ones(len(self)), 1.0
        past = np.interp(self.times, self.durations.times, self.durations.levels)
        for known, group, each in zip(
            self.durations.factors, start.groups, self._factors, strict=True
        ):
            past = past * each if group in known else past
        return past, self.durations.usual(start)

    def comparable(self, start: Start) -> np.ndarray:
        """A mask of the past starts to compare this one with.

        That is all of them, unless some groups of starts differ significantly in misses or lag.
        """
        comparable = np.ones(len(self), dtype=bool)
        for group, (kinds, seen) in zip(start.groups, self._kinds, strict=True):
            if group in seen and (narrower := comparable & (kinds == seen[group])).any():
                comparable = narrower
        return comparable

    @cached_property
    def _groups(self) -> list[tuple[Hashable, ...]]:
        return list(zip(*(outcome.start.groups for outcome in self.outcomes), strict=True))

    @cached_property
    def _factors(self) -> list[Floats]:
        factors = self.durations.factors if self.durations else ()
        return [
            np.array([known.get(group, 1.0) for group in groups])
            for known, groups in zip(factors, self._groups, strict=False)
        ]

    @cached_property
    def _kinds(self) -> list[tuple[np.ndarray, dict[Hashable, int]]]:
        """For each grouping, a label for each group that differs significantly. The rest get 0."""
        found, missed, lag = [], self.missed.astype(float), self.lag
        for groups in self._groups:
            by_misses = clear_differences(groups, missed, _SMALLEST_MISS_RATE)
            by_lag = clear_differences(groups, lag, _SMALLEST_LAG)
            # What one grouping explains must not be found again in the next.
            missed = missed - [by_misses.get(group, 0) for group in groups]
            lag = lag - [by_lag.get(group, 0) for group in groups]
            kinds = dict.fromkeys(groups, 0) | {g: n for n, g in enumerate(by_misses | by_lag, 1)}
            found.append((np.array([kinds[group] for group in groups]), kinds))
        return found


def _seconds(run: PastRun) -> float:
    return (run.ended - run.began).total_seconds()
