"""The starts that the optimiser may choose from, and when each one falls through the year.

A set of starts is an integer with one bit for each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time
from functools import cached_property, reduce
from operator import or_

import numpy as np

from core.model.definitions import Definitions
from core.model.plan import Schedule
from core.planning.optimiser.constraints import Constraints, QuietHours
from core.planning.site_days import DAY, Flags, Positions, dates
from core.planning.starts import EDGE, daily_starts, schedule_starts, year_days
from core.timing.offsets import Seconds

STEP = 900
TIMES = [time(*divmod(minute, 60)) for minute in range(0, 24 * 60, STEP // 60)]

# A start can affect a deadline from this many days before it to this many after it.
_BEFORE, _AFTER = 3, 1


@dataclass(frozen=True, eq=False)
class Grid:
    """The candidate schedules, with the kept ones first.

    `at` has every start of the year in order, and `of` has the position of each start's schedule.
    """

    schedules: Sequence[Schedule]
    kept: int
    at: Seconds
    of: Positions
    quiet: Sequence[tuple[Seconds, Seconds]]  # for each range of hours, its starts and its ends
    days: range  # the days since 1970 that are far enough from the edges to have all their starts

    @classmethod
    def build(cls, definitions: Definitions, constraints: Constraints) -> "Grid":
        year = year_days(constraints.year)
        days = dates(year[0] - EDGE, year[-1] + EDGE)
        schedules = [definitions.schedules[name] for name in dict.fromkeys(constraints.keep)]
        starts = [schedule_starts(schedule, days) for schedule in schedules]
        kept, seen = len(schedules), {each.tobytes() for each in starts}
        for zone in constraints.anchors(definitions):
            for at, instants in zip(TIMES, daily_starts(TIMES, zone, days), strict=True):
                if instants.tobytes() not in seen:
                    seen.add(instants.tobytes())
                    schedules.append(Schedule(at=at, zone=zone))
                    starts.append(instants)
        every = np.concatenate(starts)
        order = np.argsort(every, kind="stable")
        owners = np.repeat(np.arange(len(starts)), [len(each) for each in starts])
        quiet = [_quiet_times(hours, days) for hours in constraints.quiet]
        whole = range(int(every.min()) // DAY + _BEFORE + 2, int(every.max()) // DAY - _AFTER - 1)
        return cls(schedules, kept, every[order], owners[order], quiet, whole)

    def only(self, starts: int) -> "Grid":
        """A smaller grid of these starts, renumbered. They must include every kept start."""
        positions = members(starts)
        inside = np.isin(self.of, positions)
        schedules = [self.schedules[position] for position in positions]
        owners = np.searchsorted(positions, self.of[inside])
        return Grid(schedules, self.kept, self.at[inside], owners, self.quiet, self.days)

    @cached_property
    def bits(self) -> list[int]:
        """For each entry of `at`, the bit mask of its schedule alone."""
        single = [1 << position for position in range(len(self.schedules))]
        return [single[position] for position in self.of.tolist()]

    def folded(self, instants: Seconds) -> Seconds:
        """Move each instant to the first day that has the same pattern of starts around it.

        Days differ only by clock changes, so a year reduces to a handful of days.
        """
        first, shifts = self._alike
        moved: Seconds = instants - shifts[instants // DAY - first]
        return moved

    def forbidden(self, budget: int) -> int:
        """The starts whose run would reach into quiet hours, on any day."""
        touches: Flags = np.zeros(len(self.at), dtype=bool)
        for begins, ends in self.quiet:
            begun = np.searchsorted(begins, self.at + budget)
            touches |= begun > np.searchsorted(ends, self.at, side="right")
        return sum(1 << int(each) for each in np.unique(self.of[touches]) if each >= self.kept)

    def clashes(self, budget: int) -> Iterator[tuple[int, int]]:
        """Each set of starts that fall within one budget, with those that occur twice in it."""
        first, shifts = self._alike
        for day in np.flatnonzero(shifts == 0) + first:
            low, high = np.searchsorted(self.at, [day * DAY, (day + 1) * DAY])
            ends = np.searchsorted(self.at, self.at[low:high] + budget)
            _, earliest = np.unique(ends, return_index=True)
            for start, end in zip((low + earliest).tolist(), ends[earliest].tolist(), strict=True):
                bits = self.bits[start:end]
                together = reduce(or_, bits)
                twice = 0 if together.bit_count() == len(bits) else _repeated(bits)
                yield together, twice

    @cached_property
    def _alike(self) -> tuple[int, Seconds]:
        """The first day, and for each day the seconds back to the first with the same pattern."""
        seen: dict[bytes, int] = {}
        shifts = []
        for day in self.days:
            edges = [(day - _BEFORE) * DAY, (day + 1 + _AFTER) * DAY]
            near = slice(*np.searchsorted(self.at, edges))
            pattern = (self.at[near] - day * DAY).tobytes() + self.of[near].tobytes()
            shifts.append((day - seen.setdefault(pattern, day)) * DAY)
        return self.days[0], np.array(shifts, dtype=np.int64)


def members(chosen: int) -> list[int]:
    """The positions of the starts in a bit mask."""
    found = []
    while chosen:
        lowest = chosen & -chosen
        found.append(lowest.bit_length() - 1)
        chosen ^= lowest
    return found


def within(starts: int, chosen: int) -> int:
    """The chosen starts, numbered as in the smaller grid that holds only `starts`."""
    return sum(1 << new for new, old in enumerate(members(starts)) if chosen >> old & 1)


def _repeated(bits: Sequence[int]) -> int:
    seen = twice = 0
    for bit in bits:
        twice |= seen & bit
        seen |= bit
    return twice


def _quiet_times(hours: QuietHours, days: Sequence[date]) -> tuple[Seconds, Seconds]:
    begins, ends = daily_starts([hours.start, hours.end], hours.zone, days)
    return (begins, ends) if hours.start < hours.end else (begins[:-1], ends[1:])
