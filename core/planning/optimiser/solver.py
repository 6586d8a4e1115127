"""One choice of starts as a mixed-integer programme, solved by HiGHS.

The integer variables are running counts: the i-th says how many of the first i starts are chosen.
Every set of starts that matters is a few contiguous ranges of the day, so each constraint has a
handful of terms and the LP relaxation is nearly always integral. Each set with a cost has one more
variable, which is 1 if none of the set is chosen.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import highspy
import numpy as np

from core.planning.optimiser.costs import Cost, paid
from core.planning.optimiser.grid import Grid, members

_OPTIONS = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    # These programmes are solved at the root node, so presolve and heuristics cost more than they
    # save.
    "presolve": "off",
    "mip_detect_symmetry": False,
    "mip_heuristic_run_feasibility_jump": False,
}
_MAX_ROUNDS = 40
_SETTLED = (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kInfeasible)


class Limit(NamedTuple):
    cost: Cost
    most: int


class Row(NamedTuple):
    terms: Mapping[int, float]
    least: float
    most: float


@dataclass
class SolveLimit:
    """When a search must stop, and whether every answer so far has been proven."""

    until: float
    proven: bool = True

    @property
    def seconds_left(self) -> float:
        return max(self.until - time.monotonic(), 0.0)


class Solver:
    def __init__(self, grid: Grid, budget: int, overlap: bool, limit: SolveLimit) -> None:
        self._size, self._limit = len(grid.schedules), limit
        self.every = (1 << self._size) - 1
        clashes = set() if overlap else set(grid.clashes(budget))
        barred = grid.forbidden(budget)
        for _, twice in clashes:
            barred |= twice
        kept = (1 << grid.kept) - 1
        self._alone = [1 << i for i in members(self.every & ~barred) if not kept & ~(1 << i)]
        self._rules = [
            *(Row(_count(1 << i), i < grid.kept, not barred >> i & 1) for i in range(self._size)),
            *(Row(_count(together), 0, 1) for together in sorted({each for each, _ in clashes})),
        ]

    def solve(
        self, counts: range, cost: Cost | None, limits: Sequence[Limit] = (), known: int = 0
    ) -> int:
        """The cheapest set of starts, or the smallest if `cost` is None. It is 0 if there is none.

        `known` is a set that already meets the limits. It is the answer if time runs out.
        """
        if counts[-1] == 1:
            return self._single(cost or {}, limits)
        chosen = self._run(counts, cost, limits, known)
        # The solver works to a tolerance, so its answer is checked in whole numbers.
        if chosen and any(paid(each, chosen) > most for each, most in limits):
            self._limit.proven = False
            return known
        return chosen or known

    def cheapest_of_each_size(self, counts: Sequence[int], cost: Cost) -> dict[int, int]:
        """For each count, one of the cheapest sets of that many starts. Empty if there is none."""
        highs, _ = self._programme(range(1, max(counts, default=1) + 1), cost, [])
        found = {}
        for count in counts:
            highs.changeColBounds(self._size, count, count)
            found[count] = self._single(cost, []) if count == 1 else self._any_optimum(highs)
        return found

    def contenders(self, counts: range, limit: Limit, known: int) -> int:
        """Every start that is in some set within the limit; all of them, if there are many."""
        if counts[-1] == 1:
            within = [start for start in self._alone if paid(limit.cost, start) <= limit.most]
            return self.every if len(within) > _MAX_ROUNDS else known | sum(within)
        highs, _ = self._programme(counts, {}, [limit])
        found, whole = known, self._size + 1
        for _ in range(_MAX_ROUNDS):
            # Each round asks for as many starts as possible that no round has chosen yet.
            objective = np.zeros(whole)
            for column, sign in _count(self.every & ~found).items():
                objective[column] = -sign
            highs.changeColsCost(whole, np.arange(whole), objective)
            another = self._any_optimum(highs)
            if another and paid(limit.cost, another) > limit.most:
                self._limit.proven = False  # as in `solve`
                return found
            if not another & ~found:
                return found
            found |= another
        return self.every

    def _single(self, cost: Cost, limits: Sequence[Limit]) -> int:
        """The best plan of one start. Trying each start is quicker than calling the solver."""
        within = (
            start
            for start in self._alone
            if all(paid(limit.cost, start) <= limit.most for limit in limits)
        )
        return min(within, key=lambda start: paid(cost, start), default=0)

    def _run(self, counts: range, cost: Cost | None, limits: Sequence[Limit], known: int) -> int:
        if any(0 in limit.cost and not limit.most for limit in limits):
            return 0
        highs, sets = self._programme(counts, cost, limits)
        if known:
            start = highspy.HighsSolution()
            start.col_value = [
                *((known & (1 << i) - 1).bit_count() for i in range(self._size + 1)),
                *(not starts & known for starts in sets),
            ]
            highs.setSolution(start)
        highs.run()
        return self._chosen(highs)

    def _any_optimum(self, highs: highspy.Highs) -> int:
        """For a programme that is solved again and again, where any equally good set will do.

        The relaxation goes on from its last answer, which is many times quicker than a new search.
        """
        highs.setOptionValue("solve_relaxation", True)
        highs.run()
        running_counts = np.array(highs.getSolution().col_value[: self._size + 1])
        is_whole = np.allclose(running_counts, np.rint(running_counts), rtol=0, atol=1e-7)
        if not (is_whole and highs.getModelStatus() == highspy.HighsModelStatus.kOptimal):
            highs.setOptionValue("solve_relaxation", False)
            highs.run()
        return self._chosen(highs)

    def _chosen(self, highs: highspy.Highs) -> int:
        self._limit.proven &= highs.getModelStatus() in _SETTLED
        if highs.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
            return 0
        picked = np.diff(np.rint(highs.getSolution().col_value[: self._size + 1]))
        return sum(1 << int(position) for position in np.flatnonzero(picked))

    def _programme(
        self, counts: range, cost: Cost | None, limits: Sequence[Limit]
    ) -> tuple[highspy.Highs, list[int]]:
        """The programme, and the priced sets in the order of their variables."""
        # Where nothing may be paid, every set is simply required, and needs no variable.
        required = {starts for limit in limits if not limit.most for starts in limit.cost}
        limits = [limit for limit in limits if limit.most]
        costs = [cost or {}, *(limit.cost for limit in limits)]
        sets = list(dict.fromkeys(starts for each in costs for starts in each))
        whole = self._size + 1
        columns = {starts: whole + position for position, starts in enumerate(sets)}
        rows = [*self._rules, *(Row({**_count(s), columns[s]: 1}, 1, math.inf) for s in sets)]
        rows += [Row(_count(starts), 1, math.inf) for starts in sorted(required)]
        for limit in limits:
            unit, terms = _priced(limit.cost, columns)
            rows.append(Row(terms, 0, limit.most // unit))
        prices = {self._size: 1} if cost is None else _priced(cost, columns)[1]
        return self._loaded(whole + len(sets), prices, rows, counts), sets

    def _loaded(
        self, width: int, prices: Mapping[int, int], rows: Sequence[Row], counts: range
    ) -> highspy.Highs:
        highs = highspy.Highs()
        for name, value in (_OPTIONS | {"time_limit": self._limit.seconds_left}).items():
            highs.setOptionValue(name, value)
        whole = self._size + 1
        objective, lower, upper = np.zeros(width), np.zeros(width), np.ones(width)
        objective[list(prices)] = list(prices.values())
        upper[:whole] = counts[-1]
        upper[0], lower[self._size] = 0, counts[0]
        highs.addCols(width, objective, lower, upper, 0, [], [], [])
        highs.changeColsIntegrality(whole, np.arange(whole), np.ones(whole, np.uint8))
        offsets = np.cumsum([0, *(len(row.terms) for row in rows)])
        highs.addRows(
            len(rows),
            [row.least for row in rows],
            [row.most for row in rows],
            offsets[-1],
            offsets[:-1],
            [column for row in rows for column in row.terms],
            [value for row in rows for value in row.terms.values()],
        )
        return highs


def _count(starts: int) -> dict[int, float]:
    """Terms that count the set's chosen starts: each range's end count less its start count."""
    edges = members(starts ^ starts << 1)
    return {edge: 1 if position % 2 else -1 for position, edge in enumerate(edges)}


def _priced(cost: Cost, columns: Mapping[int, int]) -> tuple[int, dict[int, int]]:
    """The prices' greatest common divisor, and each column's price in that unit."""
    unit = math.gcd(*cost.values()) or 1
    return unit, {columns[s]: price // unit for s, price in cost.items()}
