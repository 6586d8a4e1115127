"""What the pages about the plan's dates share."""

from contextlib import suppress
from datetime import date

import streamlit as st

from core.model.definitions import Definitions
from core.planning.starts import FIRST_YEAR, LAST_YEAR
from pages.widgets import address, navigation, viewer

FIRST, LAST = date(FIRST_YEAR, 1, 1), date(LAST_YEAR, 12, 31)


def has_plan(definitions: Definitions) -> bool:
    """If there is none, say what to do next."""
    if definitions.schedules:
        return True
    if not viewer.caller().is_admin:
        st.info("There is no plan yet. An admin can make one in the Planner.")
    elif definitions.sites:
        st.info("There is no plan yet. The Planner can find the best one for your sites.")
        navigation.page_link("planner", "Open the Planner", ":material/tune:")
    else:
        st.info("There is no plan yet. Add your sites, and the Planner can find the best one.")
        link_to_sites()
    return False


def link_to_sites() -> None:
    if viewer.caller().is_admin:
        navigation.page_link("settings", "Add or import sites", ":material/add:", section="Sites")


def date_input(label: str, default: date, *, key: str) -> date:
    """An emptied field means the default."""
    shown = default
    with suppress(ValueError):
        shown = min(max(date.fromisoformat(address.given(key)), FIRST), LAST)
    day: date | None = st.date_input(
        label,
        min_value=FIRST,
        max_value=LAST,
        format="YYYY-MM-DD",
        width=150,
        **address.bound(key, shown),
    )
    return day or default


def long_date(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B %Y}"


def short_date(day: date) -> str:
    return f"{day.day} {day:%b}"


def full_date(day: date) -> str:
    return f"{short_date(day)} {day.year}"
