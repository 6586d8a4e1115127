"""Half-open UTC ranges, and the arithmetic that the ledger needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from core.errors import InputError

# Where a full extract's window starts.
BEGINNING = datetime(1, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, order=True)
class Window:
    """The instants from `start`, up to but not including `end`."""

    start: datetime
    end: datetime


def gmt_days(first: date, last: date) -> Window:
    """Whole GMT days, both inclusive."""
    if last < first:
        raise InputError(f"The range is reversed: it starts on {first} but ends on {last}.")
    if last == date.max:
        raise InputError(f"The range must end before {date.max}.")
    return Window(
        datetime.combine(first, time(), UTC), datetime.combine(last + timedelta(1), time(), UTC)
    )


def last_days(count: int, now: datetime) -> Window:
    """`count` complete GMT days before today, and one more of overlap."""
    today = now.astimezone(UTC).date()
    return gmt_days(today - timedelta(count + 1), today - timedelta(1))


def merged(windows: Iterable[Window]) -> list[Window]:
    """The same instants as sorted windows that neither touch nor overlap."""
    result: list[Window] = []
    for window in sorted(w for w in windows if w.start < w.end):
        if result and window.start <= result[-1].end:
            result[-1] = Window(result[-1].start, max(result[-1].end, window.end))
        else:
            result.append(window)
    return result


def missing(wanted: Window, delivered: Iterable[Window]) -> list[Window]:
    """The parts of `wanted` that no delivered window holds."""
    holes, reached = [], wanted.start
    for window in merged(delivered):
        holes.append(Window(reached, min(window.start, wanted.end)))
        reached = max(reached, window.end)
    return merged([*holes, Window(reached, wanted.end)])
