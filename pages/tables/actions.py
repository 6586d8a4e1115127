"""What can be done about one table: rebuild from it, allow a drop, or verify it."""

import streamlit as st

from core.model.requests import VerifyRequest
from core.services import jobs, warehouse
from core.services.runs import RunOptions
from core.services.table_detail import TableDetail
from core.text import counted, listed
from pages.widgets import clicks, navigation, viewer
from pages.widgets.text import errors_shown, plain

_MAX_NAMED = 8


def show(found: TableDetail) -> None:
    name = found.report.table
    with errors_shown(), st.container(horizontal=True, vertical_alignment="center"):
        if found.rebuilds:
            with st.popover("Rebuild from here", icon=":material/replay:", key=f"rebuild {name}"):
                _rebuild(found, allow_drop=False)
        if found.rebuilds and found.is_stopped_by_drop:
            with st.popover("Allow the drop", icon=":material/delete_sweep:", key=f"drop {name}"):
                _rebuild(found, allow_drop=True)
        if found.dataset and found.report.built_at:
            verify_button("Verify", found.dataset)
        if found.rebuilds:
            job = next(iter(found.rebuilds))
            navigation.page_link(
                "jobs", f"Open the job {plain(job)}", ":material/account_tree:", job=job
            )


def verify_button(label: str, dataset: str | None) -> None:
    """Draw a button that verifies a dataset or, with None, every loaded table and series."""
    about = "Compares every column of every row with the source, and changes nothing."
    if st.button(label, icon=":material/fact_check:", help=about):
        request, token = VerifyRequest(dataset=dataset), clicks.token(f"verify_{dataset}")
        navigation.open_run(warehouse.start_verifying(viewer.caller(), request, token).id)


def _rebuild(found: TableDetail, *, allow_drop: bool) -> None:
    """Say what the run will build, and start it when asked."""
    report, job = found.report, next(iter(found.rebuilds))
    key = f"{report.table} {allow_drop}"
    if len(found.rebuilds) > 1:
        job = st.selectbox("In the job", list(found.rebuilds), key=f"rebuild job {key}", width=300)
    st.markdown(_effects(found, job), width=420)
    if allow_drop:
        st.markdown(
            f"In this one run, **{plain(report.table)}** and the queries that are built from it "
            "may lose any share of their rows. Allow it only if the source really has lost them.",
            width=420,
        )
    label = "Rebuild and allow the drop" if allow_drop else "Rebuild"
    if st.button(label, type="primary", key=f"start {key}"):
        step = (report.step,)
        run = jobs.start(
            viewer.caller(),
            job,
            token=clicks.token(f"rebuild {key} {job}"),
            reason=f"Rebuild from {report.table}",
            options=RunOptions(
                start_at=step, allow_drop=allow_drop, drop_only=step if allow_drop else ()
            ),
        )
        navigation.open_run(run.id)


def _effects(found: TableDetail, job: str) -> str:
    name, built = found.report.table, found.rebuilds[job]
    told = f"A run of **{plain(job)}** builds **{plain(name)}**"
    if others := [each for each in built if each != name]:
        told += f" and {counted(len(others), 'other table')}: {plain(listed(others, _MAX_NAMED))}"
    told += "."
    if left := [each.report.table for each in found.downstream if each.report.table not in built]:
        told += f" It does not rebuild {plain(listed(left, _MAX_NAMED))}, which this job lacks."
    return told
