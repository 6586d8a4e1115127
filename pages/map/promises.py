"""A plan's promises for one date, in words and on the map. The plan may be a draft."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from core.geo.zone_names import zone_countries
from core.model.definitions import Definitions
from core.model.sites import Site
from core.planning.acceptance import Acceptance, Acceptances, accepted
from core.planning.coverage import Promise, coverage
from core.timing.dates import zone_city
from core.timing.durations import about
from core.timing.weeks import EVERY_DAY
from core.timing.zones import local
from pages.charts.colours import BANDS, band, faded, schedule_colours
from pages.map import world
from pages.map.world import MapStyle
from pages.widgets import status, viewer

ColourBy = Literal["Schedule", "Shortfall"]

FADED = (
    "A zone has the colour of the schedule that serves it, faded if it misses part of yesterday."
)

_WORST_FIRST = ("partial", "accepted", "full", "day_off")
_SYMBOLS = {"partial": "diamond", "accepted": "square"}


class SiteDay(NamedTuple):
    site: Site
    promise: Promise
    acceptance: Acceptance | None

    @property
    def status(self) -> str:
        return "accepted" if self.acceptance else self.promise.status


def site_days(definitions: Definitions, day: date, acceptances: Acceptances) -> dict[str, SiteDay]:
    """Every site's promise, the worst first."""
    found = {
        name: SiteDay(
            definitions.sites[name],
            promise,
            accepted(acceptances[name], day, promise.shortfall) if name in acceptances else None,
        )
        for name, promise in coverage(definitions, [day]).on(day).items()
    }

    def rank(name: str) -> tuple[int, timedelta]:
        return _WORST_FIRST.index(found[name].status), -found[name].promise.shortfall

    return {name: found[name] for name in sorted(found, key=rank)}


@cache
def stand_in(zone: str) -> Site:
    """An office that might open in the zone, working every day to the plan's deadline."""
    return Site(zone=zone, workweek=EVERY_DAY, planned=True)


def show(
    definitions: Definitions,
    day: date,
    *,
    key: str,
    sites: Mapping[str, SiteDay],
    colour_by: ColourBy = "Schedule",
    names: bool = True,
    chosen: str | None = None,
    on_click: Callable[[world.Click], None] | None = None,
) -> None:
    """Draw the coverage map. `sites` is from `site_days`."""
    zones = coverage(definitions, [day], {zone: stand_in(zone) for zone in zone_countries()}).on(
        day
    )
    partial = sum(each.promise.status == "partial" for each in sites.values())
    world.show(
        _by_schedule(definitions, zones) if colour_by == "Schedule" else _by_shortfall(zones),
        definitions.sites,
        {name: _marker(each.promise, each.site.zone, each.status) for name, each in sites.items()},
        key=key,
        alt=f"World map of coverage on {day}: {partial} of {len(sites)} sites get a partial day",
        names=names,
        chosen=chosen,
        on_click=on_click,
    )


@lru_cache(maxsize=2**13)
def clock(instant: datetime | None, zone: str) -> str:
    """Format a weekday and local time, for places that already show the date and zone."""
    return f"{local(instant, zone):%a %H:%M}" if instant else ""


def missing(promise: Promise) -> str:
    return about(promise.shortfall) if promise.shortfall else ""


def _by_schedule(definitions: Definitions, zones: Mapping[str, Promise]) -> dict[str, MapStyle]:
    styles, dark = {}, viewer.is_dark()
    for name, colour in schedule_colours(definitions.schedules).items():
        schedule = definitions.schedules[name]
        label = f"{name}, {schedule.at:%H:%M} {zone_city(schedule.zone)}"
        served = {zone: promise for zone, promise in zones.items() if promise.schedule == name}
        # A schedule that serves nobody in full still needs its place in the legend.
        pale = MapStyle(
            "" if any(not p.shortfall for p in served.values()) else label, faded(colour, dark)
        )
        for zone, promise in served.items():
            style = pale if promise.shortfall else MapStyle(label, colour)
            styles[zone] = style._replace(hover=_hover(promise, zone, promise.status))
    return styles


def _by_shortfall(zones: Mapping[str, Promise]) -> dict[str, MapStyle]:
    return {
        zone: MapStyle(found.label, found.colour, _hover(promise, zone, promise.status))
        for zone, promise in sorted(zones.items(), key=lambda pair: pair[1].shortfall)
        for found in [BANDS[band(promise.shortfall.total_seconds())]]
    }


@lru_cache(maxsize=2**12)
def _marker(promise: Promise, zone: str, shown: str) -> MapStyle:
    hover = _hover(promise, zone, shown)
    return MapStyle(
        status.word(shown), status.look(shown).colour, hover, _SYMBOLS.get(shown, "circle")
    )


def _hover(promise: Promise, zone: str, shown: str) -> tuple[str, ...]:
    verdict = status.label(shown) + (f": {missing(promise)} missing" if promise.shortfall else "")
    if promise.schedule is None:
        return verdict, "No run serves it"
    return (
        verdict,
        f"Ready {clock(promise.ready_at, zone)} local time",
        f"Data through {clock(promise.data_through, zone)} local time",
        f"Served by {promise.schedule}",
    )
