"""The Extracts page, with tabs for requests, packages, the ledger of days, and deliveries."""

import streamlit as st

from core.services import extracts, request_progress
from core.services.request_progress import State, Status
from core.text import counted
from pages.extracts import deliveries, form, ledger, packages, requests
from pages.widgets import navigation, viewer


def page() -> None:
    st.title("Extracts")
    caller = viewer.caller()
    offered = extracts.choices(caller)
    if not offered.datasets and caller.is_admin:
        st.info("There is nothing to extract yet. Add a connection, then a dataset from it.")
        navigation.page_link(
            "settings", "Add a connection", ":material/add:", section="Connections"
        )
        return
    if not offered.datasets or not offered.slices:
        st.info("There is nothing for your sites to extract yet. An admin can set that up.")
        return

    _answer()
    views = {"Requests": _requests, "Packages": packages.show, "Ledger": ledger.show}
    if caller.is_admin:
        views["Deliveries"] = deliveries.show
    tabs = st.tabs(list(views), key="view", on_change="rerun", bind="query-params")
    for tab, show_view in zip(tabs, views.values(), strict=True):
        if tab.open:
            with tab:
                show_view(offered)


def _requests(offered: extracts.Choices) -> None:
    row = st.container(horizontal=True, gap="medium")
    with row.container(width=420):  # a fixed width keeps each of the form's controls on one line
        form.show(offered)
    with row.container():
        requests.show()
    # The list redraws itself every few seconds, which would close a dialog that it had opened.
    if request := st.session_state.pop(requests.TO_EDIT, None):
        form.edit(offered, request)


@st.fragment(run_every=requests.REFRESH_SECONDS)
def _answer() -> None:
    """One sentence that counts the requests which are not over."""
    caller = viewer.caller()
    tally = request_progress.tally(caller)
    awaiting = "awaiting your approval" if caller.is_admin else "awaiting an admin's approval"
    phrases = {
        State.AWAITING_APPROVAL: f"**{awaiting}**",
        Status.RUNNING: "running",
        Status.QUEUED: "waiting to start",
        State.REPEATING: "set to repeat",
    }
    said = [
        f"{counted(count, 'request')} {'is' if count == 1 else 'are'} {phrase}."
        for status, phrase in phrases.items()
        if (count := tally.get(status))
    ]
    st.markdown(" ".join(said) or "No request is running or waiting.")
