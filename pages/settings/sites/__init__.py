"""The Sites section: list, add, edit, remove and import the offices that need data."""

import streamlit as st

from core.model.definitions import Definitions
from core.services import definitions, sites
from core.text import counted
from pages.settings.sites import form, table, upload
from pages.widgets import lists, viewer
from pages.widgets.text import plain

_MAX_FLAGGED = 10


def section() -> None:
    current = definitions.current(viewer.caller())
    st.markdown(_summary(current))
    _contradictions(current)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if st.button("Add a site", type="primary", icon=":material/add_location:"):
            form.add(current)
        if current.sites:
            name = st.selectbox(
                "Site",
                current.sites,
                index=None,
                placeholder="Choose a site",
                label_visibility="collapsed",
                width=280,
            )
            if st.button("Edit", disabled=name is None) and name:
                form.edit(current, name)
    with st.expander(
        "Import from CSV or XLSX", expanded=not current.sites, icon=":material/upload:"
    ):
        upload.show()
    if current.sites:
        _table(current)


def _summary(current: Definitions) -> str:
    all_sites = current.sites.values()
    if not all_sites:
        return "There are no sites yet. Add your offices one by one, or import your list."
    zones = {site.zone for site in all_sites}
    text = f"**{counted(len(all_sites), 'site')} in {counted(len(zones), 'zone')}**"
    if users := sum(site.users or 0 for site in all_sites):
        text += f", with {counted(users, 'user')}"
    if planned := sum(site.planned for site in all_sites):
        text += f". {planned:,} planned, which show in what-ifs and raise no alerts"
    return f"{text}."


def _contradictions(current: Definitions) -> None:
    """Warn of sites whose city is not in the zone that they are set to."""
    if not (found := sites.contradictions(viewer.caller())):
        return
    lines = [
        f"**{plain(name)}** is set to {plain(current.sites[name].zone)}, but its place is in "
        f"{plain(' or '.join(each.candidates[:-1]))}."
        for name, each in list(found.items())[:_MAX_FLAGGED]
    ]
    opening = "Edit each one, and correct its zone or its city and country."
    st.warning(
        "\n- ".join([opening, *lines]),
        title=f"City and zone disagree at {counted(len(found), 'site')}",
    )


def _table(current: Definitions) -> None:
    picked = lists.show(
        table.rows(current.sites, current),
        alt="Every site, with its zone, working week and deadline",
        # The key changes with the sites, which clears the ticks. Otherwise a new site would
        # inherit the tick of a removed one with the same name.
        key=f"sites {list(current.sites)}",
        sortable=["Site", "Zone", "Country", "Region", "Deadline", "Users"],
        searchable=True,
        page_size=25,
        ticked=[],
    )
    label = f"Remove {counted(len(picked), 'site')}" if picked else "Tick sites to remove them"
    if st.button(label, disabled=not picked, icon=":material/delete:"):
        form.remove({name: current.sites[name] for name in picked})
