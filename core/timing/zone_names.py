"""Zone names as people have them, turned into current IANA names."""

import re
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from core.errors import InputError, suggestion
from core.timing.zones import local


class Position(NamedTuple):
    latitude: float
    longitude: float


@cache
def zone_countries() -> dict[str, str]:
    """Every inhabited zone, with its ISO country code."""
    return {row[2]: row[0] for row in _table("zone.tab")}


@cache
def zone_positions() -> dict[str, Position]:
    """Where each inhabited zone's own city is."""

    def degrees(angle: str, digits: int) -> float:
        whole, minutes = int(angle[1 : digits + 1]), int(angle[digits + 1 : digits + 3])
        return round(whole + minutes / 60, 2) * (-1 if angle[0] == "-" else 1)

    angles = {row[2]: re.findall(r"[+-]\d+", row[1]) for row in _table("zone.tab")}
    return {zone: Position(degrees(y, 2), degrees(x, 3)) for zone, (y, x) in angles.items()}


@cache
def country_names() -> dict[str, str]:
    return {row[0]: row[1] for row in _table("iso3166.tab")}


def zone_name(text: str) -> str:
    """The current name for an IANA, legacy or Windows name in any letter case."""
    if text == "UTC" or text in zone_countries():
        return text
    key = text.strip().lower().replace(" ", "_")
    if key in ("utc", "gmt", "z"):
        return "UTC"
    # Before the links, which would take EST to mean Panama.
    if len(key) <= 5 and (candidates := _zones_called(key.upper())):
        raise InputError(
            f"'{text}' is an abbreviation, not a zone. Which do you mean: {', '.join(candidates)}?"
        )
    if found := _current_names().get(key) or _windows_names().get(key):
        return found
    cities = {name.rpartition("/")[2].lower(): name for name in zone_countries()}
    hint = f" Did you mean '{cities[key]}'?" if key in cities else ""
    raise InputError(
        f"'{text}' is not a time zone."
        + (hint or suggestion(text, zone_countries()) or " Use a name such as Europe/London.")
    )


def _table(name: str) -> list[list[str]]:
    lines = files("tzdata.zoneinfo").joinpath(name).read_text(encoding="utf-8").splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]


@cache
def _current_names() -> dict[str, str]:
    rows = [row[0].split() for row in _table("tzdata.zi") if row[0].startswith(("Z ", "L "))]
    names = {row[1 if row[0] == "Z" else 2].lower(): row[1] for row in rows}
    names |= {name.lower(): name for name in zone_countries()}
    del names["factory"]
    return {key: "UTC" if name in ("Etc/UTC", "Etc/GMT") else name for key, name in names.items()}


@cache
def _windows_names() -> dict[str, str]:
    from babel.core import get_global

    return {
        windows.lower().replace(" ", "_"): _current_names()[iana.lower()]
        for windows, iana in get_global("windows_zone_mapping").items()
    }


@cache
def _zones_called(abbreviation: str) -> tuple[str, ...]:
    """A zone for each country that uses the abbreviation, its best-known one where it has many."""
    seasons = [datetime(2025, month, 15, tzinfo=UTC) for month in (1, 7)]
    by_country: dict[str, str] = {}
    for name, country in zone_countries().items():
        if any(local(instant, name).tzname() == abbreviation for instant in seasons):
            by_country.setdefault(country, name)
    return tuple(sorted(by_country.values()))
