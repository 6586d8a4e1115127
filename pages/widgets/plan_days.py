"""What the pages about the plan's dates share."""

from datetime import date

import streamlit as st

from core.model.definitions import Definitions
from core.planning.starts import FIRST_YEAR, LAST_YEAR
from pages.widgets import viewer

FIRST, LAST = date(FIRST_YEAR, 1, 1), date(LAST_YEAR, 12, 31)


def has_plan(definitions: Definitions) -> bool:
    """If there is none, say what to do next."""
    if definitions.schedules:
        return True
    if not viewer.caller().is_admin:
        st.info("There is no plan yet. An admin can make one in the Planner.")
    elif definitions.sites:
        st.info(
            f"There is no plan yet. Let the [Planner]({viewer.url('planner')}) find the best one for your sites."
        )
    else:
        st.info(
            f"There is no plan yet. [Add or import your sites]({viewer.url('settings?section=Sites')}), "
            f"then let the [Planner]({viewer.url('planner')}) find the best one for them."
        )
    return False


def date_input(label: str, default: date, *, key: str) -> date:
    return st.date_input(
        label, default, FIRST, LAST, format="YYYY-MM-DD", width=150, key=key, bind="query-params"
    )


def long_date(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B %Y}"


def short_date(day: date) -> str:
    return f"{day.day} {day:%b}"


def full_date(day: date) -> str:
    return f"{short_date(day)} {day.year}"
