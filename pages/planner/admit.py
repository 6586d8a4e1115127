"""The Planner's tab that says whether a job of a given length may follow the plan."""

import streamlit as st

from core.planning.admission import admit
from core.planning.runtimes import budget_pressure
from core.services import planner
from core.timing.durations import about, parse_duration
from pages.planner import downloads
from pages.planner.plans import Plans
from pages.widgets import address, cells, lists, viewer
from pages.widgets.text import plain

_PRESSURES = {
    None: ("ok", "Within the budget"),
    "near": ("warning", "Near the budget"),
    "over": ("failed", "Over the budget"),
}


def show(plans: Plans) -> None:
    if not plans.current.schedules:
        st.info("Adopt a plan first: a job is judged against the plan in force.")
        return
    runtime = st.text_input(
        "How long would the job take on a slow day?",
        placeholder="Such as 6h or 4h30m",
        width=320,
        **address.bound("runtime", address.given("runtime")),
    )
    if runtime.strip():
        _verdict(plans, runtime)
    else:
        budget = about(plans.current.plan.budget)
        st.caption(f"It is judged against the plan in force, whose budget is {budget}.")
    _measured(plans)


def _verdict(plans: Plans, runtime: str) -> None:
    with st.spinner("Working through the year"):
        verdict = admit(plans.current, parse_duration(runtime), plans.year)
    (st.success if verdict.admitted else st.error)(
        plain(" ".join(verdict.reasons())),
        title=verdict.headline,
        icon=":material/check_circle:" if verdict.admitted else ":material/block:",
    )
    if verdict.lost:
        lists.show(
            [
                {
                    "Site": s.site,
                    "Full days lost": s.days,
                    "Most missing": about(s.worst),
                    "When": s.dates,
                }
                for s in verdict.lost
            ],
            alt="The sites and dates that the job would lose",
        )
    length = about(verdict.runtime)
    downloads.button(
        "Download the verdict",
        f"A job of **{length}** in {plans.year}. {plain(verdict.headline)}",
        verdict.letter,
        f"verdict-{length}-{plans.year}.txt",
        "text/plain",
    )


def _measured(plans: Plans) -> None:
    current, slow_days = plans.current, planner.slow_days(viewer.caller())
    if not slow_days:
        return
    st.subheader("Jobs on the plan")
    lists.show(
        [
            {
                "Job": cells.job(name),
                "On a slow day": cells.number(slow.total_seconds(), about(slow)),
                "Share of the budget": cells.share(round(100 * slow / current.plan.budget)),
                "Verdict": cells.status(
                    *_PRESSURES[budget_pressure(current, current.jobs[name], slow)]
                ),
            }
            for name, slow in slow_days.items()
        ],
        alt="Each job's measured slow-day runtime against the budget",
    )
