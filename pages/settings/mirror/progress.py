"""A mirror's run: how far it has got, and how it ended."""

import streamlit as st

from core.model.definitions import Definitions
from core.services import runs
from core.services.runs import StepRun
from core.text import counted
from core.timing.dates import show
from pages.widgets import cells, lists, navigation, run_controls, viewer
from pages.widgets.text import plain

_MAX_FAILURES = 10


@st.fragment(run_every=1)
def live(run_id: int) -> None:
    """Follow a run that is under way. When it ends, the whole page is drawn again."""
    detail = runs.detail(viewer.caller(), run_id)
    if detail.run.status.is_over:
        st.rerun()
    # Running tables first, then those that wait, then those that are done.
    steps = sorted(detail.steps, key=lambda each: (each.status != "running", each.status.is_over))
    done, rows = sum(each.status.is_over for each in steps), sum(each.rows or 0 for each in steps)
    said = f"{done:,} of {counted(len(steps), 'table')} done, {counted(rows, 'row')} read"
    st.progress(done / max(len(steps), 1), said if steps else "Waiting to start")
    st.caption("The load carries on if you leave this page.")
    if steps:
        lists.show(list(map(_row, steps)), alt="Each table's progress", page_size=20)
    with st.container(horizontal=True, vertical_alignment="center"):
        navigation.run_link(run_id, "Open the run")
        run_controls.cancel_button(run_id)


def result(run_id: int, known: Definitions) -> None:
    """Say how the last run ended, and link to whatever a new admin should set up next."""
    detail = runs.detail(viewer.caller(), run_id)
    run, steps = detail.run, [each for each in detail.steps if each.step in known.loaded_tables]
    loaded = sum(each.status == "succeeded" for each in steps)
    when = plain(show(run.started_at or run.requested_at, viewer.zone()))
    if run.status == "succeeded":
        st.success(f"**{counted(loaded, 'table')} loaded,** as of {when}.")
    else:
        failed = [f"**{plain(each.step)}**: {plain(each.error)}" for each in steps if each.error]
        opening = (
            f"**{loaded:,} of {counted(len(steps), 'table')} loaded** by the run of {when}. "
            + ("Mend or untick the others, and load again." if failed else plain(run.error or ""))
        )
        st.error("\n- ".join([opening, *failed[:_MAX_FAILURES]]))
    with st.container(horizontal=True, vertical_alignment="center"):
        if not known.sites:
            navigation.go_to_section("Next: add your sites", "Sites")
        elif known.needs_plan:
            navigation.page_link("planner", "Next: adopt a plan", ":material/arrow_forward:")
        else:
            navigation.page_link("freshness", "See each site's freshness", ":material/schedule:")
        if not known.slices and any(each.slice_column for each in known.datasets.values()):
            navigation.go_to_section("Find its slices", "Slices")
        navigation.run_link(run_id)


def _row(step: StepRun) -> dict[str, object]:
    return {
        "Table": cells.table(step.step),
        "Status": cells.status(step.status),
        "Rows read": step.rows,
    }
