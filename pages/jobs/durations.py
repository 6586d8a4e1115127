"""How long a job takes against the budget, and what in it is getting slower."""

from datetime import timedelta

import streamlit as st

from core.services import runtimes
from core.services.runtimes import JobRuntimes
from core.text import counted
from core.timing.durations import in_minutes
from pages.charts import bars
from pages.charts.durations import durations
from pages.widgets import lists, navigation, viewer
from pages.widgets.text import plain

_MAX_STEPS = 8


def show(name: str) -> None:
    (found,) = runtimes.of_jobs(viewer.caller(), name)
    trend = found.trend
    if found.runtimes is None or len(trend.history) < 2:
        return
    st.subheader("How long it takes", anchor=False)
    budget = f" The budget is {in_minutes(trend.budget)}." if trend.budget else ""
    month = timedelta(hours=trend.hours_per_month)
    hours = f"{trend.hours_per_month:,.0f} hours" if month.days else in_minutes(month)
    st.markdown(
        f"Over its last {counted(found.runtimes.count, 'successful run')} it took a median of "
        f"**{in_minutes(found.runtimes.typical)}**, and {in_minutes(found.runtimes.slow)} on a "
        f"slow day.{budget} It runs for about {hours} a month."
        + ("" if trend.growth else " There is no clear sign that it is getting slower.")
    )
    if trend.needs_warning:
        st.warning(plain(trend.sentence), title="This job is outgrowing the budget")
        navigation.page_link("planner", "Try a larger budget in the Planner", ":material/tune:")
    elif trend.growth:
        st.markdown(plain(trend.sentence))
    st.plotly_chart(
        durations(trend, viewer.zone()),
        config=bars.CONFIG,
        key="durations",
        alt="How long each recent run took, with the budget and any trend",
    )
    _growing_steps(found)


def _growing_steps(found: JobRuntimes) -> None:
    rows = [
        {
            "Growing step": step,
            "Since": f"{growth.since.day} {growth.since:%b}",
            "Took then": in_minutes(growth.at(growth.since)),
            "Takes now": in_minutes(growth.latest),
            "More each week": in_minutes(growth.per_day * 7),
        }
        for step, growth in found.growing_steps[:_MAX_STEPS]
    ]
    if rows:
        lists.show(rows, alt="The steps that are getting slower, fastest growing first")
