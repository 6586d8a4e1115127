"""The dialog that starts a backfill of a range of days."""

from datetime import date, timedelta

import streamlit as st

from core.errors import InputError
from core.services import backfills
from core.timing.windows import gmt_days
from pages.widgets import clicks, forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_EARLIEST = date(1970, 1, 1)


def button(job: str) -> None:
    if backfills.choices(viewer.caller(), job) and st.button("Backfill", icon=":material/replay:"):
        _dialog(job)


@forms.dialog("Backfill a range of days", live=True)
def _dialog(form: Form[None], job: str) -> None:
    caller = viewer.caller()
    today = caller.workspace.now().date()
    st.markdown(
        f"This runs the SQL, command and dbt steps of **{plain(job)}** for these days, "
        "and then what builds on them."
    )
    first, last = (
        form.field(column.date_input, end.lower())(
            f"{end} day (GMT)", today - timedelta(1), _EARLIEST, today, format="YYYY-MM-DD"
        )
        for column, end in zip(st.columns(2), ("First", "Last"), strict=True)
    )
    only = form.field(st.multiselect)(
        "Start from", backfills.choices(caller, job), placeholder="All of those steps"
    )
    reason = form.field(st.text_input)("Reason", max_chars=200, placeholder="Optional")
    st.caption("It gives way to runs that a site waits for, and does not move data-through.")
    if form.button("Start the backfill", type="primary"):
        with form.saving("The backfill is queued."):
            if not (first and last):
                raise InputError("Give the first day and the last.")
            with forms.errors_about("last"):
                gmt_days(first, last)
            token = clicks.token(f"backfill_{job}_{first}_{last}_{only}")
            run = backfills.start(caller, job, first, last, only, reason=reason, token=token)
            form.say_when_done(f"The backfill is queued as run {run.id}. Follow it in Run history.")
