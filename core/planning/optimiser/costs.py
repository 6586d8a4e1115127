"""What a choice of starts costs the sites, in a form that the solver can minimise."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate
from operator import neg, or_
from typing import NamedTuple

import numpy as np

from core.model.definitions import Definitions
from core.planning.coverage import user_counts
from core.planning.optimiser.grid import Grid
from core.planning.site_days import DAY, grouped, site_days
from core.planning.starts import year_days

# Maps a set of starts (a bit mask) to the price that a plan pays if it includes none of them.
Cost = Mapping[int, int]

# Every daily start falls within this long of any instant, clock changes included.
_MAX_DAY = DAY + 2 * 3600


class Need(NamedTuple):
    """A group of site-days that every plan serves alike, with their total of users."""

    cutoff: int
    deadline: int
    users: int


class InTime(NamedTuple):
    """The starts up to `last`, latest first. `latest[n]` is the set of the first n of them."""

    last: int
    at: list[int]
    bits: list[int]
    latest: list[int]


def paid(cost: Cost, chosen: int) -> int:
    return sum(price for starts, price in cost.items() if not starts & chosen)


class Costs:
    """Builds the cost functions.

    In each method, `lead` is how long before a deadline a run must start: the budget plus any
    margin.
    """

    def __init__(self, needs: Sequence[Need], grid: Grid) -> None:
        self._needs, self._grid = needs, grid
        self._in_time = cache(self._find_in_time)

    def partial_days(self, lead: int) -> Cost:
        """The cost in user-days that are not full."""
        cost: Counter[int] = Counter()
        for need, starts, full in self._choices(lead):
            cost[starts.latest[full]] += need.users
        return cost

    def shortfall(self, lead: int) -> Cost:
        """The cost in user-seconds of missing data.

        Going back from the cutoff, each gap between starts is paid for until a chosen start is
        reached.
        """
        cost: Counter[int] = Counter()
        for need, starts, full in self._choices(lead):
            reached = need.cutoff
            for at, later in zip(starts.at[full:], starts.latest[full:], strict=False):
                cost[later] += need.users * (reached - at)
                reached = at
        return +cost

    def lost_slack(self, lead: int) -> Cost:
        """User-seconds by which the first start after each cutoff could have been sooner."""
        cost: Counter[int] = Counter()
        for need, starts, full in self._choices(lead):
            earlier = 0
            for step in reversed(range(full)):
                earlier |= starts.bits[step]
                following = starts.at[step - 1] if step else starts.last
                cost[earlier] += need.users * (following - starts.at[step])
        return +cost

    def tightest(self, lead: int, chosen: int) -> int | None:
        """How far every run could overrun before a full day is lost. None if no day is full."""
        slacks = [
            max(starts.last - starts.at[step] for step in range(full) if starts.bits[step] & chosen)
            for _, starts, full in self._choices(lead)
            if starts.latest[full] & chosen
        ]
        return min(slacks, default=None)

    def _choices(self, lead: int) -> Iterator[tuple[Need, InTime, int]]:
        """Each need, the starts that are ready in time for it, and how many make it full."""
        for need in self._needs:
            starts = self._in_time(need.deadline - lead)
            yield need, starts, bisect_right(starts.at, -need.cutoff, key=neg)

    def _find_in_time(self, last: int) -> InTime:
        low, high = np.searchsorted(self._grid.at, [last - _MAX_DAY, last], side="right")
        at, bits = self._grid.at[low:high][::-1], self._grid.bits[low:high][::-1]
        return InTime(last, at.tolist(), bits, list(accumulate(bits, or_, initial=0)))


def needs_of(definitions: Definitions, year: int, grid: Grid) -> list[Need]:
    calendars, rows = grouped(definitions, definitions.sites.values())
    # A site with no users yet is still worth serving when that costs nobody else.
    users = np.bincount(rows, np.maximum(user_counts(definitions.sites), 1))
    days = site_days(calendars, year_days(year))
    deadline = days.deadline[days.working]
    length = deadline - days.cutoff[days.working]
    # Both in one number, because finding distinct pairs is many times slower.
    keys, alike = np.unique(grid.folded(deadline) * 2 * DAY + length, return_inverse=True)
    totals = np.bincount(alike, np.repeat(users, days.working.sum(axis=1)))
    deadline, length = np.divmod(keys, 2 * DAY)
    return [
        Need(int(end - span), int(end), int(total))
        for end, span, total in zip(deadline, length, totals, strict=True)
    ]


def refolded(needs: Sequence[Need], grid: Grid) -> list[Need]:
    """The same needs on a smaller grid, where more of them merge."""
    deadlines = grid.folded(np.array([need.deadline for need in needs], dtype=np.int64))
    users: Counter[tuple[int, int]] = Counter()
    for need, deadline in zip(needs, deadlines.tolist(), strict=True):
        users[need.cutoff + deadline - need.deadline, deadline] += need.users
    return [Need(cutoff, deadline, total) for (cutoff, deadline), total in users.items()]
