"""Where a row's site is, from whichever of zone, city and country it gives."""

from functools import lru_cache
from typing import NamedTuple

from core.errors import InputError
from core.model.sites import MOST_SITES
from core.timing import places
from core.timing import zone_hints as hints
from core.timing.countries import known_country
from core.timing.zone_hints import WhichZoneError
from core.timing.zone_names import zone_countries, zone_name


class Whereabouts(NamedTuple):
    """What a row says. `name` stands in for a city that it does not give."""

    name: str
    zone: str
    city: str
    state: str
    country: str | None

    @property
    def place(self) -> str:
        return self.city or self.name

    @property
    def subject(self) -> str:
        """What a question is about. Rows with the same subject share its answer."""
        within = [] if self.zone else [self.state]
        return ", ".join(filter(None, [self.zone or self.place, *within, self.country]))


def zone_of(row: Whereabouts) -> str:
    return _given_zone(row) if row.zone else _zone_of_place(row)


def country_of(row: Whereabouts, zone: str) -> str | None:
    """Windows gives Muscat the zone of Dubai, but it must keep Oman's working week."""
    if row.country or ("/" in row.zone and not row.city):
        return row.country
    city = places.city_in(row.place, zone)
    return city.country if city else None


def _given_zone(row: Whereabouts) -> str:
    try:
        if row.zone.upper() == "GMT":  # as often London as UTC, in a list of offices
            raise WhichZoneError(
                f"'{row.zone}' is an abbreviation, not a zone.", hints.abbreviated("GMT")
            )
        return _known_zone(row.zone)
    except WhichZoneError as question:
        near = [city.zone for city in places.namesakes(row.place, row.state, row.country)]
        near += places.country_zones(row.country) if row.country else []
        likeliest = [zone for zone in near if zone in question.zones][:1]
        raise WhichZoneError(question.doubt, [*likeliest, *question.zones]) from None


def _known_zone(text: str) -> str:
    found = _attempt(text)
    if isinstance(found, InputError):
        raise found.with_traceback(None)
    return found


@lru_cache(maxsize=MOST_SITES)
def _attempt(text: str) -> str | InputError:
    """A misspelling is slow to explain, and may fill a whole column."""
    try:
        return zone_name(text)
    except InputError as error:
        return error


def _zone_of_place(row: Whereabouts) -> str:
    if not row.city and not row.country:
        # An office called Mobile or Central need not be in the town of that name.
        if zones := [city.zone for city in places.namesakes(row.name, row.state)]:
            raise WhichZoneError("It has no zone, city or country.", zones)
        raise InputError("It needs a zone, or a city and country.")
    if city := places.locate(row.place, row.state, row.country):
        return city.zone
    unknown = f"'{row.place}' is not a city that bynine knows"
    if country := row.country or _country_after_comma(row.place):
        return places.country_zone(country, f"{unknown}, and " if row.city else "")
    raise InputError(f"{unknown}. Give its country or its zone.")


def _country_after_comma(place: str) -> str | None:
    last = place.partition(",")[2].rpartition(",")[2].strip()
    # Two letters may well be a state: `Walnut, CA` is not in Canada.
    country = known_country(last) if len(last) > 2 and last.lower() != "georgia" else None
    return country if country in zone_countries().values() else None
