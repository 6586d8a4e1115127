"""What can be done about one run: cancel it, rerun it, or go on to its job and packages."""

import streamlit as st

from core.services import external_runs, requests, runs
from core.services.runs import Run, RunDetail, RunKind, RunOptions, Status, StepRun
from core.services.table_detail import DBT_STATUSES
from core.text import listed
from pages.widgets import address, clicks, forms, navigation, run_controls, viewer
from pages.widgets.text import errors_shown, plain

_RERUN = ":material/replay:"


def show(detail: RunDetail) -> None:
    run, new = detail.run, None
    with errors_shown(), st.container(horizontal=True, vertical_alignment="center"):
        if not run.status.is_over:
            run_controls.cancel_button(run.id)
        elif run.kind is RunKind.OUTSIDE:
            if st.button("Take this run back", icon=":material/undo:"):
                _take_back(run)
        elif run.request or detail.has_job:
            new = _reruns(detail)
        if any(step.details.get("packages") for step in detail.steps):
            navigation.page_link(
                "extracts", "Its packages", ":material/download:", view="Packages", run=str(run.id)
            )
        if detail.has_job:
            job = run.backfill.job if run.backfill else run.job
            navigation.page_link("jobs", "Open the job", ":material/account_tree:", job=job)
    if new:
        address.put("run", new.id)
        st.rerun()


@forms.dialog("Take this run back", live=True)
def _take_back(form: forms.Form[None], run: Run) -> None:
    st.markdown(
        f"Remove run {run.id} of **{plain(run.job)}**? "
        "The days that it decided are judged again without it."
    )
    if form.button("Yes, remove", type="primary"):
        with form.saving(f"Removed run {run.id}."):
            external_runs.remove(viewer.caller(), run.job, run.due_at)
            address.put("run", None)


def _reruns(detail: RunDetail) -> Run | None:
    caller, run = viewer.caller(), detail.run
    offered: dict[str, tuple[RunOptions, str]] = {}
    if run.status.can_be_rerun and run.kind is not RunKind.EXTRACT:
        label = "Rerun the unfinished steps" if run.cancelled_by else "Rerun from the failed step"
        offered[label] = RunOptions(), "Steps whose definition has changed run again too."
    if sources := detail.reused_sources:
        label = "Rerun from the extracts" if len(sources) > 1 else "Rerun from the extract"
        offered[label] = (
            RunOptions(start_at=tuple(sources)),
            f"For a source that has been mended. It loads {plain(listed(sources))} again.",
        )
        if any(map(_failed_a_check, detail.steps)):
            # The same rows would fail the check again, so this is the one to offer first.
            offered = {label: offered[label]} | offered
    if any(step.is_stopped_by_drop for step in detail.steps):
        offered["Rerun and allow the removal"] = (
            RunOptions(allow_drop=True, take_over=run.takes_over),
            "The removed rows are kept aside for 30 days.",
        )
    chosen = None
    for number, (label, (options, about)) in enumerate(offered.items()):
        is_main = number == 0 and not detail.reruns
        if st.button(label, icon=_RERUN, type="primary" if is_main else "secondary", help=about):
            chosen = options
    chosen = _take_over(detail) or chosen
    if run.kind is RunKind.EXTRACT:
        if st.button("Repeat this extract", icon=_RERUN):
            return requests.repeat_run(caller, run.id, clicks.token(f"repeat_{run.id}"))
    elif detail.has_job and len(detail.steps) > 1 and run.status is not Status.SKIPPED:
        chosen = _from_a_step(detail) or chosen
    return runs.rerun(caller, run.id, chosen) if chosen else None


def _failed_a_check(step: StepRun) -> bool:
    """Whether the step failed one of its own checks, or one of dbt's tests."""
    checks = [each["status"] for each in step.details.get("checks", ())]
    tests = [each["status"] for each in step.details.get("dbt", ()) if each["kind"] == "test"]
    return "failed" in [*checks, *map(DBT_STATUSES.get, tests)]


def _take_over(detail: RunDetail) -> RunOptions | None:
    """Offer to take over what was refused. That cannot be undone, so it needs a second press."""
    refused = [step.step for step in detail.steps if "--take-over" in (step.error or "")]
    if not refused:
        return None
    with st.popover("Take over", icon=_RERUN, key=f"take_over_{detail.run.id}"):
        st.markdown(
            f"The rerun lets {plain(listed(refused))}, and any later step, write to tables and "
            "destinations that are somebody else's. It replaces such a table's rows and columns, "
            "and this workspace then owns it. **That cannot be undone.**",
            width=380,
        )
        is_pressed = st.button("Take over and rerun", type="primary")
    return RunOptions(take_over=True) if is_pressed else None


def _from_a_step(detail: RunDetail) -> RunOptions | None:
    with st.popover("Rerun from a step", icon=_RERUN, key=f"rerun_from_{detail.run.id}"):
        names = [step.step for step in detail.steps]
        step = st.selectbox("Step", names, None, key=f"rerun_step_{detail.run.id}", width=320)
        st.caption("It runs again, with the steps that build on it and any left unfinished.")
        is_pressed = st.button("Rerun", type="primary", disabled=not step)
    return RunOptions(start_at=(step,)) if is_pressed and step else None
