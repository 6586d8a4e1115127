"""A job's recent runs by its steps. A square opens that step's log."""

from datetime import datetime

import streamlit as st

from core.services import run_grid
from core.services.runs import Run, StepRun
from core.text import counted
from core.timing.dates import zone_label
from core.timing.zones import local
from pages.widgets import cells, lists, pager, status, viewer
from pages.widgets.run_text import step_state, took

_PER_PAGE = 20


def show(job: str) -> None:
    caller = viewer.caller()
    grid, now = run_grid.of_job(caller, job), caller.workspace.now()
    if not grid.runs:
        return
    st.subheader("Recent runs", anchor=False)
    steps, search = grid.steps, ""
    if len(steps) > _PER_PAGE:
        search = st.text_input(
            "Find a step", placeholder="Find a step", label_visibility="collapsed", width=320
        )
        steps = [name for name in steps if search.strip().casefold() in name.casefold()]
        steps.sort(key=lambda name: name not in grid.failed)
    shown = pager.cut("grid", (job, search), steps, _PER_PAGE)
    outcomes = run_grid.outcomes(caller, [run.id for run in grid.runs], shown)

    headings = {run.id: _heading(run) for run in grid.runs}
    rows: list[lists.Row] = [
        {"Step": "Whole run"} | {headings[run.id]: _run_square(run, now) for run in grid.runs}
    ]
    for name in shown:
        ran = [outcomes[run_id, name] for run_id in headings if (run_id, name) in outcomes]
        rows.append({"Step": name} | {headings[e.run_id]: _step_square(e, now) for e in ran})
    lists.show(
        rows,
        alt="How each step went in the job's recent runs, oldest run first",
        optional=list(headings.values())[:-1],  # a narrow screen keeps the newest
    )
    if not shown:
        st.caption("No step has that in its name.")
    pager.buttons("grid")
    states = {run.status for run in grid.runs} | set(map(step_state, outcomes.values()))
    st.caption(
        f"{' '.join(map(status.badge, sorted(states)))} &nbsp; A square opens that step's log. "
        f"Times are {zone_label(viewer.zone())}."
    )


def _heading(run: Run) -> str:
    at = local(run.started_at or run.due_at, viewer.zone())
    return f"#{run.id}\n{at.day}\N{NO-BREAK SPACE}{at:%b}\n{at:%H:%M}"


def _run_square(run: Run, now: datetime) -> cells.Cell:
    said = _summary(f"Run {run.id}", run.status, run, now)
    return cells.square(run.status, said, "history", run=run.id)


def _step_square(step: StepRun, now: datetime) -> cells.Cell:
    state = step_state(step)
    said = _summary(f"{step.step} in run {step.run_id}", state, step, now)
    return cells.square(state, said, "history", run=step.run_id, view="Log", step=step.step)


def _summary(what: str, state: str, work: Run | StepRun, now: datetime) -> str:
    rows = "" if work.rows is None else counted(work.rows, "row")
    return f"{what}: {', '.join(filter(None, [status.word(state), took(work, now), rows]))}"
