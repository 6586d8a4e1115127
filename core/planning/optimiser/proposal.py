"""The optimiser's answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from core.model.definitions import Definitions
from core.planning.coverage import Totals
from core.planning.optimiser.constraints import Constraints
from core.planning.shortfalls import Shortfall
from core.text import counted, listed
from core.timing.dates import zone_city
from core.timing.durations import about


@dataclass(frozen=True)
class BudgetSuggestion:
    """The longest budget that would serve everyone, and the fewest starts that then do."""

    budget: timedelta
    starts: int


@dataclass(frozen=True)
class Proposal:
    """A proposed plan. `totals` and `left_out` come from the ordinary coverage calculation."""

    draft: Definitions
    totals: Totals
    left_out: list[Shortfall]
    full_with_margin: int  # site-days that are full with the margin to spare
    slack: timedelta | None  # the least by which one of those days is ready early
    suggestion: BudgetSuggestion | None  # given if some site is not served in full
    fewer_starts: BudgetSuggestion | None  # given if every site is
    proven: bool  # the search ended in time
    constraints: Constraints
    zones: Sequence[str]  # the zones that were searched
    unsearched: Sequence[str]  # the zones that the limit left out
    compared_all_ties: bool  # if False, only ties in the zones of the first best plan were compared

    @property
    def optimal(self) -> bool:
        """Whether no limit cut the search short."""
        return self.proven and not self.unsearched

    @property
    def serves_everyone(self) -> bool:
        return self.full_with_margin == self.totals.site_days

    def findings(self) -> Iterator[str]:
        """What there is to say beyond the starts and the totals."""
        starts, margin = self.constraints.starts, self.constraints.margin
        if margin:
            yield f"{self.full_with_margin:,} mornings are full with {about(margin)} to spare."
        if self.unsearched:
            yield (
                f"To stay quick, the search left out the clocks of {_cities(self.unsearched)}, "
                "which have the fewest users. A better plan may exist."
            )
        if not self.proven:
            yield "Time ran out: this is the best plan found, and a better one may exist."
        if self.optimal and not self.serves_everyone:
            limited = (
                margin or self.constraints.zones or self.constraints.quiet or self.constraints.keep
            )
            plan = f"plan of {counted(starts, 'start')}" if starts else "plan"
            yield (
                f"No {plan}{' under these conditions' if limited else ''} can serve everyone "
                f"on a budget of {about(self.draft.plan.budget)}."
            )
            if not self.suggestion:
                yield "A shorter budget would not be enough either."
        if self.suggestion:
            budget = about(self.suggestion.budget)
            needing = "" if starts else f", with {counted(self.suggestion.starts, 'start')}"
            yield f"Faster runs would serve everyone: it takes a budget of {budget}{needing}."
        if self.fewer_starts:
            yield (
                f"Faster runs would allow fewer starts: {self.fewer_starts.starts} would serve "
                f"everyone on a budget of {about(self.fewer_starts.budget)}."
            )
        if self.slack and self.slack > margin:
            yield f"Any one run can overrun by {about(self.slack)} and still be in time."
        elif self.slack == timedelta():
            yield "Some days have no slack: a run that passes its budget is late for them."
        yield f"The search tried every quarter hour on the {self._clocks}."
        if not self.compared_all_ties:
            yield "With so many clocks, it compared only some of the plans that serve as many."

    @property
    def _clocks(self) -> str:
        return f"{'clocks' if self.zones[1:] else 'clock'} of {_cities(self.zones)}"


def _cities(zones: Sequence[str]) -> str:
    return listed(map(zone_city, zones), len(zones))
