"""Is my office's data there? If not, what is missing and when will it come?"""

import streamlit as st

from core.errors import NotFoundError
from core.services import freshness
from core.services.definitions import plan_and_sites
from pages.freshness_parts import on_time, one_site, outside, overview, place
from pages.widgets import viewer
from pages.widgets.links import page_link
from pages.widgets.text import plain


def page() -> None:
    top = st.container(horizontal=True, wrap=False, vertical_alignment="center")
    top.title("Freshness", anchor=False)
    caller = viewer.caller()
    sites = plan_and_sites(caller).sites
    if not sites:
        _no_sites(caller.is_admin)
        return
    wanted = place.wanted(caller, sites)
    with top:
        place.picker(caller, sites, wanted)
    try:
        names = freshness.site_names(caller, wanted.site, wanted.region, own=wanted.own)
    except NotFoundError as error:
        # Falling back to other sites could show green to someone whose own site is late.
        st.warning(plain(error))
        return

    if wanted.site:
        one_site.show(names[0])
        return
    views = ["Now", "On time", *(["Outside runs"] if caller.is_admin else [])]
    now, history, *rest = st.tabs(views, key="view", on_change="rerun", bind="query-params")
    if now.open:
        with now:
            overview.show(wanted)
    if history.open:
        with history:
            on_time.month(wanted, None if wanted == place.EVERYWHERE else names)
    if rest and rest[0].open:
        with rest[0]:
            outside.show()


def _no_sites(is_admin: bool) -> None:
    if not is_admin:
        st.info("There are no sites yet. An admin adds them in Settings.")
        return
    st.markdown(
        "This page will show whether each office has all of yesterday's data. To get there:"
    )
    page_link(
        "settings", "1\\. Add or import your sites", ":material/location_on:", section="Sites"
    )
    page_link("planner", "2\\. Adopt a plan that serves them", ":material/tune:")
    page_link("jobs", "3\\. Put a job on the plan", ":material/account_tree:")
