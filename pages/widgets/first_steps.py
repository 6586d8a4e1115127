"""The way from an empty workspace to its first freshness, for admins."""

from typing import NamedTuple

import streamlit as st

from core.model.definitions import Definitions
from core.services import definitions, runs
from core.services.runs import RunFilter, Status
from pages.widgets import status, viewer
from pages.widgets.navigation import page_link

_OUTSIDE = """[jobs.nightly_etl]
trigger = "plan"
external = true
"""


class Step(NamedTuple):
    title: str
    why: str
    is_done: bool
    page: str
    section: str = ""


def show() -> None:
    """Nothing once every step is done; folded away once there are sites to look at."""
    defined = definitions.current(viewer.caller())
    steps = _steps(defined)
    todo = next((step for step in steps if not step.is_done), None)
    if todo is None:
        return
    if not defined.sites:
        st.markdown("**Four steps, and this page shows whether each office has yesterday's data.**")
    next_up = f"First steps. Next: {todo.title[0].lower()}{todo.title[1:]}"
    with st.expander(next_up, icon=":material/checklist:") if defined.sites else st.container():
        for number, step in enumerate(steps, 1):
            with st.container(border=True):
                rest = status.badge("done") if step.is_done else f" \n{step.why}"
                st.markdown(f"**{number}\\. {step.title}** {rest}")
                if not step.is_done:
                    _how(step, defined)


def _steps(defined: Definitions) -> list[Step]:
    serving = _serving_jobs(defined)
    return [
        Step(
            "Add your sites",
            "Import a spreadsheet of offices. A city and a country for each is enough.",
            bool(defined.sites),
            "settings",
            "Sites",
        ),
        Step(
            "Adopt a plan",
            "The optimiser finds the fewest daily starts that serve them all year.",
            not defined.needs_plan,
            "planner",
        ),
        Step(
            "Mirror a database",
            "Paste its URL and tick the tables. They are loaded now, and at each of the plan's "
            "starts.",
            bool(serving),
            "settings",
            "Mirror",
        ),
        Step(
            "Run it once",
            "A site's status is unknown until its jobs have succeeded once. Start a run now, or "
            "wait for the plan. Another scheduler reports its runs with `bynine record`.",
            any(map(_has_succeeded, serving)),
            "jobs",
        ),
    ]


def _has_succeeded(job: str) -> bool:
    return bool(runs.history(viewer.caller(), RunFilter(job=job, status=Status.SUCCEEDED), limit=1))


def _serving_jobs(defined: Definitions) -> list[str]:
    named = {name for site in defined.sites.values() for name in site.jobs or ()}
    return [name for name, job in defined.jobs.items() if job.follows_plan or name in named]


def _how(step: Step, defined: Definitions) -> None:
    query = {"section": step.section} if step.section else {}
    if step.page == "jobs":
        if not (serving := _serving_jobs(defined)):
            return
        query = {"job": serving[0]}
    name = step.section or step.page.title()
    page_link(step.page, f"Open {name}", ":material/arrow_forward:", **query)
    if step.section == "Mirror":
        st.caption("If another scheduler extracts, load this with `bynine apply` instead:")
        st.code(_OUTSIDE, "toml", width=400)
