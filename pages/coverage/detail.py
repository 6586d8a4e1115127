"""The site, zone or city that was clicked or searched for."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date

import streamlit as st

from core.errors import InputError
from core.geo.geocode import locate
from core.geo.zone_hints import WhichZoneError
from core.geo.zone_names import zone_name
from core.model.definitions import Definitions
from core.model.sites import Site
from core.planning.coverage import coverage, promise
from core.planning.starts import year_days
from core.text import counted, listed
from core.timing.weeks import format_week
from pages.coverage import accepted
from pages.map.promises import SiteDay, clock, missing, stand_in
from pages.widgets import status
from pages.widgets.text import errors_shown, plain

_MAX_LISTED = 12


def zone_of(wanted: str | None, definitions: Definitions) -> str | None:
    with suppress(InputError):  # `show` says what is wrong
        return _zone(wanted, definitions) if wanted else None
    return None


def show(wanted: str, definitions: Definitions, day: date, sites: Mapping[str, SiteDay]) -> None:
    with errors_shown():
        zone = _zone(wanted, definitions)
        found = sites.get(wanted) or SiteDay(
            stand_in(zone), promise(definitions, stand_in(zone), day), None
        )
        with st.container(border=True):
            st.subheader(f"{plain(wanted)} {status.badge(found.status)}", anchor=False)
            st.caption(
                plain(_about_site(found.site) if wanted in sites else _about_zone(zone, sites))
            )
            st.markdown(_story(found))
            _figures(definitions, found, day)
            st.caption(f"Times are {plain(wanted)} time.")
            if wanted in sites:
                accepted.controls(wanted, found, day)


def _zone(wanted: str, definitions: Definitions) -> str:
    if wanted in definitions.sites:
        return definitions.sites[wanted].zone
    try:
        return zone_name(wanted)
    except InputError as error:
        if city := locate(wanted, "", None):
            return city.zone
        if isinstance(error, WhichZoneError):
            raise
        raise InputError(f"'{wanted}' is not a site, a zone or a city that bynine knows.") from None


def _about_site(site: Site) -> str:
    facts = [site.zone, site.region, f"works {format_week(site.workweek)}"]
    if site.users is not None:
        facts.append(counted(site.users, "user"))
    if site.planned:
        facts.append("planned")
    return " · ".join(facts)


def _about_zone(zone: str, sites: Mapping[str, SiteDay]) -> str:
    text = f"What an office in {zone} would get, working every day to the plan's deadline."
    names = [name for name, each in sites.items() if each.site.zone == zone]
    return f"{text} Sites here: {listed(names, _MAX_LISTED)}." if names else text


def _story(found: SiteDay) -> str:
    given, zone = found.promise, found.site.zone
    if given.status == "day_off":
        return "This is not a working day there, so nothing is promised."
    if given.starts_at is None:
        return "No run ends in time to serve it."
    run = (
        f"The last run to end by the deadline is **{plain(given.schedule)}**, "
        f"which starts on {clock(given.starts_at, zone)}."
    )
    if given.shortfall:
        return f"{run} That is before midnight there, so it lacks the last **{missing(given)}**."
    return f"{run} Yesterday is over by then, so all of it is in."


def _figures(definitions: Definitions, found: SiteDay, day: date) -> None:
    given, zone = found.promise, found.site.zone
    year = coverage(definitions, year_days(day.year), {"": found.site}).totals
    figures = {
        "Data through": clock(given.data_through, zone) or "–",
        "Ready": clock(given.ready_at, zone) or "–",
        "Deadline": clock(given.deadline, zone),
        f"Full days in {day.year}": f"{year.full_days} of {year.site_days}",
    }
    st.markdown("  \n".join(f":gray[{label}:] **{value}**" for label, value in figures.items()))
