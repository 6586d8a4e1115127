"""An office."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from core.errors import InputError
from core.model.fields import Frozen, Names, Text, WallTime, Week, Zone
from core.timing.weeks import country_week, public_holidays
from core.timing.zone_names import country_names, zone_countries, zone_name

MOST_SITES = 10_000


def _country_code(text: str) -> str:
    code = {"UK": "GB"}.get(text.upper(), text.upper())
    if code not in country_names():
        raise ValueError(f"'{text}' is not a two-letter country code, such as EG.")
    return code


class Site(Frozen):
    """Country, region and working week are filled in from the zone when they are not given."""

    zone: Zone
    country: Annotated[str, AfterValidator(_country_code)] | None = None
    region: Text = "World"
    workweek: Week = frozenset()
    deadline: WallTime | None = None
    holidays: bool = False
    users: Annotated[int, Field(ge=0, le=10_000_000)] | None = None
    planned: bool = False
    jobs: Names | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        site = {key: value for key, value in given.items() if value is not None}
        with suppress(InputError):  # a bad zone is reported by its own field
            zone = zone_name(str(site.get("zone")))
            if zone in zone_countries():
                site = {"country": zone_countries()[zone], "region": zone.split("/")[0]} | site
        if "workweek" not in site:
            site["workweek"] = country_week(str(site.get("country", "")).upper())
        return site

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.workweek:
            raise ValueError("A site needs at least one working day.")
        if self.holidays:
            if self.country is None:
                raise ValueError("Public holidays need a country.")
            public_holidays(self.country, 2026)
        return self

    def works_on(self, day: date) -> bool:
        if self.holidays and self.country and day in public_holidays(self.country, day.year):
            return False
        return day.weekday() in self.workweek
