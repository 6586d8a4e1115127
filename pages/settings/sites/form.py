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
from core.services import removal, sites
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
        lambda dry_run, seen: removal.remove(viewer.caller(), opened, dry_run, seen),
        f"The plan will no longer look after {'them' if len(chosen) > 1 else 'it'}.",
    )


def _site(form: Form[None], current: Definitions, opened: tuple[str, Site] | None) -> None:
    """`opened` is the name and the site that are being edited, or None for a new site."""
    old_name, old = opened or ("", None)
    shown = _starting_values(old_name, old) if old else {}
    name = form.field(st.text_input)("Name", old_name, placeholder="Cairo").strip()
    given = _fields(form, shown, current)

    place = Location(name, given.get("zone", ""), given.get("city", ""), "", given.get("country"))
    is_moved = place.city != shown.get("city", "")
    has_old_country = old is not None and place.country == old.country
    if is_moved and has_old_country and not geocode.namesakes(place.city, "", place.country):
        place = place._replace(country=None)  # the new city is not in the old city's country
    is_same_place = (
        not is_moved and place.zone == shown.get("zone") and place.country == shown.get("country")
    )
    zone = _zone(form, place, place.zone if is_same_place else None)

    if form.button("Save" if old else "Add", type="primary"):
        with form.saving(f"Saved {name}."):
            if isinstance(zone, InputError):
                raise zone
            country = place.country if is_same_place else locations.country_of(place, zone)
            given |= {"zone": zone, "country": country}
            had_default_week = old is not None and "workweek" not in old.chosen()
            if old and had_default_week and given.get("workweek") == format_week(old.workweek):
                del given["workweek"]  # so that the site takes the week of its new country
            if folded(place.city) == folded(name):
                given["city"] = None
            sites.save(viewer.caller(), name, given, opened=opened, confirmed=form.confirmed)


def _starting_values(name: str, site: Site) -> dict[str, Any]:
    """What the fields open on, with the defaults that their placeholders name.

    A site that is named after its city has that city filled in, so a rename does not move it.
    """
    city = site.city or (name if geocode.city_in(name, site.zone) else "")
    usual = Site(zone=site.zone)
    return site.chosen() | {
        "usual country": country_names().get(usual.country or ""),
        "usual region": usual.region,
        "city": city,
        "workweek": sorted(site.workweek),
    }


def _zone(form: Form[None], place: Location, stored: str | None) -> str | InputError:
    """The site's zone, or the error to show if the user saves now.

    If the fields fit several zones, this draws a question under them. `stored` is its first answer.
    """
    if not place.name:
        return InputError("Give the site a name.")
    try:
        return locations.zone_of(place)
    except WhichZoneError as question:
        zones = question.candidates
        answer = form.field(st.radio, "answer")(
            plain(f"{question.doubt} Which zone is it in?"),
            zones,
            zones.index(stored) if stored in zones else None,
            format_func=plain,
            key=f"answer for {place}",
        )
        return answer or InputError("answer: Choose the zone that it is in.")
    except InputError as error:
        return InputError(f"zone: {error}")


def _fields(form: Form[None], old: Mapping[str, Any], current: Definitions) -> dict[str, Any]:
    """Draw the fields, and return their values. An empty one is left out, to take its default."""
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
        placeholder=_placeholder("The zone's", old.get("usual country")),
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
        placeholder=_placeholder("The zone's continent", old.get("usual region")),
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
        "Working week. With no day chosen, it is the country's usual one.",
        range(7),
        selection_mode="multi",
        default=old.get("workweek"),
        format_func=lambda day: DAY_NAMES[day][:3],
    )
    given["workweek"] = format_week(frozenset(week)) if week else None
    jobs = []
    if current.jobs:
        jobs = form.field(st.multiselect)(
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


def _placeholder(source: str, value: str | None) -> str:
    return f"{source}, now {value}" if value else source
