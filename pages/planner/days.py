"""Which weekdays each schedule must run, and why."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from core.model.plan import Schedule
from core.planning.execution_days import ExecutionDay, execution_days, needed_week
from core.planning.starts import year_starts
from core.text import counted
from core.timing.dates import zone_city
from core.timing.weeks import DAY_NAMES
from pages.planner import draft
from pages.planner.plans import Plans
from pages.widgets import cells, lists
from pages.widgets.text import plain


def show(plans: Plans) -> None:
    edited = plans.draft
    auto = replace(edited, schedules={n: s.on_demand() for n, s in edited.schedules.items()})
    made, needed = (year_starts(each, plans.year) for each in (edited, auto))
    which = "This draft" if plans.is_edited else "The plan"
    wanted = "exactly those" if made == needed else f"{len(needed):,}"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"{which} makes **{counted(len(made), 'run')}** in {plans.year}, and working sites "
            f"need **{wanted}**. With days set to auto, a schedule runs only when it is needed, "
            "through clock changes and holidays.",
            width="stretch",
        )
        if not draft.same_plan(edited, auto):
            st.button("Set every schedule to auto", on_click=draft.load, args=(auto,))
    for name, days in execution_days(edited, plans.year).items():
        _schedule(name, edited.schedules[name], days)


def _schedule(name: str, schedule: Schedule, days: Sequence[ExecutionDay]) -> None:
    start = f"{schedule.at:%H:%M} {zone_city(schedule.zone)}"
    title = f"**{plain(name)}**, {plain(start)}: needed on **{needed_week(days)}**"
    with st.container(border=True):
        st.markdown(f"{title} :gray[(set to {schedule.week})]")
        if missed := [DAY_NAMES[day.weekday] for day in days if day.left_out]:
            st.error(f"It does not run on {' or '.join(missed)}, so the sites below get less.")
        if not days:
            st.caption("No working site is served by this run on any day of the year.")
            return
        lists.show(
            [
                {
                    "Runs on": cells.status("missing", DAY_NAMES[day.weekday])
                    if day.left_out
                    else DAY_NAMES[day.weekday],
                    "Needed in": counted(day.weeks, "week"),
                    "For": day.why,
                }
                for day in days
            ],
            alt=f"Why {name} must run on each weekday",
        )
