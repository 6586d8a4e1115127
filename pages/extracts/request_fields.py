"""The fields of a request, for a new one and for one that is being edited."""

from datetime import datetime
from typing import NamedTuple

import streamlit as st

from core.errors import InputError
from core.model.requests import ExtractKind, ExtractRequest, Repeat
from core.model.sources import Format
from core.model.validation import validated
from core.services import extracts
from core.timing import dates
from core.timing.weeks import DAY_NAMES, EVERY_DAY
from core.timing.zones import instant_at, local
from pages.extracts import labels
from pages.widgets import forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_NOW, _LATER, _REPEATEDLY = "Now", "Later", "Repeatedly"
_DAILY, _WEEKLY, _MONTHLY = "Day", "Week", "First of the month"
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
    """When a request runs. With neither part, it runs now."""

    due_at: datetime | None = None
    repeat: Repeat | None = None


class TypedRequest(NamedTuple):
    """What the fields for the request's contents hold, before any of it is checked."""

    chosen: dict[str, object]  # by the key of ExtractRequest
    days: dict[str, str]  # a dated delta's first and last day, as text

    def request(self) -> ExtractRequest:
        today, parsed = viewer.caller().workspace.now().date(), {}
        for key, text in self.days.items():
            with forms.errors_about(key):
                parsed[key] = dates.parse_date(text, today)
        return validated(ExtractRequest, self.chosen | parsed)


class TypedTiming(NamedTuple):
    """What the fields for the request's times hold, before any of it is checked."""

    when: str
    zone: str
    time: str = ""
    date: str = ""
    weekdays: frozenset[int] = EVERY_DAY
    is_monthly: bool = False

    def timing(self) -> Timing:
        if self.when == _NOW:
            return Timing()
        with forms.errors_about("time"):
            at = dates.parse_wall_time(self.time)
        if self.when == _LATER:
            with forms.errors_about("date"):
                day = dates.parse_date(self.date, viewer.today())
            return Timing(due_at=instant_at(day, at, self.zone))
        if not self.weekdays:
            raise InputError("on: Choose at least one day.")
        repeat = {"at": at, "zone": self.zone, "days": self.weekdays, "monthly": self.is_monthly}
        return Timing(repeat=validated(Repeat, repeat))


def contents(
    form: Form[None], offered: extracts.Choices, old: ExtractRequest | None
) -> TypedRequest:
    """Draw the fields that say what to extract. They start from `old`, if there is one."""
    left, right = st.columns(2)
    datasets = form.field(left.multiselect)(
        "Datasets",
        offered.datasets,
        default=_first_datasets(offered, old),
        placeholder="Choose one, or several",
    )
    slices = form.field(right.multiselect)(
        "Slices",
        offered.slices,
        default=[id for id in old.slices if id in offered.slices] if old else None,
        format_func=lambda id: labels.slice_name(id, offered.slices),
        placeholder="Every slice" if viewer.caller().is_admin else "All of yours",
    )
    if form.key("Kind") not in st.session_state:
        first_kind = old.kind if old else _suggested_kind(datasets or offered.datasets[:1], slices)
        form.start_at("Kind", first_kind)
    kind = _kind(form)
    chosen: dict[str, object] = {"datasets": datasets, "slices": slices, "kind": kind}
    days = {}
    with st.container():  # so that the fields below keep their place as these come and go
        if kind is ExtractKind.LAST_DAYS:
            count = old.days if old and old.days else 1
            chosen["days"] = form.field(st.number_input)("Days", 1, 36_500, count, width=160)
        elif kind is ExtractKind.DATED:
            days = _first_and_last_day(form, old)
    can_load = bool(datasets) and set(datasets) <= set(offered.loadable)
    return TypedRequest(chosen | _format(form, can_load, old), days)


def times(form: Form[None], old: Timing) -> TypedTiming:
    """Draw the fields that say when to extract. A repeating request keeps its own zone."""
    zone = old.repeat.zone if old.repeat else viewer.zone()
    first_when, first_time, first_date = _NOW, "06:00", "tomorrow"
    if old.repeat:
        first_when, first_time = _REPEATEDLY, f"{old.repeat.at:%H:%M}"
    elif old.due_at:
        due = local(old.due_at, zone)
        first_when, first_time, first_date = _LATER, f"{due:%H:%M}", f"{due:%Y-%m-%d}"

    when = form.field(st.segmented_control)(
        "When", [_NOW, _LATER, _REPEATEDLY], default=first_when, required=True
    )
    if when == _NOW:
        return TypedTiming(when, zone)
    left, right = st.columns(2)
    label = f"Time ({plain(dates.zone_city(zone))})"
    time = form.field(right.text_input, "time")(label, first_time, key="time").strip()
    if when == _LATER:
        return TypedTiming(when, zone, time, form.field(left.text_input)("Date", first_date))

    periods = [_DAILY, _WEEKLY, _MONTHLY]
    first_period = _period_of(old.repeat)
    period = form.field(left.selectbox)("Every", periods, periods.index(first_period))
    if period != _WEEKLY:
        return TypedTiming(when, zone, time, is_monthly=period == _MONTHLY)
    weekdays = form.field(st.pills)(
        "On",
        range(7),
        default=sorted(old.repeat.days) if old.repeat and first_period == _WEEKLY else [0],
        selection_mode="multi",
        format_func=lambda day: DAY_NAMES[day][:3],
    )
    return TypedTiming(when, zone, time, weekdays=frozenset(weekdays))


def _first_datasets(offered: extracts.Choices, old: ExtractRequest | None) -> list[str]:
    """A new request starts with the dataset in the page's address, or with the only one."""
    if old:
        return [name for name in old.datasets if name in offered.datasets]
    linked = st.query_params.get("dataset", "")
    if linked in offered.datasets:
        return [linked]
    return offered.datasets if len(offered.datasets) == 1 else []


def _suggested_kind(datasets: list[str], slices: list[str]) -> ExtractKind:
    """Full, unless each of the slices has had a full extract already."""
    request = validated(ExtractRequest, {"datasets": datasets, "slices": slices})
    is_first = extracts.never_full(viewer.caller(), request)
    return ExtractKind.FULL if is_first else ExtractKind.LAST_DAYS


def _kind(form: Form[None]) -> ExtractKind:
    field = st.container(gap="xxsmall")
    kind = form.field(field.segmented_control)(
        "Kind", list(ExtractKind), format_func=labels.KINDS.__getitem__, required=True
    )
    kind = kind or ExtractKind.FULL
    field.caption(_KIND_HELP[kind])
    return kind


def _first_and_last_day(form: Form[None], old: ExtractRequest | None) -> dict[str, str]:
    left, right = st.columns(2)
    first = form.field(left.text_input, "first")(
        "First GMT day", str(old.first) if old and old.first else "", placeholder="9 March 2025"
    )
    last = form.field(right.text_input, "last")(
        "Last GMT day", str(old.last) if old and old.last else "", placeholder="yesterday"
    )
    return {"first": first.strip(), "last": last.strip()}


def _format(form: Form[None], can_load: bool, old: ExtractRequest | None) -> dict[str, object]:
    """Either a package's format, or a load into the warehouse."""
    field = st.container(gap="xxsmall")
    is_load = can_load and form.field(st.toggle)(
        "Merge into the warehouse, and make no packages", bool(old and old.load)
    )
    format = form.field(field.segmented_control)(
        "Format",
        list(Format),
        default=old.format if old else Format.PARQUET,
        format_func=labels.FORMATS.__getitem__,
        required=True,
        disabled=is_load,
    )
    field.caption(_FORMAT_HELP[format])
    return {"load": True} if is_load else {"format": format}


def _period_of(repeat: Repeat | None) -> str:
    if repeat and repeat.monthly:
        return _MONTHLY
    return _WEEKLY if repeat and repeat.days != EVERY_DAY else _DAILY
