"""An office."""

from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from core.errors import InputError
from core.geo.countries import country_code, known_country
from core.geo.geocode import namesakes
from core.geo.locations import ContradictionError, Location, country_of, zone_of
from core.geo.zone_names import is_iana_name, zone_countries, zone_name
from core.model.fields import Frozen, Names, Text, WallTime, Week, Zone
from core.timing.weeks import country_week, format_week, public_holidays

MAX_SITES = 10_000
MAX_USERS = 10_000_000


def _continent(zone: str) -> str:
    return zone.split("/")[0] if zone in zone_countries() else "World"


class Site(Frozen):
    """Country, region and working week are filled in from the zone when they are not given."""

    zone: Zone
    """The time zone, best as an IANA name. Another kind of name is interpreted by the site's city
    and country.
    """
    country: Annotated[str, AfterValidator(country_code)] | None = None
    """The country's name or code. By default, the country of the zone."""
    city: Text | None = None
    """Where the map shows the site. By default, the city with the site's name."""
    region: Text = ""
    """A group for bookmarks, grants and alerts. By default, the continent."""
    workweek: Week = frozenset()
    """The working days, such as `Sun-Thu` or `Mon,Wed,Fri`. By default, the country's."""
    deadline: WallTime | None = None
    """The site's own deadline, in place of the plan's."""
    holidays: bool = False
    """Count the country's public holidays as days off."""
    users: Annotated[int, Field(ge=0, le=MAX_USERS)] | None = None
    """How many people use the data, which is the site's weight in the plan. By default, 1."""
    planned: bool = False
    """The office is not open yet. It counts in coverage, but raises no alerts."""
    jobs: Names | None = None
    """The jobs that the site waits for. By default, those that follow the plan."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        site = {key: value for key, value in given.items() if value is not None}
        zone = country = ""
        with suppress(InputError):  # a bad zone or country is reported by its own field
            zone = zone_name(str(site.get("zone", "UTC")))
            if zone in zone_countries():
                site.setdefault("country", zone_countries()[zone])
            country = country_code(str(site["country"])) if "country" in site else ""
        site.setdefault("region", _continent(zone))
        if "workweek" not in site:
            site["workweek"] = country_week(country)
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

    def chosen(self) -> dict[str, Any]:
        """As written, less what was filled in, so that those values follow a change of zone."""
        filled = {
            "country": zone_countries().get(self.zone),
            "region": _continent(self.zone),
            "workweek": format_week(country_week(self.country or "")),
        }
        return {key: value for key, value in self.written().items() if value != filled.get(key)}

    def works_on(self, day: date) -> bool:
        if self.holidays and self.country and day in public_holidays(self.country, day.year):
            return False
        return day.weekday() in self.workweek


def located(name: str, given: Any) -> Any:
    """An entry of the workspace file, with a vague zone name read as its place's zone."""
    if not isinstance(given, dict) or not isinstance(typed := given.get("zone"), str):
        return given
    if not typed.strip() or is_iana_name(typed):
        return given
    city, country = str(given.get("city") or ""), known_country(str(given.get("country") or ""))
    at = Location(name, typed.strip(), city, "", country)
    zone = zone_of(at)
    return {"country": country_of(at, zone)} | given | {"zone": zone}


@lru_cache(maxsize=2 * MAX_SITES)
def contradiction(name: str, site: Site) -> ContradictionError | None:
    """Whether the site's city or country is on other clocks than its zone."""
    at = Location(name, site.zone, site.city or "", "", site.country)
    if site.country == zone_countries().get(site.zone) and not namesakes(at.place, "", at.country):
        at = Location(at.place, site.zone)  # the country may have come from the wrong zone
    try:
        zone_of(at)
    except ContradictionError as error:
        return error.with_traceback(None)
    return None
