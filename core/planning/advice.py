"""What a job's history says about its trigger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from core.model.jobs import Trigger
from core.model.steps import Step
from core.planning.critical_path import shortest_span
from core.timing.durations import parse_duration

_ROUND = [
    parse_duration(each)
    for each in [
        "1s",
        "2s",
        "5s",
        "10s",
        "15s",
        "30s",
        "1m",
        "2m",
        "5m",
        "10m",
        "15m",
        "30m",
        "1h",
        "2h",
        "3h",
        "6h",
        "12h",
    ]
]
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class RateAdvice:
    """The rate is under twice the longest runtime, so a slow run makes it skip starts."""

    rate: timedelta
    longest: timedelta
    every: timedelta  # a rate that leaves room
    delay: timedelta  # or a delay, which never skips


class Spent(NamedTuple):
    """One step's time in one run."""

    took: timedelta
    waiting: timedelta  # for a file to arrive
    earlier: timedelta  # loading files that had come before the run began
    earlier_files: int


@dataclass(frozen=True)
class BatchWindow:
    """Means over recent runs. Work that overlaps other work is not counted."""

    runs: int
    length: timedelta
    waiting: timedelta
    earlier: timedelta
    waiting_steps: tuple[str, ...]
    earlier_steps: tuple[str, ...]
    earlier_files: int
    saving: timedelta  # if a delay job had loaded the earlier files as they came


def rate_advice(trigger: Trigger, longest: timedelta) -> RateAdvice | None:
    rate = trigger.every
    if rate is None or rate >= 2 * longest:
        return None
    return RateAdvice(rate, longest, _round_up(2 * longest), rate)


def batch_window(
    steps: Mapping[str, Step], runs: Sequence[Mapping[str, Spent]]
) -> BatchWindow | None:
    """None if no run waited for a file or found one waiting."""
    waiters = {name for run in runs for name, spent in run.items() if spent.waiting}
    loaders = {name for run in runs for name, spent in run.items() if spent.earlier_files}
    if not waiters and not loaders:
        return None

    def mean_span(*, waiting: bool, earlier: bool) -> timedelta:
        def took(spent: Spent) -> timedelta:
            left_out = spent.waiting * (not waiting) + spent.earlier * (not earlier)
            return max(spent.took - left_out, timedelta())

        spans = (
            shortest_span(steps, {name: took(each) for name, each in run.items()}) for run in runs
        )
        return sum(spans, timedelta()) / len(runs)

    length = mean_span(waiting=True, earlier=True)
    without_waiting = mean_span(waiting=False, earlier=True)
    return BatchWindow(
        runs=len(runs),
        length=length,
        waiting=length - without_waiting,
        earlier=without_waiting - mean_span(waiting=False, earlier=False),
        waiting_steps=tuple(sorted(waiters)),
        earlier_steps=tuple(sorted(loaders)),
        earlier_files=round(sum(s.earlier_files for run in runs for s in run.values()) / len(runs)),
        saving=length - mean_span(waiting=True, earlier=False),
    )


def _round_up(duration: timedelta) -> timedelta:
    return next((each for each in _ROUND if each >= duration), -(-duration // _DAY) * _DAY)
