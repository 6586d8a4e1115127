"""How long a source may go without a new row, worked out from its own history."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

HOUR = timedelta(hours=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
HISTORY_HOURS = 4 * 7 * 24

# Two weeks include two weekends, which show how long the source is silent when all is well.
_ENOUGH_HOURS = 2 * 7 * 24
_LEAST_WITH_HISTORY = timedelta(hours=6)
_LEAST_WITHOUT = timedelta(days=2)


class Limits(NamedTuple):
    usual: timedelta  # a longer silence is worth a mention
    stale: timedelta  # a longer silence holds data-through back


def recent(hours: Iterable[int]) -> list[int]:
    """The hours in the four weeks up to the last, plus the one before them.

    That extra hour is kept so that a silence which began before the four weeks is still seen.
    """
    given = sorted(set(hours))
    kept = [hour for hour in given if hour > given[-1] - HISTORY_HOURS]
    return given[max(len(given) - len(kept) - 1, 0) :]


def first_hour(hours_by_dataset: Sequence[Sequence[int]]) -> int:
    """Where the four weeks up to a source's last change begin."""
    return max((hours[-1] for hours in hours_by_dataset if hours), default=0) - HISTORY_HOURS


def limits(hours_by_dataset: Sequence[Sequence[int]]) -> Limits:
    """The limits for a source, from the hours since 1970 in which each of its datasets changed.

    A dataset that has not changed in the last four weeks, such as a lookup table, is ignored.
    """
    first = first_hour(hours_by_dataset)
    active = [hours for hours in hours_by_dataset if hours and hours[-1] > first]
    changes = sorted({max(hour, first) for hours in active for hour in hours})
    longest = max((later - earlier for earlier, later in pairwise(changes)), default=0) * HOUR
    has_history = bool(changes) and changes[-1] - changes[0] >= _ENOUGH_HOURS
    stale = max(2 * longest, _LEAST_WITH_HISTORY if has_history else _LEAST_WITHOUT)
    # Hours are whole, so a silence may be up to one hour longer than it looks.
    return Limits(stale / 2 + HOUR, stale)
