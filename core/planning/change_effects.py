"""What clock changes do to one site's shortfall, found from its coverage on every date.

The changes cut the site's working days into periods. A day is *settled* in a period when its
serving run, its midnight and its deadline all lie within it. A lasting effect is a difference
between settled days of the same weekday, so working weeks and weekly schedules cancel out.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from core.planning.coverage import Served
from core.planning.site_days import Positions

# For this long after a change, a run from before it may still delay the next one.
_SETTLING_SECONDS = 12 * 3600


class Move(NamedTuple):
    """A change in a site's shortfall, in seconds."""

    column: int  # of the first day that shows it
    before: int
    after: int
    once: bool  # it happens only while the clocks are changing
    days: int  # how many working days it affects before it is undone


def moves(served: Served, row: int, changes: Sequence[tuple[int, int]]) -> list[Move | None]:
    """The effect of each change on one row of a coverage of consecutive days.

    A change is the first and last instant at which clocks move on one weekend, in order.
    """
    if not changes or not served.shortfall[row].any():
        return [None] * len(changes)
    site = _SiteDays(served, row, changes)
    found = [site.lasting(period, period + 1) for period in range(len(changes))]
    # Changes a week apart leave some weekdays with no settled day between them.
    for first, last in site.gaps():
        if not any(map(_hurts, found[first:last])) and _hurts(move := site.lasting(first, last)):
            assert move
            found[int(site.begun[move.column]) - 1] = move
    return [move or site.passing(change) for change, move in enumerate(found)]


def _hurts(move: Move | None) -> bool:
    return move is not None and move.after > move.before


class _SiteDays:
    """One site's days, by period. Period 0 precedes the first change, period 1 follows it."""

    def __init__(self, served: Served, row: int, changes: Sequence[tuple[int, int]]) -> None:
        firsts, lasts = np.array(changes).T
        self.missing, self.working = served.shortfall[row], served.working[row]
        earliest = np.minimum(served.starts_at[row], served.cutoff[row])
        # For each day, how many changes are over before it and how many begin by its deadline.
        self.over = np.searchsorted(lasts + _SETTLING_SECONDS, earliest)
        self.begun = np.searchsorted(firsts, served.deadline[row], side="right")
        self.weekday = np.arange(len(self.missing)) % 7
        # Each period's shortfall on each weekday, or -1 if it has no such settled day.
        self.level = np.full((len(changes) + 1, 7), -1)
        settled = self.working & (self.over == self.begun)
        self.level[self.over[settled], self.weekday[settled]] = self.missing[settled]

    def lasting(self, first: int, last: int) -> Move | None:
        """The lasting change between two periods. If any weekday loses, that loss is reported."""
        before, after = self.level[first], self.level[last]
        growth = np.where((before >= 0) & (after >= 0), after - before, 0)
        if not growth.any():
            return None
        direction = 1 if growth.max() > 0 else -1
        moved = growth * direction > 0
        worst = max(np.flatnonzero(moved), key=lambda day: (before[day] == 0, abs(growth[day])))
        days = np.flatnonzero(self.working & (self.begun > first) & moved[self.weekday])
        onset = days[np.argmax(self.missing[days] == after[self.weekday[days]])]
        days = days[days >= onset]
        holds = (self.missing[days] - before[self.weekday[days]]) * direction > 0
        count = len(days) if holds.all() else int(np.argmin(holds))
        return Move(int(onset), int(before[worst]), int(after[worst]), False, count)

    def passing(self, change: int) -> Move | None:
        """A one-off effect: the first day during the change that is worse than both periods."""
        days: Positions = np.flatnonzero(
            self.working & (self.over <= change) & (self.begun == change + 1)
        )
        before, after = (self._usual(period)[self.weekday[days]] for period in (change, change + 1))
        (worse,) = np.nonzero((before >= 0) & (self.missing[days] > np.maximum(before, after)))
        if not len(worse):
            return None
        day = days[worse[0]]
        return Move(int(day), int(before[worse[0]]), int(self.missing[day]), True, len(worse))

    def gaps(self) -> list[tuple[int, int]]:
        """Pairs of periods between which some weekday has no settled day."""
        found = set()
        for levels in self.level.T:
            known = np.flatnonzero(levels >= 0).tolist()
            found |= {(a, b) for a, b in pairwise(known) if b > a + 1}
        return sorted(found)

    def _usual(self, period: int) -> Positions:
        """The period's shortfall on each weekday. One with no settled day gets the worst nearby."""
        own = self.level[period]
        nearby = self.level[max(period - 1, 0) : period + 2].max(axis=0)
        return np.asarray(np.where(own >= 0, own, np.maximum(nearby, own.max())))
