"""The plan and its schedules."""

from datetime import time, timedelta
from typing import Annotated, Literal

from pydantic import BeforeValidator, PlainSerializer

from core.model.fields import Frozen, Interval, WallTime, Zone
from core.timing.weeks import EVERY_DAY, format_week, parse_week

# The start that a mirror is given while there are no sites to plan for.
PROVISIONAL = "provisional"


def _read_days(value: object) -> object:
    if isinstance(value, frozenset):
        return value
    return "auto" if str(value).strip().lower() == "auto" else parse_week(str(value))


Days = Annotated[
    frozenset[int] | Literal["auto"],
    BeforeValidator(_read_days),
    PlainSerializer(lambda days: days if days == "auto" else format_week(days), when_used="json"),
]


class Plan(Frozen):
    deadline: WallTime = time(9)
    """When sites need yesterday's data, by their own clocks."""
    budget: Interval = timedelta(hours=5)
    """The longest that a run may take."""
    overlap: bool = False
    """Let a run start while the run of the start before it is still going."""

    def with_budget(self, budget: timedelta) -> "Plan":
        return self.model_copy(update={"budget": budget})

    def fits(self, starts: int) -> bool:
        """Whether this many runs, each taking the whole budget, can happen every day."""
        return self.overlap or starts * self.budget <= timedelta(days=1)


class Schedule(Frozen):
    """One daily start. `days` are weekdays in the schedule's own zone."""

    at: WallTime
    """The time of the daily start, such as `16:00`."""
    zone: Zone
    """The time zone of `at`, such as `Europe/London`."""
    days: Days = EVERY_DAY
    """The days on which it starts: `daily`, weekdays in its zone such as `Sun-Thu`, or `auto` for
    the dates on which a site needs it.
    """

    def __str__(self) -> str:
        return f"{self.at:%H:%M} {self.zone}"

    @property
    def week(self) -> str:
        """`days` as a person would write it."""
        if self.days == "auto":
            return "auto"
        return "daily" if self.days == EVERY_DAY else format_week(self.days)

    def on_demand(self) -> "Schedule":
        return self.model_copy(update={"days": "auto"})
