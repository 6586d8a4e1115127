"""Will a site's data be on time? A pure function of a plan's starts and its jobs' past runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache

import numpy as np

from core.freshness.durations import Floats, Growth, Start
from core.freshness.outcomes import JobHistory, start_at, trigger_of
from core.freshness.promises import required_through, serving_jobs
from core.freshness.replay import Conditions, Scenarios, replay
from core.model.definitions import Definitions
from core.model.jobs import Trigger
from core.model.sites import Site
from core.planning.coverage import Promise
from core.planning.triggers import INSTANT, trigger_starts

# A job with fewer past starts than this gets no forecast.
MIN_STARTS = 10
# A job also gets none if fewer past starts than this were in its present situation.
MIN_SCENARIOS = 3

_CONSECUTIVE_STARTS = 4
_STARTS_AFTER_DEADLINE = 2


class Basis(StrEnum):
    """What a forecast rests on."""

    MEASURED = "measured"
    DELIVERED = "delivered"
    BLOCKED = "blocked"  # by a problem that will not go away by itself
    NOT_DUE = "not_due"  # no start can bring the data before the deadline
    TOO_FEW = "too_few"
    UNPRECEDENTED = "unprecedented"  # too few past starts went the way that this one is going
    NO_JOB = "no_job"
    DAY_OFF = "day_off"
    PASSED = "passed"  # the deadline has passed


class Situation(StrEnum):
    """What is known about a job now."""

    RUNNING = "running"
    UNREPORTED = "unreported"
    FELL_SHORT = "fell_short"  # its latest start failed, or brought old data
    RECOVERING = "recovering"
    NOT_STARTED = "not_started"
    PAUSED = "paused"
    SILENT = "silent"
    NEEDS_A_PERSON = "needs_a_person"
    STALE_SOURCE = "stale_source"


@dataclass(frozen=True, eq=False)
class JobForecast:
    job: str
    basis: Basis
    chance: float | None = None  # the weighted share of scenarios in time, before smoothing
    expected_at: datetime | None = None  # the median arrival
    runs: int = 0  # how many past starts it rests on
    situation: Situation | None = None
    since: datetime | None = None  # when the situation began
    growth: Growth | None = None
    scenarios: Scenarios | None = None
    arrivals: Floats | None = None  # in each scenario


@dataclass(frozen=True)
class Forecast:
    """A site's forecast for one deadline."""

    promise: Promise
    basis: Basis
    chance: float | None = None
    expected_at: datetime | None = None
    decider: JobForecast | None = None  # the job that is least sure to be in time

    @property
    def runs(self) -> int:
        return self.decider.runs if self.decider else 0


def forecast_under(
    definitions: Definitions, histories: Mapping[str, JobHistory], site: Site, promise: Promise
) -> Forecast:
    """The forecast under any plan, a draft included, from past runs alone."""
    if promise.status == "day_off":
        return Forecast(promise, Basis.DAY_OFF)
    jobs = []
    for name in serving_jobs(definitions, site, promise):
        history = histories.get(name) or JobHistory((), queues=False)
        starts = coming_starts(definitions, name, history, required_through(promise), promise)
        jobs.append(job_forecast(name, history, starts, promise, Conditions()))
    return site_forecast(promise, jobs)


def coming_starts(
    definitions: Definitions, job: str, history: JobHistory, since: datetime, promise: Promise
) -> list[Start]:
    """The job's starts from `since` until a little past the deadline, and the one before them.

    For a job that runs every few minutes, this is a sample of about a dozen starts.
    """
    trigger = trigger_of(definitions.jobs[job])
    anchor = history.outcomes[-1].start.at if len(history) else promise.cutoff
    if trigger.delay:
        usual = history.durations.level(anchor) if history.durations else 0
        trigger = Trigger(every=trigger.delay + timedelta(seconds=round(usual)))
    anchor = anchor if trigger.every else promise.cutoff
    return list(_starts(definitions, trigger, anchor, since, promise.deadline))


def job_forecast(
    job: str, history: JobHistory, starts: Sequence[Start], promise: Promise, known: Conditions
) -> JobForecast:
    """Forecast one job. If `known` has an attempt, `starts[0]` must be that attempt's start."""
    required = required_through(promise)
    serving = (place for place, start in enumerate(starts) if start.at >= required)
    first = 0 if known.attempt else next(serving, None)
    if first is None:
        return JobForecast(job, Basis.NOT_DUE, 0.0)
    is_due = starts[first].at < promise.deadline
    if len(history) < MIN_STARTS:
        basis, chance = (Basis.TOO_FEW, None) if is_due else (Basis.NOT_DUE, 0.0)
        return JobForecast(job, basis, chance, runs=len(history))
    scenarios = replay(history, tuple(starts), first, known)
    if len(scenarios) < MIN_SCENARIOS:
        return JobForecast(job, Basis.UNPRECEDENTED, runs=len(history))
    arrivals = scenarios.arrivals(required)
    in_time = arrivals <= promise.deadline.timestamp()
    return JobForecast(
        job,
        Basis.MEASURED if is_due or in_time.any() else Basis.NOT_DUE,
        float(np.average(in_time, weights=scenarios.weights)),
        _median(arrivals, scenarios.weights),
        len(scenarios),
        growth=history.durations.growth if history.durations else None,
        scenarios=scenarios,
        arrivals=arrivals,
    )


def site_forecast(promise: Promise, jobs: Sequence[JobForecast]) -> Forecast:
    """Combine the forecasts of a site's jobs. The site is on time only if all of them are."""
    if not jobs:
        return Forecast(promise, Basis.NO_JOB)
    waiting = [job for job in jobs if job.basis is not Basis.DELIVERED] or list(jobs)
    arrivals = [job.expected_at for job in waiting if job.expected_at]
    expected_at = max(arrivals) if len(arrivals) == len(waiting) else None
    decider = min(waiting, key=_risk_order)
    if decider.basis is not Basis.MEASURED:
        return Forecast(promise, decider.basis, decider.chance, expected_at, decider)
    evidence = min(job.scenarios.evidence for job in waiting if job.scenarios)
    chance = _smoothed(_all_in_time(waiting, promise.deadline), evidence)
    return Forecast(promise, Basis.MEASURED, chance, expected_at, decider)


def _smoothed(frequency: float, evidence: float) -> float:
    """Add half a miss and half a success, so that a measured chance is never 0 or 1."""
    return (frequency * evidence + 0.5) / (evidence + 1)


def _risk_order(job: JobForecast) -> tuple[int, float, float]:
    """Sort key: a certain miss, then an unknown, then the lowest chance and the latest arrival."""
    rank = 0 if job.basis in (Basis.BLOCKED, Basis.NOT_DUE) else 1 if job.chance is None else 2
    chance = _smoothed(job.chance or 0, job.scenarios.evidence) if job.scenarios else 0
    return rank, chance, -job.expected_at.timestamp() if job.expected_at else -np.inf


def _all_in_time(jobs: Sequence[JobForecast], deadline: datetime) -> float:
    """The product of the chances, corrected for how often the jobs missed at the same starts."""
    chance, times, all_in_time = 1.0, np.empty(0), np.empty(0, dtype=bool)
    for job in sorted(jobs, key=lambda each: -each.runs):
        assert job.scenarios is not None and job.arrivals is not None and job.chance is not None
        own_times, in_time = job.scenarios.past_starts, job.arrivals <= deadline.timestamp()
        _, here, there = np.intersect1d(times, own_times, return_indices=True)
        together = 1.0
        if len(here) >= MIN_STARTS and all_in_time[here].any() and in_time[there].any():
            both = all_in_time[here] & in_time[there]
            together = both.mean() / (all_in_time[here].mean() * in_time[there].mean())
            all_in_time[here] = both
        elif not len(times):
            times, all_in_time = own_times, in_time
        chance = min(chance, job.chance, chance * job.chance * together)
    return chance


def _median(arrivals: Floats, weights: Floats) -> datetime | None:
    order = np.argsort(arrivals)
    middle = arrivals[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
    return datetime.fromtimestamp(round(middle), UTC) if np.isfinite(middle) else None


@lru_cache(maxsize=4096)
def _starts(
    definitions: Definitions,
    trigger: Trigger,
    anchor: datetime,
    since: datetime,
    deadline: datetime,
) -> tuple[Start, ...]:
    def after(instant: datetime) -> Iterator[datetime]:
        return (due.at for due in trigger_starts(definitions, trigger, instant, anchor))

    found: list[datetime] = []
    # The previous start's run may delay the first one, so include it.
    if trigger.plan or trigger.schedule:
        coming = after(since - timedelta(days=1))
        while (at := next(coming, None)) and at < since:
            found = [at]
    else:
        coming = after(since - INSTANT)
        at = next(coming, None)
    stride = (deadline - since) / 12
    while at and sum(each >= deadline for each in found) < _STARTS_AFTER_DEADLINE:
        found.append(at)
        following = next(coming, None)
        if following and len(found) > _CONSECUTIVE_STARTS and following < at + stride:
            coming = after(at + stride)
            following = next(coming, None)
        at = following
    return tuple(start_at(definitions, trigger, at) for at in found)
