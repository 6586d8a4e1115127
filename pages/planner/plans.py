"""What every section of the Planner is given."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from core.freshness.forecast import Forecast
from core.model.definitions import Definitions
from core.planning.acceptance import Acceptances
from core.planning.coverage import Coverage, year_coverage
from core.planning.measured_budget import MeasuredBudget
from core.planning.optimiser.constraints import Constraints
from core.services import forecast
from pages.planner.draft import same_plan
from pages.widgets import viewer


@dataclass(frozen=True)
class Plans:
    whole: Definitions  # as stored
    current: Definitions  # `whole`, without any planned sites that the viewer left out
    draft: Definitions
    year: int
    constraints: Constraints | None
    acceptances: Acceptances
    measured: MeasuredBudget | None

    @property
    def question(self) -> Hashable:
        """The search's inputs other than the plan. A cached result holds while these are equal."""
        return tuple(self.whole.sites.items()), len(self.draft.sites), self.constraints

    @property
    def is_edited(self) -> bool:
        return not same_plan(self.current, self.draft)

    @property
    def is_compared(self) -> bool:
        return self.is_edited and bool(self.current.schedules)

    @property
    def title(self) -> str:
        return "Draft" if self.is_edited else "Current plan"

    @cached_property
    def before(self) -> Coverage:
        return year_coverage(self.current, self.year)

    @cached_property
    def after(self) -> Coverage:
        return year_coverage(self.draft, self.year) if self.is_edited else self.before

    @cached_property
    def chances_before(self) -> dict[str, Forecast]:
        """Empty while there is no plan."""
        return forecast.under_plan(viewer.caller(), self.current) if self.current.schedules else {}

    @cached_property
    def chances_after(self) -> dict[str, Forecast]:
        if not self.is_edited:
            return self.chances_before
        return forecast.under_plan(viewer.caller(), self.draft)
