"""Adding, editing and removing sites by hand."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from core.errors import InputError
from core.geo import geocode, locations
from core.geo.cities import folded
from core.geo.locations import Location
from core.geo.zone_hints import WhichZoneError
from core.geo.zone_names import country_names, zone_choices
from core.model.definitions import Definitions, Place
from core.model.sites import MAX_USERS, Site
from core.services import definitions, sites
from core.text import listed
from core.timing.weeks import DAY_NAMES, format_week
from pages.widgets import forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_MAX_NAMED = 20


@forms.dialog("Add a site", width="medium")
def add(form: Form[None], current: Definitions) -> None:
    _site(form, current, None)


@forms.dialog("Edit a site", width="medium")
def edit(form: Form[None], current: Definitions, name: str) -> None:
    _site(form, current, (name, current.sites[name]))


def remove(chosen: Mapping[str, Site]) -> None:
    opened: dict[Place, Site] = {("sites", name): site for name, site in chosen.items()}
    forms.confirm_removal(
        listed(chosen, _MAX_NAMED),
        lambda dry_run, seen: definitions.remove(viewer.caller(), opened, dry_run, seen),
        f"The plan will no longer look after {'them' if len(chosen) > 1 else 'it'}.",
    )


def _site(form: Form[None], current: Definitions, opened: tuple[str, Site] | None) -> None:
    was, old = opened or ("", None)
    shown = _shown(was, old) if old else {}
    name = form.field(st.text_input)("Name", was, placeholder="Cairo").strip()
    given = _fields(form, shown, current)
    at = Location(name, given.get("zone", ""), given.get("city", ""), "", given.get("country"))
    is_moved = at.city != shown.get("city", "")
    if (
        is_moved
        and old
        and at.country == old.country
        and not geocode.namesakes(at.city, "", at.country)
    ):
        at = at._replace(country=None)  # it was left over from the old city
    is_as_stored = not is_moved and (at.zone, at.country) == (
        shown.get("zone"),
        shown.get("country"),
    )
    zone, problem = _zone(form, at, at.zone if is_as_stored else None)
    if form.button("Save" if old else "Add", type="primary"):
        with form.saving(f"Saved {name}."):
            if not zone:
                raise problem
            country = at.country if is_as_stored else locations.country_of(at, zone)
            given |= {"zone": zone, "country": country}
            if (
                old
                and "workweek" not in old.chosen()
                and given.get("workweek") == format_week(old.workweek)
            ):
                del given["workweek"]  # it was the old country's, so it follows a move
            if folded(at.city) == folded(name):
                given["city"] = None
            sites.save(viewer.caller(), name, given, opened=opened, confirmed=form.confirmed)


def _shown(name: str, site: Site) -> dict[str, Any]:
    """What was chosen, with the city that its name stands for, which must outlive a new name."""
    city = site.city or (name if geocode.city_in(name, site.zone) else "")
    usual = Site(zone=site.zone)
    filled = {
        "usual country": country_names().get(usual.country or ""),
        "usual region": usual.region,
    }
    return site.chosen() | filled | {"city": city, "workweek": sorted(site.workweek)}


def _zone(form: Form[None], at: Location, stored: str | None) -> tuple[str | None, InputError]:
    """The zone, or why there is none yet. A doubt is asked about, below the fields."""
    unanswered = InputError("answer: Choose the zone that it is in.")
    if not at.name:
        return None, InputError("Give the site a name.")
    try:
        return locations.zone_of(at), unanswered
    except WhichZoneError as question:
        zones = question.candidates
        return form.field(st.radio, "answer")(
            plain(f"{question.doubt} Which zone is it in?"),
            zones,
            zones.index(stored) if stored in zones else None,
            format_func=plain,
            key=f"answer for {at}",
        ), unanswered
    except InputError as error:
        return None, InputError(f"zone: {error}")


def _fields(form: Form[None], old: Mapping[str, Any], current: Definitions) -> dict[str, Any]:
    """An empty field takes its default, which its placeholder names."""
    for label in ("Country", "Zone", "Users"):
        form.start_at(label, old.get(label.lower()))
    given: dict[str, Any] = {}
    left, right = st.columns(2)
    given["city"] = form.field(left.text_input)("City", old.get("city", ""), placeholder="Its name")
    given["country"] = form.field(right.selectbox)(
        "Country",
        sorted(country_names(), key=country_names().__getitem__),
        None,
        format_func=country_names().__getitem__,
        placeholder=_default("The zone's", old.get("usual country")),
    )
    left, right = st.columns(2)
    given["zone"] = form.field(left.selectbox)(
        "Zone",
        zone_choices(old.get("zone", "UTC")),
        None,
        placeholder="From the city and country",
        accept_new_options=True,
    )
    given["region"] = form.field(right.text_input)(
        "Region",
        old.get("region", ""),
        placeholder=_default("The zone's continent", old.get("usual region")),
    )
    left, right = st.columns(2)
    given["deadline"] = form.field(left.text_input, "deadline")(
        "Deadline, in its own time",
        old.get("deadline", ""),
        placeholder=f"The plan's, {current.plan.deadline:%H:%M}",
    )
    given["users"] = form.field(right.number_input)(
        "Users", 0, MAX_USERS, None, placeholder="Counts as 1"
    )
    week = form.field(st.pills, "workweek")(
        "Working week. The country's own follows a move; choose no day to take it.",
        range(7),
        selection_mode="multi",
        default=old.get("workweek"),
        format_func=lambda day: DAY_NAMES[day][:3],
    )
    given["workweek"] = format_week(frozenset(week)) if week else None
    jobs = current.jobs and form.field(st.multiselect)(
        "Jobs", current.jobs, old.get("jobs"), placeholder="Every job that follows the plan"
    )
    # Only the workspace file can say "no jobs", and saving the form must not undo that.
    given["jobs"] = jobs or ([] if old.get("jobs") == [] else None)
    given["holidays"] = form.field(st.checkbox, "holidays")(
        "Public holidays are days off", old.get("holidays", False)
    )
    given["planned"] = form.field(st.checkbox)(
        "Planned: it shows in what-ifs and raises no alerts", old.get("planned", False)
    )
    tidy = {key: value.strip() if isinstance(value, str) else value for key, value in given.items()}
    return {key: value for key, value in tidy.items() if value not in (None, "")}


def _default(source: str, value: str | None) -> str:
    return f"{source}, now {value}" if value else source
