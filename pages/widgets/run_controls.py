"""Cancelling a run, from any page that shows it."""

import streamlit as st

from core.errors import NotFoundError
from core.services import runs
from pages.widgets import forms, viewer
from pages.widgets.text import errors_shown, plain


def cancel_button(run_id: int) -> None:
    """Draw an admin's Cancel button, unless the run is over or has been pruned."""
    try:
        run = runs.get(viewer.caller(), run_id)
    except NotFoundError:
        return
    if run.status.is_over:
        return
    with errors_shown():
        if st.button(
            "Cancel the run",
            key=f"cancel_{run_id}",
            icon=":material/stop_circle:",
            disabled=bool(run.cancelled_by),
        ):
            runs.cancel(viewer.caller(), run_id)
            st.rerun()


@forms.dialog("Cancel the run", live=True)
def ask_to_cancel(form: forms.Form[None], run_id: int) -> None:
    """Ask before cancelling. This is for lists, whose rows may move as they refresh."""
    run = runs.get(viewer.caller(), run_id)
    st.markdown(f"Stop run {run.id} of **{plain(run.job)}**? Steps that have finished are kept.")
    if form.button("Yes, cancel it", type="primary"):
        with form.saving(f"Asked run {run.id} to stop."):
            runs.cancel(viewer.caller(), run.id)
