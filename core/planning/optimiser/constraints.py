"""What the optimiser is asked for."""

import re
from dataclasses import dataclass
from datetime import time, timedelta

from core.errors import InputError
from core.geo.zone_names import zone_name
from core.model.definitions import Definitions, named
from core.planning.optimiser.clocks import default_zones
from core.timing.dates import parse_wall_time
from core.timing.durations import format_duration

MAX_STARTS = 24
MAX_ZONES = 10

# A morning is a distinct pair of zone and deadline. With many of them each searched zone costs
# more, so fewer are searched.
_MANY_MORNINGS = 100
_MAX_ZONES_FOR_MANY = 5


@dataclass(frozen=True)
class QuietHours:
    """Every day from `start` to `end`, which may be past midnight, no run touches the source."""

    start: time
    end: time
    zone: str

    def __post_init__(self) -> None:
        if self.start == self.end:
            raise InputError("Quiet hours must end at a different time than they start.")

    @classmethod
    def parse(cls, text: str) -> "QuietHours":
        clock = r"(\d[\d:.h]*(?:\s*[ap]m\b)?)"
        match = re.fullmatch(rf"{clock}\s*(?:-|–|to)\s*{clock}\s+(\D.*)", text.strip(), re.I)
        if not match:
            raise InputError(
                f"'{text}' is not a range of hours with its zone. "
                'Write it like "22:00-02:00 Europe/London".'
            )
        return cls(parse_wall_time(match[1]), parse_wall_time(match[2]), zone_name(match[3]))


@dataclass(frozen=True)
class Constraints:
    """Limits on the search. The budget and overlap come from the plan in the definitions."""

    year: int
    starts: int | None = None  # None: the fewest that reach the best coverage there is
    zones: tuple[str, ...] = ()  # if empty: UTC, the plan's own zones, and the sites' zones
    margin: timedelta = timedelta()
    quiet: tuple[QuietHours, ...] = ()
    keep: tuple[str, ...] = ()

    def anchors(self, definitions: Definitions) -> list[str]:
        """The zones whose clocks are searched."""
        if self.zones:
            return list(dict.fromkeys(map(zone_name, self.zones)))
        return default_zones(definitions, self.year)[: _most_zones(definitions)]

    def unsearched(self, definitions: Definitions) -> list[str]:
        """The zones that would have been searched by default, but for the limit."""
        return (
            [] if self.zones else default_zones(definitions, self.year)[_most_zones(definitions) :]
        )

    def check(self, definitions: Definitions) -> None:
        plan = definitions.plan
        kept = {name: named("schedule", definitions.schedules, name) for name in self.keep}
        if not definitions.sites:
            raise InputError("There are no sites to plan for. Add some with `bynine sites import`.")
        if len(self.anchors(definitions)) > MAX_ZONES:
            raise InputError(f"Choose at most {MAX_ZONES} zones.")
        if plan.budget + self.margin > timedelta(days=1):
            raise InputError("The budget, with any margin, cannot be longer than a day.")
        if self.starts is None:
            return
        if not 1 <= self.starts <= MAX_STARTS:
            raise InputError(f"Ask for 1 to {MAX_STARTS} starts, not {self.starts}.")
        if len(kept) > self.starts:
            raise InputError(f"{len(kept)} starts cannot be kept in a plan of {self.starts}.")
        if not plan.fits(self.starts):
            raise InputError(
                f"{self.starts} starts of {format_duration(plan.budget)} do not fit in 24 hours. "
                "Shorten the budget, ask for fewer starts, or allow overlap."
            )


def _most_zones(definitions: Definitions) -> int:
    mornings = {(site.zone, definitions.deadline_of(site)) for site in definitions.sites.values()}
    return MAX_ZONES if len(mornings) <= _MANY_MORNINGS else _MAX_ZONES_FOR_MANY
