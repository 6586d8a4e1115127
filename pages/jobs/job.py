"""One job: its coming starts, its controls, and its steps as they run."""

from collections.abc import Collection, Iterable
from textwrap import shorten

import streamlit as st

from core.services import definitions, jobs, removal, runs, tables
from core.services.jobs import JobStatus
from core.services.runs import RunDetail, RunOptions, Stage, StepRun
from core.text import listed
from core.timing.durations import about
from pages.charts import graph as graphs
from pages.jobs import advice, backfill, durations, grid, recovery, trigger
from pages.widgets import (
    address,
    clicks,
    forms,
    gantt,
    graph,
    navigation,
    run_controls,
    set_aside,
    status,
    table_text,
    viewer,
)
from pages.widgets.run_text import step_state, took, trigger_words, when
from pages.widgets.text import errors_shown, plain


def show(names: list[str]) -> None:
    if (name := address.given("job") or names[0]) not in names:
        st.warning(f"There is no job **{plain(name)}**. It may have been removed.")
        navigation.page_link("history", "Any runs that it left", ":material/history:", job=name)
        st.selectbox("Job to look at", names, None, width=440, **address.bound("job", None))
        return
    st.selectbox("Job to look at", names, width=440, **address.bound("job", name))
    (found,) = jobs.statuses(viewer.caller(), name)
    _controls(found)
    advice.warnings(name)
    set_aside.show(name)
    _live(name)
    durations.show(name)
    if not found.job.external:
        advice.batch_window(name)


def _controls(found: JobStatus) -> None:
    caller, name = viewer.caller(), found.name
    with errors_shown(), st.container(horizontal=True, vertical_alignment="center"):
        if not found.job.external:
            if st.button("Run now", icon=":material/play_arrow:", type="primary"):
                run = jobs.start(caller, name, token=clicks.token(f"start_{name}"))
                st.toast(f"Run {run.id} is queued.")
            _run_part(found)
            backfill.button(name)
            label, icon = ("Resume", "resume") if found.paused else ("Pause", "pause")
            can_pause = found.paused or found.job.trigger.kind != "manual"
            if st.button(label, icon=f":material/{icon}:", disabled=not can_pause):
                jobs.set_paused(caller, name, not found.paused)
                st.rerun()
        if st.button("Change the trigger", icon=":material/schedule:"):
            trigger.dialog(name, found.job)
        navigation.page_link("history", "All its runs", ":material/history:", job=name)
        if st.button("Remove", type="tertiary", icon=":material/delete:"):
            _confirm_removal(found)


def _confirm_removal(found: JobStatus) -> None:
    def remove(dry_run: bool, confirmed: Collection[str]) -> list[str]:
        opened = {("jobs", found.name): found.job}
        effects = removal.remove(viewer.caller(), opened, dry_run, confirmed)
        if not dry_run:
            address.put("job", None)  # so that the page opens on a job that still exists
        return effects

    forms.confirm_removal(f"the job {found.name}", remove, "Its steps and past runs stay.")


def _run_part(found: JobStatus) -> None:
    caller, name = viewer.caller(), found.name
    if len(steps := definitions.current(caller).steps_for(found.job.targets)) < 2:
        return
    with st.popover("Run part of it", icon=":material/step_into:", key=f"part_{name}"):
        chosen = tuple(st.multiselect("Steps", steps, key=f"part_steps_{name}", width=320))
        onward = st.checkbox("And the steps that build on them", True, key=f"part_onward_{name}")
        if st.button("Run these steps", type="primary", disabled=not chosen):
            options = RunOptions(start_at=chosen) if onward else RunOptions(only=chosen)
            token = clicks.token(f"start_{name}_{options}")
            st.toast(f"Run {jobs.start(caller, name, token=token, options=options).id} is queued.")


@st.fragment(run_every=3)
def _live(name: str) -> None:
    caller = viewer.caller()
    if name not in definitions.current(caller).jobs:
        st.rerun()
    (found,) = jobs.statuses(caller, name)
    left, right = st.columns(2)
    with left, st.card("Next starts", caption=plain(trigger_words(found.job.trigger))):
        _starts(found)
        if not found.job.external:
            recovery.show(name)
    with right, st.card("Latest run"):
        _latest(found)
    if found.job.external:
        st.caption("Another scheduler runs this job, so its steps are not known here.")
        return
    grid.show(name)
    run = found.current if found.current and found.current.stage is Stage.EXPANDED else found.last
    detail = runs.detail(caller, run.id) if run else None
    st.subheader("Steps", anchor=False)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(table_text.summary(tables.of_job(caller, name)), width="content")
        navigation.page_link("tables", "Its tables", ":material/table:", job=name)
    _graph(found, detail)
    if detail and detail.spans:
        st.subheader(f"Where the time went in run {detail.run.id}", anchor=False)
        gantt.show(detail)


def _starts(found: JobStatus) -> None:
    caller = viewer.caller()
    now, coming = caller.workspace.now(), jobs.next_starts(caller, found.name, 4)
    if not coming:
        st.markdown(f"None. {found.why_no_start}.")
        return
    seconds = bool(found.job.trigger.every or found.job.trigger.delay)
    st.markdown(
        "  \n".join(
            f"{when(due.at, seconds=seconds)} &nbsp; :gray[in {about(due.at - now)}"
            f"{f' · {plain(due.schedule)}' if due.schedule else ''}]"
            for due in coming
        )
    )


def _latest(found: JobStatus) -> None:
    run, now = found.current or found.last, viewer.caller().workspace.now()
    if run is None:
        st.markdown("It has never run.")
        return
    start, length = when(run.started_at or run.due_at), took(run, now) or "not started"
    lines = [
        f"{status.badge(run.status)} &nbsp; {start} &nbsp; :gray[{length.replace(' ', '&nbsp;')}]"
    ]
    if run.error:
        lines.append(plain(shorten(run.error.partition("\n")[0], 200, placeholder=" ...")))
    elif run.data_through:
        lines.append(f"Data through {when(run.data_through)}")
    if found.problems and not run.status.is_broken:
        lines.append(f":orange[:material/warning:] Still open: {plain(listed(found.problems))}.")
    st.markdown("  \n".join(lines))
    with st.container(horizontal=True, vertical_alignment="center"):
        navigation.run_link(run.id, f"Steps and log of run {run.id}")
        run_controls.cancel_button(run.id)


def _step_states(found: JobStatus, steps: Iterable[str], ran: list[StepRun]) -> dict[str, str]:
    """Return each step's status in the latest run, or its table's if that is in trouble.

    A step that is still going always shows its status in the run.
    """
    states = dict.fromkeys(steps, "not_run") | {step.step: step_state(step) for step in ran}
    busy = {step.step for step in ran if not step.status.is_over}
    return states | {name: state for name, state in found.troubled.items() if name not in busy}


def _graph(found: JobStatus, detail: RunDetail | None) -> None:
    caller = viewer.caller()
    defined, now = definitions.current(caller), caller.workspace.now()
    steps = {name: defined.graph.steps[name] for name in defined.steps_for(found.job.targets)}
    ran, focus = detail.steps if detail else [], None
    if graphs.is_folded(steps):
        focus = st.selectbox(
            f"Of the {len(steps):,} steps, those with one status share a box",
            steps,
            None,
            placeholder="Find a step, and its neighbours",
            width=420,
        )
    graph.show(
        graphs.of_job(
            steps,
            _step_states(found, steps, ran),
            {step.step: took(step, now) for step in ran},
            critical=detail.critical if detail else [],
            focus=focus,
        ),
        key="step-graph",
        alt="The job's steps by layer, with what each needs and its status in the latest run",
    )
    if detail and len(detail.critical) > 1:
        st.caption("Blue arrows are the critical path. Dashes mean waiting for a whole layer.")
