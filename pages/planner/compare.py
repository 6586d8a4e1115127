"""The draft compared with the current plan, on the map and on a chart of the day."""

from datetime import date

import streamlit as st

from core.model.definitions import Definitions
from core.planning.coverage import coverage
from core.planning.starts import year_days
from core.text import counted
from pages.charts import plan_day
from pages.map import promises, world
from pages.planner.plans import Plans
from pages.widgets import plan_days, viewer

_WEDNESDAY = 2


def maps(plans: Plans) -> None:
    above = st.container()
    on = _date(plans.year, "map")
    shown = {plans.title: plans.draft}
    if plans.is_compared:
        shown = {"Current plan": plans.current} | shown
    for column, (title, each) in zip(above.columns(len(shown)), shown.items(), strict=True):
        with column:
            st.markdown(f"**{title}:** {_served(each, on)}")
            alone = len(shown) == 1
            sites = promises.site_days(each, on, plans.acceptances)
            promises.show(each, on, key=f"map-{title}", sites=sites, names=alone)
    st.caption(promises.FADED)
    world.credit()


def day(plans: Plans) -> None:
    picture = st.container()
    on = _date(plans.year, "day")
    with picture:
        _day(plans, on)


def _day(plans: Plans, on: date) -> None:
    rows = plan_day.rows(plans.draft, on)
    if not rows:
        st.info(f"{plan_days.long_date(on)} is a day off at every site.")
        return
    st.caption(
        "A site's morning is full when a whole run fits between its midnight and its deadline. "
        "Any time that is missing from yesterday is at the right. "
        f"{plans.title}: {_served(plans.draft, on)}"
    )
    st.plotly_chart(
        plan_day.figure(plans.draft, on, rows[: plan_day.MAX_ROWS], viewer.is_dark()),
        alt=f"Each site's hours from midnight to its deadline on {on}, against the runs",
        config={"displayModeBar": False},
    )
    if hidden := sum(len(row.sites) for row in rows[plan_day.MAX_ROWS :]):
        st.caption(
            f"The rows with the most sites are shown; {counted(hidden, 'site')} did not fit."
        )


def _date(year: int, key: str) -> date:
    """Draw a date slider that starts at the next Wednesday, when nearly every site works."""
    days, today = year_days(year), viewer.today()
    wednesdays = [each for each in days if each.weekday() == _WEDNESDAY]
    opening = next((each for each in wednesdays if each >= today), wednesdays[2])
    return st.slider(
        "Date at each site", days[0], days[-1], opening, format="ddd D MMM", key=f"{key}-{year}"
    )


def _served(definitions: Definitions, on: date) -> str:
    totals = coverage(definitions, [on]).totals
    if not totals.site_days:
        return "it is a day off at every site."
    working = counted(totals.site_days, "working site")
    return f"{plan_days.short_date(on)} is full at {totals.full_days:,} of {working}."
