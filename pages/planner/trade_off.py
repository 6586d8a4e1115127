"""The Planner's tab that shows what more starts or a shorter budget would gain."""

from dataclasses import replace
from datetime import timedelta

import streamlit as st

from core.planning.coverage import percent
from core.planning.optimiser.constraints import Constraints
from core.planning.optimiser.search import FrontierPoint, frontier
from core.text import counted
from core.timing.durations import about
from pages.charts import plan_reach
from pages.planner.answers import remembered
from pages.planner.plans import Plans
from pages.widgets import viewer

_COUNTS = range(1, 8)
_BUDGETS = [timedelta(hours=hours) for hours in range(2, 7)]


def show(plans: Plans) -> None:
    if plans.constraints is None:
        st.info("Correct the search's options to see this chart.")
        return
    edited, found = plans.draft, _frontier(plans, plans.constraints)
    totals = plans.after.totals
    unit = "users' mornings" if totals.is_weighted else "mornings"
    budget = about(edited.plan.budget)
    if own := [each for each in found if each.budget == edited.plan.budget]:
        best = max(own, key=lambda each: each.share)
        text = (
            f"With a budget of {budget}, **{counted(best.starts, 'start')}** can serve "
            f"**{percent(best.share)}** of {unit} in full."
        )
        if all(each.optimal for each in own):
            text += " Under the search's options, no plan of up to seven starts does better."
        st.markdown(text)
    st.plotly_chart(
        plan_reach.figure(
            found,
            FrontierPoint(
                len(edited.schedules), edited.plan.budget, totals.user_share, optimal=False
            ),
            unit,
            viewer.is_dark(),
        ),
        alt=f"The best share of {unit} for one to seven starts, for each budget",
        config={"displayModeBar": False},
    )
    proven = all(each.optimal for each in found)
    best_of = "best there is" if proven else "best that a limited search found"
    st.caption(
        f"Each point is the {best_of}, under "
        "the search's options. A line ends where no more runs fit in the day."
    )


def _frontier(plans: Plans, constraints: Constraints) -> list[FrontierPoint]:
    edited = plans.draft
    kept = tuple(edited.schedules[name] for name in constraints.keep)
    constraints = replace(constraints, starts=None)

    def search() -> list[FrontierPoint]:
        with st.spinner("Finding the best plan for each point"):
            return frontier(edited, constraints, _COUNTS, sorted({*_BUDGETS, edited.plan.budget}))

    zones = tuple(constraints.anchors(edited)), tuple(constraints.unsearched(edited))
    return remembered(("chart", plans.question, zones, edited.plan, kept), search)
