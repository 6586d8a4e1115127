"""The optimiser's searches: the best plan, a quick plan, and the frontier of starts by budget."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import timedelta

from core.errors import BynineError, InputError
from core.model.definitions import Definitions
from core.model.plan import Schedule
from core.planning.coverage import year_coverage
from core.planning.optimiser.constraints import MAX_STARTS, Constraints
from core.planning.optimiser.costs import Costs, needs_of, paid, refolded
from core.planning.optimiser.grid import STEP, Grid, members, within
from core.planning.optimiser.naming import named_schedules
from core.planning.optimiser.proposal import BudgetSuggestion, Proposal
from core.planning.optimiser.solver import Limit, SolveLimit, Solver
from core.planning.optimiser.ties import Choice, TieBreaker
from core.planning.shortfalls import shortfalls
from core.planning.site_days import DAY
from core.planning.starts import whole_seconds
from core.timing.durations import format_duration

SECONDS = 60.0

# With more zones than this, finding every equally good plan would take many seconds.
_MAX_ZONES_FOR_TIES = 6


@dataclass(frozen=True)
class FrontierPoint:
    """The most that this many starts can serve under this budget, with the margin to spare."""

    starts: int
    budget: timedelta
    share: float
    optimal: bool


def best_plan(
    definitions: Definitions, constraints: Constraints, seconds: float = SECONDS
) -> Proposal:
    """The plan that serves the most user-days in full.

    Ties go to the fewest starts, then the least missing data, the fewest zones and the most slack.
    """
    constraints.check(definitions)
    search = _Search(definitions, constraints, seconds)
    budget = whole_seconds(definitions.plan.budget)
    starts, slack, _ = search.best(budget)
    schedules = named_schedules(definitions, starts, constraints)
    draft = replace(definitions, schedules=schedules)
    served = year_coverage(draft, constraints.year)
    # Check the margin by covering the year with a longer budget. Overlap is allowed there, since
    # the margin delays no other run.
    longer = draft.plan.model_copy(
        update={"budget": draft.plan.budget + constraints.margin, "overlap": True}
    )
    spare = (
        year_coverage(replace(draft, plan=longer), constraints.year)
        if constraints.margin
        else served
    )
    everyone = spare.totals.full_days == spare.totals.site_days
    proven, suggestion, fewer_starts = search.limit.proven, None, None
    if not everyone:
        suggestion = search.longest_for_everyone(budget, starts)
        proven = search.limit.proven  # the search for a budget may itself have run out of time
    elif constraints.starts is None and len(starts) > 1:
        fewer_starts = search.on_clocks_of(starts).suggestion(budget, most=len(starts) - 1)
    return Proposal(
        draft,
        served.totals,
        shortfalls(served),
        spare.totals.full_days,
        None if slack is None else timedelta(seconds=slack) + constraints.margin,
        suggestion,
        fewer_starts,
        proven,
        constraints,
        constraints.anchors(definitions),
        constraints.unsearched(definitions),
        search.compared_all_ties,
    )


def quick_plan(
    definitions: Definitions, constraints: Constraints, seconds: float = SECONDS
) -> Definitions | None:
    """A plan that serves as much as the best with as few starts, leaving other ties unbroken."""
    constraints.check(definitions)
    search = _Search(definitions, constraints, seconds)
    budget = whole_seconds(definitions.plan.budget)
    chosen, _ = search.most_served(search.solver(budget), budget)
    schedules = {str(position): search.grid.schedules[position] for position in members(chosen)}
    return replace(definitions, schedules=schedules) if chosen else None


def frontier(
    definitions: Definitions,
    constraints: Constraints,
    counts: Sequence[int],
    budgets: Sequence[timedelta],
) -> list[FrontierPoint]:
    """The best share of user-days for each count of starts and each budget that allow a plan."""
    replace(constraints, starts=None).check(definitions)
    search, found = _Search(definitions, constraints, SECONDS), []
    is_whole = not constraints.unsearched(definitions)
    for budget in budgets:
        solver = search.solver(whole_seconds(budget))
        partial = search.costs.partial_days(whole_seconds(budget) + search.margin)
        for count, chosen in solver.cheapest_of_each_size(counts, partial).items():
            if chosen:
                share = 1 - paid(partial, chosen) / sum(partial.values())
                optimal = search.limit.proven and is_whole
                found.append(FrontierPoint(count, budget, share, optimal))
    return found


class _Search:
    def __init__(self, definitions: Definitions, constraints: Constraints, seconds: float) -> None:
        self.limit = SolveLimit(time.monotonic() + seconds)
        self.constraints, self.plan = constraints, definitions.plan
        self.grid = Grid.build(definitions, constraints)
        self.needs = needs_of(definitions, constraints.year, self.grid)
        self.costs = Costs(self.needs, self.grid)
        self.margin = whole_seconds(constraints.margin)
        self.compared_all_ties = True

    def clocks_of(self, starts: Sequence[Schedule]) -> int:
        """Every start of the grid that is in UTC, or in the zone of one of these."""
        zones = {"UTC", *(start.zone for start in starts)}
        return sum(1 << i for i, each in enumerate(self.grid.schedules) if each.zone in zones)

    def on_clocks_of(self, starts: Sequence[Schedule]) -> "_Search":
        """A much quicker search in these starts' zones only. They must include every kept start."""
        narrow = copy(self)
        narrow.grid = self.grid.only(self.clocks_of(starts))
        narrow.needs = refolded(self.needs, narrow.grid)
        narrow.costs = Costs(narrow.needs, narrow.grid)
        return narrow

    def solver(self, budget: int) -> Solver:
        return Solver(self.grid, budget, self.plan.overlap, self.limit)

    def counts(self, budget: int) -> range:
        most = MAX_STARTS if self.plan.overlap else min(MAX_STARTS, DAY // budget)
        return range(self.constraints.starts or 1, (self.constraints.starts or most) + 1)

    def most_served(self, solver: Solver, budget: int) -> tuple[int, Limit]:
        """The fewest starts that serve the most user-days, and a limit that keeps that coverage."""
        counts, partial = self.counts(budget), self.costs.partial_days(budget + self.margin)
        # Serving everyone is much quicker to prove or rule out than any other optimum.
        if chosen := solver.solve(counts, None, [Limit(partial, 0)]):
            return chosen, Limit(partial, 0)
        chosen = solver.solve(counts, partial)
        best = Limit(partial, paid(partial, chosen))
        if chosen and len(counts) > 1:
            chosen = solver.solve(counts, None, [best], chosen)
        return chosen, best

    def best(self, budget: int) -> Choice:
        solver = self.solver(budget)
        chosen, best = self.most_served(solver, budget)
        if not chosen:
            raise self._no_plan()
        if best.most and len({each.zone for each in self.grid.schedules}) > _MAX_ZONES_FOR_TIES:
            self.compared_all_ties = False
            starts = [self.grid.schedules[position] for position in members(chosen)]
            narrow = self.on_clocks_of(starts)
            return narrow.best_tie(budget, within(self.clocks_of(starts), chosen))
        return self.best_tie(budget, chosen)

    def best_tie(self, budget: int, chosen: int) -> Choice:
        """The best of the plans that serve as much as `chosen`, with as many starts."""
        counts, lead = range(chosen.bit_count(), chosen.bit_count() + 1), budget + self.margin
        solver, partial = self.solver(budget), self.costs.partial_days(lead)
        best = Limit(partial, paid(partial, chosen))
        # Few starts appear in any best plan, and ties are broken far sooner among those alone.
        contenders = solver.contenders(counts, best, chosen) if best.most else solver.every
        ties = TieBreaker(self.needs, budget, lead, self.plan.overlap, counts, self.limit)
        return ties.best(self.grid, contenders, chosen)

    def fewest_for_everyone(self, budget: int, most: int = MAX_STARTS) -> int:
        """How many starts it takes to serve everyone. Zero if `most` cannot."""
        everyone = Limit(self.costs.partial_days(budget + self.margin), 0)
        counts = self.counts(budget)
        counts = range(counts.start, min(counts.stop, most + 1))
        return self.solver(budget).solve(counts, None, [everyone]).bit_count()

    def suggestion(self, too_long: int, most: int = MAX_STARTS) -> BudgetSuggestion | None:
        """The longest shorter budget on which at most that many starts serve everyone."""
        budgets = range(STEP, too_long, STEP)
        enough = bisect_left(budgets, True, key=lambda b: not self.fewest_for_everyone(b, most))
        if not enough:
            return None
        longest = budgets[enough - 1]
        return BudgetSuggestion(timedelta(seconds=longest), self.fewest_for_everyone(longest, most))

    def longest_for_everyone(
        self, too_long: int, starts: Sequence[Schedule]
    ) -> BudgetSuggestion | None:
        """The longest budget that serves everyone.

        The zones of `starts` give a quick first answer, which other zones seldom improve by much.
        """
        found = self.on_clocks_of(starts).suggestion(too_long)
        first = whole_seconds(found.budget) + STEP if found else STEP
        for budget in range(first, too_long, STEP):
            if not (count := self.fewest_for_everyone(budget)):
                break
            found = BudgetSuggestion(timedelta(seconds=budget), count)
        return found

    def _no_plan(self) -> BynineError:
        if not self.limit.proven:
            return BynineError("No plan was found in the time allowed. Try fewer zones.")
        obstacles = [
            *(["the kept starts"] if self.constraints.keep else []),
            *(["the quiet hours"] if self.constraints.quiet else []),
        ]
        plan = (
            f"plan of {self.constraints.starts} starts"
            if (self.constraints.starts or 0) > 1
            else "plan"
        )
        return InputError(
            f"No {plan} with a budget of {format_duration(self.plan.budget)} fits around "
            f"{' and '.join(obstacles) or 'the clock changes'}"
            f"{'' if self.plan.overlap else ' without one run waiting for another'}. "
            "Shorten the budget, or ask for less."
        )
