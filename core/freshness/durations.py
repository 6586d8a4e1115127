"""How long a job or step usually takes: its level over time, and its daily and weekly pattern.

The simplest model is preferred. Durations are taken to be constant, unless a change of level, a
slope, or a difference between weekdays or start times is well above the noise.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DAY = 86_400.0

# How many standard errors make a difference significant. It is high because each job has about 30
# groups of starts to test.
_CLEAR = 3.5
_MIN_GROUP = 3
_MIN_LEVEL_RUNS = 5
_MIN_SLOPE_RUNS = 10
# Noise is taken to be at least 5%, so that a slight drift in a very steady job is not a change.
_MIN_NOISE = 0.05
MIN_GROWTH_DAYS = 14
_MIN_GROWTH = 0.1
_CLEAR_GROWTH = 5.0


class Start(NamedTuple):
    """A scheduled start, with the time of day and weekday by which starts are grouped."""

    at: datetime
    time_of_day: str = ""  # such as "16:00 Europe/London"; empty if the start has no fixed time
    weekday: int = 0

    @property
    def groups(self) -> tuple[Hashable, ...]:
        return self.time_of_day, self.weekday, (self.time_of_day, self.weekday)


@dataclass(frozen=True)
class Growth:
    """A clear upward trend, as a straight line through the runs from `since` to `until`."""

    since: datetime
    until: datetime
    latest: timedelta  # the line's value at `until`
    per_day: timedelta

    def at(self, instant: datetime) -> timedelta:
        return self.latest + self.per_day * ((instant - self.until) / timedelta(days=1))

    def reaches(self, limit: timedelta, horizon: timedelta) -> datetime | None:
        """When the line meets the limit. None if that is more than `horizon` after the last run."""
        if self.at(self.until + horizon) < limit:
            return None
        if self.at(self.since) >= limit:
            return self.since
        return self.until + timedelta(days=(limit - self.latest) / self.per_day)


@dataclass(frozen=True, eq=False)
class Durations:
    """The usual duration at any start, in seconds."""

    times: Floats  # of the runs that it was fitted to, as epoch seconds
    levels: Floats  # the usual duration at those times, without the daily and weekly pattern
    # For each way of grouping starts, the factor of every group that was seen.
    factors: tuple[dict[Hashable, float], ...]
    growth: Growth | None

    @classmethod
    def fit(cls, starts: Sequence[Start], seconds: Sequence[float]) -> "Durations":
        """Fit the durations of successful runs, given oldest first. There must be at least one."""
        times = np.array([start.at.timestamp() for start in starts])
        values = np.maximum(np.array(seconds), 0.001)
        factors = []
        for groups in zip(*(start.groups for start in starts), strict=True):
            factors.append(_factors(groups, values))
            values = values / np.array([factors[-1][group] for group in groups])
        levels, growth = _levels(times, values)
        return cls(times, levels, tuple(factors), growth)

    def level(self, instant: datetime) -> float:
        """The level at an instant. It stays flat after the last run, unless there is growth."""
        if self.growth and instant > self.growth.until:
            return self.growth.at(instant).total_seconds()
        return float(np.interp(instant.timestamp(), self.times, self.levels))

    def usual(self, start: Start) -> float:
        pattern = (known.get(g, 1.0) for known, g in zip(self.factors, start.groups, strict=True))
        return self.level(start.at) * float(np.prod(list(pattern)))


def clear_differences(
    groups: Sequence[Hashable], values: Floats, smallest: float
) -> dict[Hashable, float]:
    """The groups whose mean differs significantly from the rest's, each with the difference.

    The most significant group is removed before the next is tested. Otherwise one slow weekday
    would make the other six look fast.
    """
    names = list(dict.fromkeys(groups))
    position = {name: index for index, name in enumerate(names)}
    member = np.array([position[group] for group in groups])
    count = np.bincount(member).astype(float)
    total, squares = np.bincount(member, values), np.bincount(member, values**2)
    left = np.ones(len(names), dtype=bool)
    while left.sum() > 1:
        others = np.maximum(count[left].sum() - count, 1)
        mean, rest = total / count, (total[left].sum() - total) / others
        spread = np.maximum(
            squares / count - mean**2, (squares[left].sum() - squares) / others - rest**2
        )
        error = np.sqrt(np.maximum(spread, 1e-12) * (1 / count + 1 / others))
        is_candidate = left & (np.minimum(count, others) >= _MIN_GROUP)
        score = np.where(is_candidate & (abs(mean - rest) >= smallest), abs(mean - rest) / error, 0)
        if score.max() < _CLEAR:
            break
        left[score.argmax()] = False
    rest_mean = total[left].sum() / count[left].sum()
    return {names[i]: float(total[i] / count[i] - rest_mean) for i in np.flatnonzero(~left)}


def _factors(groups: Sequence[Hashable], values: Floats) -> dict[Hashable, float]:
    """How many times longer each group's runs are than the rest, or 1 if not significantly."""
    ratios = values / _running_median(values, 21)
    factors = dict.fromkeys(groups, 1.0)
    if found := clear_differences(groups, np.log(ratios), _MIN_NOISE):
        rest = np.median(ratios[[group not in found for group in groups]])
        for name in found:
            factors[name] = float(np.median(ratios[[group == name for group in groups]]) / rest)
    return factors


def _running_median(values: Floats, width: int) -> Floats:
    half = min(width // 2, len(values) - 1)
    padded = np.pad(values, half, mode="reflect")
    return np.asarray(np.median(sliding_window_view(padded, 2 * half + 1), axis=1))


def _without_extremes(residuals: Floats) -> Floats:
    """Clip the largest tenth of the residuals, so that a rare slow run does not tilt the fit."""
    limit = np.quantile(abs(residuals), 0.9)
    return np.asarray(np.clip(residuals, -limit, limit))


def _levels(times: Floats, values: Floats) -> tuple[Floats, Growth | None]:
    """Fit flat or sloping segments. Returns each run's level, and the last segment's growth."""
    if len(values) < 2 * _MIN_LEVEL_RUNS:
        return np.full(len(values), np.median(values)), None
    nearby = _running_median(values, 9)
    values = nearby * np.exp(_without_extremes(np.log(values / nearby)))
    # Noise is in proportion to the duration, so a long run weighs less than a short one.
    size = _running_median(values, 21)
    noise = max(float(np.sqrt(np.mean((np.diff(values) / size[1:]) ** 2) / 2)), _MIN_NOISE)
    weights = 1 / (noise * size) ** 2
    days = (times - times[-1]) / DAY
    fits = _Segments(days, values, weights)
    levels, first, slope = np.empty(len(values)), 0, 0.0
    for first, end in pairwise([*fits.breaks(0, len(values)), len(values)]):
        at_zero, slope = fits.line(first, end)
        line = np.maximum(at_zero + slope * days[first:end], values.min() / 2)
        # Least squares follow the mean, which slow runs pull up. The usual run is the median.
        to_median = float(np.median(values[first:end] / line))
        levels[first:end], slope = line * to_median, slope * to_median
    if not _is_growing(days[first:], values[first:], levels[first:], slope):
        return levels, None
    since, until = (datetime.fromtimestamp(times[index], UTC) for index in (first, -1))
    return levels, Growth(since, until, timedelta(seconds=levels[-1]), timedelta(seconds=slope))


class _Segments:
    """Weighted least squares over any segment of the runs, from running totals."""

    def __init__(self, x: Floats, y: Floats, weights: Floats) -> None:
        terms = weights * np.array([np.ones(len(x)), x, y, x * x, x * y, y * y])
        self._totals = np.pad(np.cumsum(terms, axis=1), ((0, 0), (1, 0)))
        # A slope is used only if it cuts the squared error by this much, and a break by twice this.
        self._penalty = 2.5 * np.log(len(x))

    def breaks(self, first: int, end: int) -> list[int]:
        """The index at which each segment begins, found by binary segmentation."""
        places = np.arange(first + _MIN_LEVEL_RUNS, end - _MIN_LEVEL_RUNS + 1)
        if not len(places):
            return [first]
        firsts, ends = np.full(len(places), first), np.full(len(places), end)
        split = self._fit(firsts, places)[0] + self._fit(places, ends)[0]
        if split.min() + 2 * self._penalty >= self._fit(firsts[:1], ends[:1])[0][0]:
            return [first]
        best = int(places[split.argmin()])
        return self.breaks(first, best) + self.breaks(best, end)

    def line(self, first: int, end: int) -> tuple[float, float]:
        """The value at x = 0, and the slope."""
        _, at_zero, slope = self._fit(np.array([first]), np.array([end]))
        return float(at_zero[0]), float(slope[0])

    def _fit(self, firsts: NDArray[np.int64], ends: NDArray[np.int64]) -> tuple[Floats, ...]:
        weight, x, y, xx, xy, yy = self._totals[:, ends] - self._totals[:, firsts]
        spread, covariance = xx - x * x / weight, xy - x * y / weight
        slope = covariance / np.where(spread > 1e-9 * xx, spread, np.inf)
        gain = slope * covariance - self._penalty
        slopes = (gain > 0) & (ends - firsts >= _MIN_SLOPE_RUNS)
        slope = np.where(slopes, slope, 0)
        return yy - y * y / weight - np.where(slopes, gain, 0), (y - slope * x) / weight, slope


def _is_growing(days: Floats, values: Floats, line: Floats, slope: float) -> bool:
    """Whether the slope is long, large and sure enough to extend into the future."""
    span = days[-1] - days[0]
    if span < MIN_GROWTH_DAYS or slope * span < _MIN_GROWTH * line[-1]:
        return False
    residuals = values - line
    variance = max(float(np.mean(residuals**2)), 1e-12)
    # Durations may stay high or low for days. That autocorrelation widens the slope's standard
    # error.
    autocorrelation = np.clip(np.mean(residuals[1:] * residuals[:-1]) / variance, 0, 0.95)
    error = np.sqrt(
        variance * (1 + autocorrelation) / (1 - autocorrelation) / np.sum((days - days.mean()) ** 2)
    )
    # A single jump also fits a rising line. True growth rises in both halves.
    halves = zip(np.array_split(days, 2), np.array_split(values, 2), strict=True)
    do_both_rise = all(np.mean((x - x.mean()) * (y - y.mean())) > 0 for x, y in halves)
    return bool(slope / error > _CLEAR_GROWTH and do_both_rise)
