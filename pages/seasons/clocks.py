"""Who changes clocks in a year, and when."""

from collections.abc import Sequence
from datetime import date, timedelta

import streamlit as st

from core.geo.zone_hints import biggest_first
from core.geo.zone_names import zone_countries
from core.model.definitions import Definitions
from core.planning.seasons import Shift, shifts
from core.text import counted, listed
from core.timing.dates import zone_city
from core.timing.durations import about
from pages.charts.colours import palette
from pages.map import world
from pages.map.world import MapStyle
from pages.widgets import lists, status
from pages.widgets.plan_days import short_date

_STEADY = "No change"
_MAX_NAMED = 3
_MAX_COLOURS = 5


def show(definitions: Definitions, year: int) -> None:
    own: dict[str, list[Shift]] = {}
    zones = {*zone_countries(), *(site.zone for site in definitions.sites.values())}
    for shift in shifts(zones, date(year, 1, 1), date(year, 12, 31)):
        own.setdefault(shift.zone, []).append(shift)
    groups: dict[str, list[str]] = {}
    for zone in biggest_first(sorted(own)):
        groups.setdefault(_pattern(own[zone]), []).append(zone)
    groups = dict(sorted(groups.items(), key=lambda group: -len(group[1])))
    changing = sum(site.zone in own for site in definitions.sites.values())
    total = len(definitions.sites)
    st.markdown(
        f"In {year}, **{len(own)} of {len(zones)} zones** change their clocks, in "
        f"{counted(len(groups), 'different way')}. "
        + (f"They hold {changing:,} of the {counted(total, 'site')}." if total else "")
    )

    colours = dict(zip(groups, palette()[:_MAX_COLOURS], strict=False))
    styles = {
        zone: MapStyle(
            pattern if pattern in colours else "Other dates",
            colours.get(pattern, status.SHORT.colour),
            [pattern],
        )
        for pattern, members in groups.items()
        for zone in members
    }
    markers = {
        name: MapStyle(
            "", status.QUIET.colour, styles[site.zone].hover if site.zone in styles else [_STEADY]
        )
        for name, site in definitions.sites.items()
    }
    alt = f"World map of clock changes in {year}"
    world.show(styles, definitions.sites, markers, key="clock-map", alt=alt)
    st.caption("Grey zones keep one time all year. A date is the first morning on the new time.")
    lists.show(
        [
            {
                "Clocks go": pattern,
                "Zones": len(members),
                "Such as": ", ".join(map(zone_city, members[:_MAX_NAMED])),
                "Sites": listed((n for n, s in definitions.sites.items() if s.zone in members), 10),
            }
            for pattern, members in groups.items()
        ],
        alt="Each pattern of clock changes, with its zones and sites",
        lesser=["Such as", "Zones"],
    )


def _pattern(changes: Sequence[Shift]) -> str:
    def step(shift: Shift) -> str:
        size = "" if abs(shift.by) == timedelta(hours=1) else f" {about(abs(shift.by))} on"
        return f"{'forward' if shift.by > timedelta() else 'back'}{size} {short_date(shift.day)}"

    text = ", ".join(map(step, changes))
    return text[0].upper() + text[1:]
