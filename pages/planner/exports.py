"""The plan, for other tools and other people."""

from functools import partial

import streamlit as st

from core.planning.exports.calendar import icalendar
from core.planning.exports.crontab import crontab
from core.planning.exports.report import coverage_report
from core.timing.durations import about
from pages.planner import downloads
from pages.planner.plans import Plans
from pages.widgets import viewer
from pages.widgets.text import plain

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def show(plans: Plans) -> None:
    which = plans.title
    if plans.is_compared:
        options = ("Draft", "Current plan")
        which = st.segmented_control("Export", options, default=which, required=True, key="export")
    chosen, stem = (plans.draft, "draft") if which == "Draft" else (plans.current, "plan")
    year, now = plans.year, viewer.caller().workspace.now()
    lines = crontab(chosen, year)
    starts = "".join(f"\n- {plain(f'{n}: {s}, {s.week}')}" for n, s in chosen.schedules.items())
    told = f"**{which}** in {year}, with a budget of {about(chosen.plan.budget)}:{starts}"
    report, calendar, cron = st.columns(3)
    with report, st.card("Coverage report", icon=":material/table:", height="stretch"):
        st.caption(f"Each site's full, partial and accepted days in {year}.")
        make = partial(coverage_report, chosen, year, plans.acceptances)
        downloads.button("Download XLSX", told, make, f"{stem}-coverage-{year}.xlsx", _XLSX)
    with calendar, st.card("Calendar", icon=":material/calendar_month:", height="stretch"):
        st.caption(f"An event for every start in {year}, each as long as the budget.")
        make = partial(icalendar, chosen, year, now)
        downloads.button("Download iCalendar", told, make, f"{stem}-{year}.ics", "text/calendar")
    with cron, st.card("Crontab", icon=":material/terminal:", height="stretch"):
        st.caption("Each start with its zone, for a team that keeps its own scheduler.")
        downloads.button("Download crontab", told, lines.encode, f"{stem}.crontab", "text/plain")
    st.code(lines, language="bash")
