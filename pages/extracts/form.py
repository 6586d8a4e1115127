"""Making or editing a request. The form shows which rows it would take before it is sent."""

from datetime import UTC, datetime
from typing import NamedTuple
from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.errors import InputError
from core.model.requests import ExtractKind, ExtractRequest, bounds_text
from core.services import extracts, requests
from core.services.request_progress import Progress, State
from core.text import listed
from core.timing import dates
from pages.extracts import labels, request_fields
from pages.extracts.request_fields import Timing
from pages.widgets import forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_MAX_BOUNDS = 4


class Draft(NamedTuple):
    """A request that has passed the form's checks, and is not sent yet."""

    request: ExtractRequest
    timing: Timing
    reason: str


def show(offered: extracts.Choices) -> None:
    form = forms.on_page("request", None)
    st.subheader("New request")
    draft, last_row = _fields(form, offered, None)
    with form.errors_shown():
        _submit_button(draft, last_row)


@forms.dialog("Edit a request", width="medium", live=True)
def edit(form: Form[None], offered: extracts.Choices, old: Progress) -> None:
    draft, last_row = _fields(form, offered, old)
    with last_row:
        is_saving = form.button("Save", type="primary")
    if is_saving and draft:
        with form.saving():
            saved = requests.change(
                viewer.caller(),
                old.id,
                draft.request,
                reason=draft.reason,
                due_at=draft.timing.due_at,
                repeat=draft.timing.repeat,
                confirmed=form.confirmed,
            )
            form.say_when_done(f"Saved as request {saved.id}.")


def _fields(
    form: Form[None], offered: extracts.Choices, old: Progress | None
) -> tuple[Draft | None, DeltaGenerator]:
    """Returns the draft, if the fields make a valid one, and the row for the form's button.

    Every field is drawn before any is checked, so that one mistake does not hide the rest.
    """
    contents = request_fields.contents(form, offered, old.wanted if old else None)
    with st.container():  # so that the fields below keep their place as these come and go
        times = request_fields.times(form, _timing_of(old))
    preview = st.container()
    last_row = st.container(horizontal=True, vertical_alignment="bottom")
    reason = form.field(last_row.text_input)(
        "Reason",
        old.reason if old else "",
        max_chars=requests.MAX_TEXT,
        placeholder="Optional" if viewer.caller().is_admin else "For the admin who decides",
    )
    form.error_place("reason", "Reason")  # under the row, since it would not fit inside

    draft = None
    with preview, form.errors_shown():
        if not contents.chosen["datasets"]:
            st.caption("Choose at least one dataset.")
        elif "" in contents.days.values():
            st.caption("Give both days to see the exact bounds.")
        else:
            request, timing = contents.request(), times.timing()
            if old and _keeps_series(old, request, timing):
                st.caption("It carries on from its last package, at the times above.")
            else:
                _preview(form, offered, request, timing)
            draft = Draft(request, timing, reason)
    return draft, last_row


def _timing_of(old: Progress | None) -> Timing:
    if old is None:
        return Timing()
    if old.repeat:
        return Timing(repeat=old.repeat)
    is_later = old.due_at and old.due_at > viewer.caller().workspace.now()
    return Timing(due_at=old.due_at if is_later else None)


def _keeps_series(old: Progress, request: ExtractRequest, timing: Timing) -> bool:
    """Whether the edit changes only when a repeating request runs, and not what it extracts."""
    has_packages = old.status == State.REPEATING and old.run is not None
    return has_packages and timing.repeat is not None and request == old.wanted


def _preview(
    form: Form[None], offered: extracts.Choices, request: ExtractRequest, timing: Timing
) -> None:
    """Say when the request would start and which rows it would take, or refuse it."""
    caller = viewer.caller()
    now = caller.workspace.now()
    start = timing.repeat.next_after(now) if timing.repeat else timing.due_at
    _check_dates(request, start, now)
    preview = extracts.preview(caller, request, start, repeats=bool(timing.repeat))
    with st.container(border=True, gap="xxsmall"):
        title = "The first run" if timing.repeat else "This extract"
        when = f" starts {plain(dates.show(start, viewer.zone()))} and" if start else ""
        st.caption(f"{title}{when} takes")
        _bounds(preview.bounds, len(request.slices or offered.slices))
        if any(each.end and each.end > (start or now) for each in preview.bounds):
            st.caption("The last day will not be over yet, so more of its rows may follow.")
        uncursored = [name for name in request.datasets if name in offered.uncursored]
        if uncursored and request.kind in (ExtractKind.DATED, ExtractKind.LAST_DAYS):
            names = plain(listed(uncursored))
            st.caption(f"A dataset with no cursor is taken whatever the dates: {names}.")
    if preview.never_full:
        names = listed([labels.slice_name(id, offered.slices) for id in preview.never_full])
        st.warning(f"No full extract yet for {plain(names)}, so older rows would be missing.")
        st.button(
            "Make it a full extract",
            key=form.key("make it full"),
            on_click=st.session_state.update,
            args=[{form.key("Kind"): ExtractKind.FULL}],
        )


def _check_dates(request: ExtractRequest, start: datetime | None, now: datetime) -> None:
    if start and start < now:
        due = dates.show(start, viewer.zone())
        raise InputError(f"date: {due} has passed. Choose a later time, or Now.")
    if request.first and request.first > (start or now).astimezone(UTC).date():
        day = labels.date_range(request.first, request.first)
        raise InputError(
            f"first: {day} GMT will not have begun. Choose earlier days, or run it later."
        )


def _bounds(bounds: list[extracts.Bounds], slice_count: int) -> None:
    """One line if all datasets and slices have the same bounds, and otherwise a line for each."""
    texts = [bounds_text(each.start, each.end) for each in bounds]
    if len(set(texts)) == 1:
        st.markdown(f"**{texts[0]}.**")
        return
    for each, text in zip(bounds[:_MAX_BOUNDS], texts, strict=False):
        whose = "" if len(each.slices) == slice_count else f", slice {listed(each.slices)}"
        st.markdown(f"{plain(each.dataset + whose)}: **{text}.**")
    if more := len(bounds[_MAX_BOUNDS:]):
        st.caption(f"And {more:,} more. Choose fewer datasets or slices to see them.")


def _submit_button(draft: Draft | None, row: DeltaGenerator) -> None:
    """A draft keeps one token until it changes, so a second click makes no second request."""
    caller, state = viewer.caller(), st.session_state
    if "form_token" not in state or state["form_draft"] != draft:
        state["form_draft"], state["form_token"] = draft, uuid4().hex
    token = state["form_token"]
    is_sent = state.get("form_sent") == token
    verb = "Extract" if caller.is_admin else "Ask for approval"
    if row.button(verb, type="primary", disabled=is_sent or not draft, key="submit") and draft:
        due_at, repeat = draft.timing
        requests.submit(
            caller, draft.request, reason=draft.reason, due_at=due_at, repeat=repeat, token=token
        )
        state["form_sent"] = token
        # Show the list's first page with no filter, since that is where the new request is.
        state["request_filter"] = None
        state.pop("requests_place", None)
        st.rerun()
    if is_sent:
        st.caption("Sent. Change anything above to make another request.")
