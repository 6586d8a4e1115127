"""The list of requests, newest first. Each is a card with its progress and its buttons."""

from datetime import datetime

import streamlit as st

from core.services import extracts, packages, request_progress, requests
from core.services.access import Caller
from core.services.request_progress import Progress, State, Status
from core.text import counted, listed
from core.timing import dates
from core.timing.durations import about
from pages.extracts import labels
from pages.widgets import clicks, navigation, pager, status, viewer
from pages.widgets.text import errors_shown, plain

REFRESH_SECONDS = 2
TO_EDIT = "request_to_edit"  # the key in the session's state that opens the edit dialog

_CARDS = 8
_MAX_DOWNLOADS = 6
_FILTERS = {State.AWAITING_APPROVAL: "Awaiting approval", State.REPEATING: "Repeating"}


@st.fragment(run_every=REFRESH_SECONDS)
def show() -> None:
    caller = viewer.caller()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Requests" if caller.is_admin else "Your requests")
        state = st.pills(
            "Show only",
            _FILTERS,
            format_func=_FILTERS.__getitem__,
            key="request_filter",
            wrap=True,
            label_visibility="collapsed",
        )
    found = pager.page(
        "requests",
        state,
        lambda before, limit: request_progress.newest(caller, state, before=before, limit=limit),
        size=_CARDS,
    )
    if not found:
        st.caption(f"None is {_FILTERS[state].lower()}." if state else "Requests appear here.")
    offered = extracts.choices(caller)
    for each in found:
        with st.container(border=True, key=f"request-{each.id}", gap="xsmall"):
            _describe(each, offered)
            _progress(caller, each, offered)
            with errors_shown():
                _actions(caller, each)
    pager.buttons("requests")


def _describe(request: Progress, offered: extracts.Choices) -> None:
    wanted = request.wanted
    format = "Warehouse" if wanted.load else labels.FORMATS[wanted.format]
    st.markdown(
        f"{status.badge(request.status)} **{plain(listed(wanted.datasets))}** · "
        f"{labels.asked_for(wanted)} · {format}"
    )
    slices = listed([labels.slice_name(id, offered.slices) for id in wanted.slices])
    asked = f"Request {request.id} by {request.requested_by}, {_shown(request.requested_at)}"
    lines = [f"For {slices or 'every slice'}. {asked}."]
    if request.reason:
        lines.append(f"Reason: {request.reason}")
    if request.decided_by:
        verb = "Declined" if request.status == State.DECLINED else "Approved"
        ending = f": {request.note}" if request.note else "."
        lines.append(f"{verb} by {request.decided_by}{ending}")
    elif request.note:
        lines.append(request.note)
    st.caption("  \n".join(map(plain, lines)))


def _progress(caller: Caller, request: Progress, offered: extracts.Choices) -> None:
    if request.repeat:
        said = f"{request.repeat}."
        if request.status == State.REPEATING and request.due_at:
            said += f" Next: {_shown(request.due_at)}."
        st.markdown(plain(said))
    elif request.is_open and request.due_at and request.due_at > caller.workspace.now():
        st.markdown(plain(f"Starts {_shown(request.due_at)}."))

    if request.run_status is Status.RUNNING:
        _progress_bar(request)
    elif request.run_status is Status.SUCCEEDED:
        _result(caller, request, offered)
    elif request.error and request.run_status is not Status.CANCELLED:
        st.error(plain(request.error))


def _progress_bar(request: Progress) -> None:
    rows, expected = request.rows or 0, request.expected_rows
    text = f"{rows:,} of about {counted(expected, 'row')}" if expected else counted(rows, "row")
    share = min(rows / expected, 0.99) if expected else 0.0
    st.progress(share, "Stopping" if request.is_stopping else text)


def _result(caller: Caller, request: Progress, offered: extracts.Choices) -> None:
    assert request.started_at and request.finished_at
    took = about(request.finished_at - request.started_at)
    said = (
        f"{'Latest run: ' if request.repeat else ''}{counted(request.rows or 0, 'row')} in {took}."
    )
    if request.undeclared_rows:
        said += f" Left out: {counted(request.undeclared_rows, 'row')} of no declared slice."
    st.markdown(said)
    made = packages.newest(caller, run_id=request.run, limit=_MAX_DOWNLOADS + 1)
    if not made and not request.wanted.load:
        st.caption("Its packages are no longer available.")
    with st.container(horizontal=True, gap="xsmall"):
        if len(made) > _MAX_DOWNLOADS:
            query = {"view": "Packages", "run": str(request.run)}
            navigation.page_link("extracts", "See its packages", ":material/folder_zip:", **query)
            return
        for each in reversed(made):
            st.link_button(
                f"Download {plain(labels.slice_name(each.slice, offered.slices))}",
                viewer.url(f"download/{each.id}"),
                icon=":material/download:",
                help=f"{counted(sum(each.rows.values()), 'row')}, {labels.size(each.size)}",
            )


def _actions(caller: Caller, request: Progress) -> None:
    id, row = request.id, st.container(horizontal=True, vertical_alignment="center")
    if caller.is_admin and request.status == State.AWAITING_APPROVAL:
        approved = row.button("Approve", type="primary", key=f"approve-{id}")
        declined = row.button("Decline", key=f"decline-{id}")
        note = row.text_input(
            "Note",
            max_chars=requests.MAX_TEXT,
            placeholder="Optional note",
            label_visibility="collapsed",
            key=f"note-{id}",
            persist_state="page",
        )
        if approved:
            requests.approve(caller, id, note)
            st.rerun()
        if declined:
            requests.decline(caller, id, note)
            st.rerun()
        return

    if not request.is_open and row.button(
        "Request again", type="tertiary", icon=":material/replay:", key=f"again-{id}"
    ):
        # The token goes by what is asked for, and not by the request's id, since the second
        # click of a double click may land on the new request's card.
        requests.again(caller, id, clicks.token(f"again-{hash(request.wanted)}"))
        st.session_state.pop("requests_place", None)
        st.rerun()
    if caller.is_admin and request.run:
        with row:
            navigation.run_link(request.run)
    if request.is_open:
        row.space("stretch")  # so that these never take the place of a button just clicked
        if _can_edit(caller, request) and row.button(
            "Edit", type="tertiary", icon=":material/edit:", key=f"edit-{id}"
        ):
            st.session_state[TO_EDIT] = request
            st.rerun()
        verb = "Stop repeating" if request.status == State.REPEATING else "Cancel"
        if row.button(verb, type="tertiary", icon=":material/close:", key=f"cancel-{id}"):
            requests.cancel(caller, id)
            st.rerun()


def _can_edit(caller: Caller, request: Progress) -> bool:
    """Whether the request has yet to start, and the form has a field for all that it asks."""
    wanted = request.wanted
    if wanted.fills or wanted != wanted.without_permissions():
        return False
    is_later = request.due_at is not None and request.due_at > caller.workspace.now()
    is_scheduled = request.status == Status.QUEUED and is_later
    return is_scheduled or request.status in (State.AWAITING_APPROVAL, State.REPEATING)


def _shown(instant: datetime) -> str:
    return dates.show(instant, viewer.zone())
