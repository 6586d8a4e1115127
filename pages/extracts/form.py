"""Asking for an extract, with its exact bounds in view."""

from datetime import UTC, datetime
from typing import NamedTuple
from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.errors import InputError
from core.model.requests import ExtractKind, ExtractRequest, Repeat, bounds_text
from core.model.sources import Format
from core.model.validation import validated
from core.services import extracts, requests
from core.services.access import Caller
from core.text import listed
from core.timing import dates
from core.timing.weeks import DAY_NAMES
from core.timing.zones import instant_at
from pages.extracts import labels
from pages.widgets import forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import errors_shown, plain

_MAX_BOUNDS = 4
_KIND_HELP = {
    ExtractKind.FULL: "Every row. A slice's first extract should be full.",
    ExtractKind.DATED: "Rows changed on whole GMT days, whatever the slice's zone.",
    ExtractKind.LAST_DAYS: "The latest complete GMT days, and one more of overlap.",
    ExtractKind.CATCH_UP: "Everything since the last extract, right up to now.",
}
_FORMAT_HELP = {
    Format.PARQUET: "Exact types, compact, and the quickest to make.",
    Format.CSV: "Exact text for programs. To open it in a spreadsheet, choose Excel.",
    Format.SQLITE: "One database file, with a table for each dataset.",
    Format.XLSX: "A sheet for each dataset, of up to 1,048,575 rows.",
    Format.MDB: "One .mdb file of up to 500 MB. It is the slowest to make.",
}


class Timing(NamedTuple):
    due_at: datetime | None = None
    repeat: Repeat | None = None


class Draft(NamedTuple):
    request: ExtractRequest
    timing: Timing
    reason: str


def show(offered: extracts.Choices) -> None:
    caller = viewer.caller()
    form = forms.on_page("request", None)
    st.subheader("New request")
    linked = st.query_params.get("dataset")
    only = offered.datasets[0] if len(offered.datasets) == 1 else None
    left, right = st.columns(2)
    datasets = form.field(left.multiselect)(
        "Datasets",
        offered.datasets,
        default=linked if linked in offered.datasets else only,
        placeholder="Choose one, or several",
    )
    slices = form.field(right.multiselect)(
        "Slices",
        offered.slices,
        format_func=lambda id: labels.slice_name(id, offered.slices),
        placeholder="Every slice" if caller.is_admin else "All of yours",
    )

    # Every field is drawn before any is judged, so that one mistake does not hide the rest.
    given: dict[str, object] = {"datasets": datasets, "slices": slices}
    kind = _kind(form, caller, given | {"datasets": datasets or offered.datasets[:1]})
    with st.container():  # or the fields below are drawn afresh as these come and go
        typed = _window_fields(form, kind)
    given |= _format(form, bool(datasets) and set(datasets) <= set(offered.loadable))
    with st.container():
        when = _timing_fields(form)
    bounds = st.container()
    last_row = st.container(horizontal=True, vertical_alignment="bottom")
    reason = form.field(last_row.text_input)(
        "Reason",
        max_chars=requests.MAX_TEXT,
        placeholder="Optional" if caller.is_admin else "For the admin who decides",
    )
    ready = None
    with bounds, errors_shown():
        if not datasets:
            st.caption("Choose at least one dataset.")
        elif "" in typed.values():
            st.caption("Give both days to see the exact bounds.")
        else:
            request = validated(ExtractRequest, given | {"kind": kind} | _window(caller, typed))
            timing = _timing(when)
            _bounds(form, caller, offered, request, timing)
            ready = Draft(request, timing, reason)
    with errors_shown():
        _submit(caller, ready, last_row)


def _kind(form: Form[None], caller: Caller, given: dict[str, object]) -> ExtractKind:
    if form.key("Kind") not in st.session_state:
        is_first = extracts.never_full(caller, validated(ExtractRequest, given))
        form.start_at("Kind", ExtractKind.FULL if is_first else ExtractKind.LAST_DAYS)
    field = st.container(gap="xxsmall")
    kind = form.field(field.segmented_control)(
        "Kind", list(ExtractKind), format_func=labels.KINDS.__getitem__, required=True
    )
    kind = kind or ExtractKind.FULL
    field.caption(_KIND_HELP[kind])
    return kind


def _window_fields(form: Form[None], kind: ExtractKind) -> dict[str, str]:
    if kind is ExtractKind.LAST_DAYS:
        return {"days": str(form.field(st.number_input)("Days", 1, 36_500, width=160))}
    if kind is not ExtractKind.DATED:
        return {}
    left, right = st.columns(2)
    return {
        "first": form.field(left.text_input)("First GMT day", placeholder="9 March 2025").strip(),
        "last": form.field(right.text_input)("Last GMT day", placeholder="yesterday").strip(),
    }


def _window(caller: Caller, typed: dict[str, str]) -> dict[str, object]:
    today = caller.workspace.now().date()
    return {k: text if k == "days" else dates.parse_date(text, today) for k, text in typed.items()}


def _format(form: Form[None], can_load: bool) -> dict[str, object]:
    field = st.container(gap="xxsmall")
    load = can_load and form.field(st.toggle)("Merge into the warehouse, and make no packages")
    format = form.field(field.segmented_control)(
        "Format",
        list(Format),
        default=Format.PARQUET,
        format_func=labels.FORMATS.__getitem__,
        required=True,
        disabled=load,
    )
    field.caption(_FORMAT_HELP[format])
    return {"load": True} if load else {"format": format}


def _timing_fields(form: Form[None]) -> dict[str, object]:
    when = form.field(st.segmented_control)(
        "When", ["Now", "Later", "Repeatedly"], default="Now", required=True
    )
    if when == "Now":
        return {}
    left, right = st.columns(2)
    label = f"Time ({plain(dates.zone_city(viewer.zone()))})"
    typed: dict[str, object] = {
        "time": form.field(right.text_input)(label, "06:00", key="time").strip()
    }
    if when == "Later":
        return typed | {"date": form.field(left.text_input)("Date", "tomorrow")}
    every = form.field(left.selectbox)("Every", ["Day", "Week", "First of the month"])
    if every != "Week":
        return typed | {"monthly": every != "Day"}
    days = form.field(st.pills)(
        "On", range(7), default=0, selection_mode="multi", format_func=lambda d: DAY_NAMES[d][:3]
    )
    return typed | {"days": frozenset(days)}


def _timing(typed: dict[str, object]) -> Timing:
    if not typed:
        return Timing()
    rest, zone = dict(typed), viewer.zone()
    at = dates.parse_wall_time(str(rest.pop("time")))
    if "date" in rest:
        return Timing(instant_at(dates.parse_date(str(rest["date"]), viewer.today()), at, zone))
    return Timing(repeat=validated(Repeat, rest | {"at": at, "zone": zone}))


def _bounds(
    form: Form[None],
    caller: Caller,
    offered: extracts.Choices,
    request: ExtractRequest,
    timing: Timing,
) -> None:
    start = timing.repeat.next_after(caller.workspace.now()) if timing.repeat else timing.due_at
    if timing.due_at and timing.due_at < caller.workspace.now():
        due = dates.show(timing.due_at, viewer.zone())
        raise InputError(f"{due} has passed. Choose a later time, or Now.")
    begins = start or caller.workspace.now()
    if request.first and request.first > begins.astimezone(UTC).date():
        day = labels.dates(request.first, request.first)
        raise InputError(f"{day} GMT will not have begun. Choose earlier days, or run it later.")
    preview = extracts.preview(caller, request, start, repeats=bool(timing.repeat))
    lines = {bounds_text(each.start, each.end): each for each in preview.bounds}
    with st.container(border=True, gap="xxsmall"):
        title = "The first run" if timing.repeat else "This extract"
        when = f" starts {plain(dates.show(start, viewer.zone()))} and" if start else ""
        st.caption(f"{title}{when} takes")
        if len(lines) == 1:
            st.markdown(f"**{next(iter(lines))}.**")
        else:
            _bounds_of_each(preview.bounds, len(request.slices or offered.slices))
        if any(each.end and each.end > begins for each in preview.bounds):
            st.caption("The last day will not be over yet, so more of its rows may follow.")
        whole = [name for name in request.datasets if name in offered.uncursored]
        if whole and request.kind in (ExtractKind.DATED, ExtractKind.LAST_DAYS):
            st.caption(
                f"A dataset with no cursor is taken whatever the dates: {plain(listed(whole))}."
            )
    if preview.never_full:
        names = listed([labels.slice_name(id, offered.slices) for id in preview.never_full])
        st.warning(f"No full extract yet for {plain(names)}, so older rows would be missing.")
        full = {form.key("Kind"): ExtractKind.FULL}
        st.button("Make it a full extract", on_click=st.session_state.update, args=[full])


def _bounds_of_each(bounds: list[extracts.Bounds], slices: int) -> None:
    for each in bounds[:_MAX_BOUNDS]:
        whose = "" if len(each.slices) == slices else f", slice {listed(each.slices)}"
        st.markdown(f"{plain(each.dataset + whose)}: **{bounds_text(each.start, each.end)}.**")
    if more := len(bounds[_MAX_BOUNDS:]):
        st.caption(f"And {more:,} more. Choose fewer datasets or slices to see them.")


def _submit(caller: Caller, draft: Draft | None, row: DeltaGenerator) -> None:
    """A form that has not changed keeps its token, so a second click makes no second request."""
    state = st.session_state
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
        state["form_sent"], state["request_filter"] = token, None
        state.pop("requests_place", None)
        st.rerun()
    if is_sent:
        st.caption("Sent. Change anything above to make another request.")
