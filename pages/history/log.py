"""A run's log, for every step or for one, with a search."""

import streamlit as st

from core.services import runs
from core.services.runs import LogLine, RunDetail, StepRun
from core.text import counted
from core.timing.dates import shown_in, zone_label
from core.timing.zones import local
from pages.widgets import address, navigation, status, viewer
from pages.widgets.run_text import step_state, took
from pages.widgets.text import plain

_MAX_LINES = 500


def show(detail: RunDetail) -> None:
    caller, run, zone = viewer.caller(), detail.run, viewer.zone()
    steps = {each.step: each for each in detail.steps}
    above = st.container(horizontal=True, vertical_alignment="center")
    step = None
    if len(steps) > 1:
        step = above.selectbox(
            "Step",
            steps,
            None,
            placeholder="Every step",
            label_visibility="collapsed",
            width=280,
            **address.choice("step", steps),
        )
    search = above.text_input(
        "Search the log",
        type="search",
        placeholder="Search the log",
        label_visibility="collapsed",
        width=280,
        **address.bound("search", address.given("search")),
    )
    search = (search or "").strip()
    if step:
        _outcome(steps[step], run.error or "")
    lines = runs.log(caller, run.id, step, _MAX_LINES, search)
    if not lines:
        st.caption(f"No line has “{plain(search)}” in it." if search else "Nothing was logged.")
        return
    above.download_button(
        "Download",
        lambda: _text(runs.log(caller, run.id, step, None, search), zone, "%Y-%m-%dT%H:%M:%S%z"),
        f"run-{run.id}.log",
        icon=":material/download:",
        on_click="ignore",
    )
    told = [f"Times are {zone_label(zone)}."]
    if len(lines) == _MAX_LINES:
        told.append(f"These are the last {_MAX_LINES} lines{' that match' if search else ''}.")
    elif search:
        told.append(f"The search found {counted(len(lines), 'line')}.")
    st.caption(" ".join(told))
    text = _text(lines, zone, "%H:%M:%S")
    st.code(text, None, wrap_lines=True, height=520 if text.count("\n") > 20 else "content")


def _outcome(step: StepRun, run_error: str) -> None:
    """Show the step's status and error, since its log may be empty."""
    length = took(step, viewer.caller().workspace.now())
    rows = "" if step.rows is None else counted(step.rows, "row")
    facts = ", ".join(filter(None, [length, rows]))
    st.markdown(f"**{plain(step.step)}** &nbsp; {status.badge(step_state(step))} &nbsp; {facts}")
    if step.error and step.error not in run_error:  # the run's error is at the top of the page
        st.error("  \n".join(map(plain, shown_in(step.error, viewer.zone()).splitlines()[:12])))
    if step.reused_from:
        navigation.page_link(
            "history",
            f"Run {step.reused_from} did the work, and has its log",
            ":material/history:",
            run=str(step.reused_from),
            view="Log",
            step=step.step,
        )


def _text(lines: list[LogLine], zone: str, clock: str) -> str:
    width = max((len(line.step or "") for line in lines), default=0)
    return "\n".join(
        f"{local(line.at, zone):{clock}}  {line.step or '':{width}}  {shown_in(line.text, zone)}"
        for line in lines
    )
