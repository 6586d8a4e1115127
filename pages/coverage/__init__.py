"""The Coverage map page: which sites the plan serves on a date, and which get a partial day."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta

import streamlit as st

from core.geo.zone_names import zone_countries
from core.model.definitions import Definitions
from core.services import shortfalls
from core.services.definitions import plan_and_sites
from core.text import counted
from pages.coverage import accepted, calendar, detail, table
from pages.map import promises, world
from pages.map.promises import SiteDay
from pages.widgets import address, plan_days, viewer
from pages.widgets.text import plain


def page() -> None:
    st.title("Coverage map")
    caller = viewer.caller()
    definitions = plan_and_sites(caller)
    if not plan_days.has_plan(definitions):
        return
    acceptances = shortfalls.acceptances(caller)

    answer = st.empty()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        day = _date()
        colour_by: promises.ColourBy = st.segmented_control(
            "Colour by",
            ("Schedule", "Shortfall"),
            default="Schedule",
            size="large",
            required=True,
            key="colour",
            bind="query-params",
        )
        wanted = _search(definitions)
    sites = promises.site_days(definitions, day, acceptances)
    answer.markdown(_answer(sites, day))

    # Outline a zone only if it was searched for. After a click, a redraw would lose the zoom.
    searched = None if wanted == st.session_state.get("clicked") else wanted
    with st.container(horizontal=True, key="map-and-card"):
        with st.container():
            promises.show(
                definitions,
                day,
                key="coverage-map",
                sites=sites,
                colour_by=colour_by,
                chosen=detail.zone_of(searched, definitions),
                on_click=_choose,
            )
            if colour_by == "Schedule":
                st.caption(promises.FADED, text_alignment="center")
        if wanted:
            with st.container():
                detail.show(wanted, definitions, day, sites)

    today, year, agreed = st.tabs(
        ["Sites", "The year", "Accepted shortfalls"],
        key="view",
        on_change="rerun",
        bind="query-params",
    )
    if today.open:
        with today:
            table.show(sites)
    if year.open:
        with year:
            calendar.show(definitions, day, acceptances)
    if agreed.open:
        with agreed:
            accepted.show()
    world.credit()


def _date() -> date:
    def step(days: int) -> None:
        moved = (st.session_state["on"] or viewer.today()) + timedelta(days)
        address.put("on", min(max(moved, plan_days.FIRST), plan_days.LAST))

    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", width="content"):
        day = plan_days.date_input("Date at each site", viewer.today(), key="on")
        st.button(
            "",
            icon=":material/chevron_left:",
            key="earlier",
            help="The day before",
            on_click=step,
            args=(-1,),
        )
        st.button(
            "",
            icon=":material/chevron_right:",
            key="later",
            help="The day after",
            on_click=step,
            args=(1,),
        )
    return day


def _search(definitions: Definitions) -> str | None:
    return st.selectbox(
        "Find",
        dict.fromkeys([*definitions.sites, *sorted(zone_countries())]),
        index=None,
        placeholder="Site or city",
        accept_new_options=True,
        icon=":material/search:",
        key="find",
        bind="query-params",
    )


def _choose(click: world.Click) -> None:
    wanted = click.sites[0] if len(click.sites) == 1 else click.zone
    st.session_state["find"] = st.session_state["clicked"] = wanted


def _answer(sites: Mapping[str, SiteDay], day: date) -> str:
    when = plan_days.long_date(day)
    if not sites:
        return f"There are no sites yet. This is what an office in each zone would get on {when}."
    count = Counter(each.status for each in sites.values())
    working = len(sites) - count["day_off"]
    if not working:
        return (
            f"{when} is a **day off** at every site. The map shows what a working office would get."
        )
    served = f"{count['full']:,} of {counted(working, 'working site')}"
    if count["full"] == working:
        served = "every working site"
    text = f"On {when}, the current plan gives **{served}** all of yesterday's data in time."
    if planned := sum(each.site.planned and each.status != "day_off" for each in sites.values()):
        text += f" That counts {counted(planned, 'planned site')}."
    name, worst = next(iter(sites.items()))
    if count["accepted"]:
        text += f" The shortfall is accepted at {counted(count['accepted'], 'site')}."
    if count["partial"]:
        rest = " Of the rest," if count["accepted"] else ""
        misses = "is worst off: it misses" if count["partial"] > 1 else "misses"
        text += f"{rest} **{plain(name)}** {misses} the last {promises.missing(worst.promise)}."
    return text
