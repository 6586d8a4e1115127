"""Choosing among plans that serve equally many: least missing, fewest clocks, then most slack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import NamedTuple

from core.model.plan import Schedule
from core.planning.optimiser.costs import Costs, Need, paid, refolded
from core.planning.optimiser.grid import Grid, members, within
from core.planning.optimiser.solver import Limit, SolveLimit, Solver

# The most combinations of zones that are tried for each number of zones.
_MAX_CLOCK_SETS = 60


class Choice(NamedTuple):
    starts: list[Schedule]
    slack: int | None  # of the tightest full day, in seconds
    lost_slack: int  # over all days


@dataclass(frozen=True)
class TieBreaker:
    needs: Sequence[Need]
    budget: int
    lead: int  # the budget and any margin
    overlap: bool
    counts: range
    limit: SolveLimit

    def best(self, whole: Grid, contenders: int, chosen: int) -> Choice:
        """The best set of contenders that serves as many user-days as `chosen`."""
        grid, chosen = whole.only(contenders), within(contenders, chosen)
        costs = Costs(self.needs, grid)
        partial_days = costs.partial_days(self.lead)
        unserved, missing = paid(partial_days, chosen), 0
        if unserved:
            shortfall = costs.shortfall(self.budget)  # what is really missing, whatever the margin
            limits = [Limit(partial_days, unserved)]
            chosen = self._solver(grid).solve(self.counts, shortfall, limits, chosen)
            missing = paid(shortfall, chosen)
        for sets in _clock_sets(grid, chosen):
            tried = (self._most_slack(grid, starts, unserved, missing, chosen) for starts in sets)
            if found := list(filter(None, tried)):
                return max(found, key=lambda each: (each.slack or 0, -each.lost_slack))
        raise AssertionError("The last sets include the chosen starts.")

    def _most_slack(
        self, whole: Grid, starts: int, unserved: int, missing: int, known: int
    ) -> Choice | None:
        """Among plans of these starts that are no worse, the one with the most slack."""
        grid = whole.only(starts)
        known = 0 if known & ~starts else within(starts, known)
        solver, costs = self._solver(grid), Costs(refolded(self.needs, grid), grid)
        limits = [Limit(costs.partial_days(self.lead), unserved)]
        if unserved:
            limits.append(Limit(costs.shortfall(self.budget), missing))
        if not (chosen := known or solver.solve(self.counts, None, limits)):
            return None
        # Maximise total slack, then require more on the tightest day and solve again, until that
        # day can gain no more.
        lost_slack, tightest = costs.lost_slack(self.lead), None
        roomier = solver.solve(self.counts, lost_slack, limits, chosen)
        while roomier:
            chosen, tightest = roomier, costs.tightest(self.lead, roomier)
            if tightest is None:
                break
            limits[0] = Limit(costs.partial_days(self.lead + tightest + 1), unserved)
            roomier = solver.solve(self.counts, lost_slack, limits)
        schedules = [grid.schedules[position] for position in members(chosen)]
        return Choice(schedules, tightest, paid(lost_slack, chosen))

    def _solver(self, grid: Grid) -> Solver:
        return Solver(grid, self.budget, self.overlap, self.limit)


def _clock_sets(grid: Grid, chosen: int) -> Iterator[list[int]]:
    """The starts on any one clock, then on any two, up to as many clocks as `chosen` uses.

    The clocks of kept starts are in use anyway, so they are in every set and are not counted.
    """
    by_zone: dict[str, int] = {}
    for position, schedule in enumerate(grid.schedules):
        by_zone[schedule.zone] = by_zone.get(schedule.zone, 0) | 1 << position
    kept = sum(by_zone.pop(zone) for zone in {each.zone for each in grid.schedules[: grid.kept]})
    used = [starts for starts in by_zone.values() if starts & chosen]
    for size in range(0 if kept else 1, len(used) + 1):
        if comb(len(by_zone), size) <= _MAX_CLOCK_SETS:
            yield [kept | sum(some) for some in combinations(by_zone.values(), size)]
        else:
            yield [kept | sum(some) for some in combinations(used, size)][-_MAX_CLOCK_SETS:]
