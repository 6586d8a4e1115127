"""The draft: a plan that lives in the session, and in the address so that a reload keeps it."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import time
from itertools import count
from typing import Literal
from uuid import uuid4

import streamlit as st
from pydantic import TypeAdapter, ValidationError
from streamlit.delta_generator import DeltaGenerator

from core.errors import InputError
from core.geo.zone_names import zone_choices
from core.model.consistency import inconsistencies
from core.model.definitions import Definitions
from core.model.plan import Plan, Schedule
from core.model.validation import validated
from core.planning.optimiser.constraints import MAX_STARTS
from core.timing.durations import format_duration
from pages.widgets.text import errors_shown, show_error

_STATE, _PARAMETER = "planner-draft", "draft"
_WEEKS = ("daily", "auto", "Mon-Fri", "Sun-Thu", "Mon-Sat")
_WIDTHS = (6, 4, 7, 4, 1.3)


@dataclass
class _Start:
    """One start, as it was typed. Its id keys its widgets, so a new row starts empty."""

    name: str
    at: time
    zone: str
    days: str
    id: str = field(init=False, default_factory=lambda: uuid4().hex)


@dataclass
class _Form:
    budget: str
    deadline: time
    overlap: bool
    starts: list[_Start]
    began_from: str  # the digest of the plan that was in force
    is_edited: bool = True  # while False, the form follows the plan in force
    id: str = field(init=False, default_factory=lambda: uuid4().hex)


_AS_JSON = TypeAdapter(_Form)


def same_plan(one: Definitions, other: Definitions) -> bool:
    return (one.plan, one.schedules) == (other.plan, other.schedules)


def load(source: Definitions) -> None:
    st.session_state[_STATE] = _form_of(source, st.session_state[_STATE].began_from)


def discard() -> None:
    st.session_state.pop(_STATE, None)
    st.query_params.pop(_PARAMETER, None)


def is_overtaken(current: Definitions) -> bool:
    """Whether another plan was adopted after the draft was begun."""
    return bool(st.session_state[_STATE].began_from != _digest(current))


def edit(current: Definitions, *, errors: DeltaGenerator) -> Definitions | None:
    """Draw the editor. If a field cannot be read, say why in `errors` and return None."""
    form: _Form | None = st.session_state.get(_STATE) or _from_address()
    if form is None or (not form.is_edited and form.began_from != _digest(current)):
        form = _form_of(current, _digest(current))
    st.session_state[_STATE] = form
    for position, start in enumerate(form.starts):
        _edit_start(form, start, first=position == 0)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        form.budget = st.text_input(
            "Budget",
            form.budget,
            key=f"budget-{form.id}",
            help="The longest that a run may take, such as 5h or 4h30m.",
            width=100,
        )
        form.deadline = st.time_input(
            "Deadline",
            form.deadline,
            key=f"deadline-{form.id}",
            help="At each site that has none of its own.",
            width=110,
        )
        form.overlap = st.toggle(
            "Overlap",
            form.overlap,
            key=f"overlap-{form.id}",
            help="Let runs overlap. Only for teams with a separate job for each schedule.",
            width="stretch",
        )
        st.button(
            "Add a start",
            icon=":material/add:",
            on_click=_add,
            args=(form,),
            disabled=len(form.starts) >= MAX_STARTS,
        )
    draft = None
    with errors, errors_shown():
        draft = _read(form, current)
    form.is_edited = not (draft and same_plan(draft, current))
    if not form.is_edited:
        form.began_from = _digest(current)
    _to_address(form)
    return draft


def is_sound(draft: Definitions) -> bool:
    """Say what is wrong with the plan itself. What it means for jobs is judged on adoption."""
    if problems := inconsistencies(Definitions(plan=draft.plan, schedules=draft.schedules)):
        show_error(InputError(*(problem.removeprefix("plan.budget: ") for problem in problems)))
    return not problems


def _form_of(source: Definitions, began_from: str) -> _Form:
    starts = [
        _Start(name, each.at, each.zone, each.week) for name, each in source.schedules.items()
    ]
    plan = source.plan
    return _Form(format_duration(plan.budget), plan.deadline, plan.overlap, starts, began_from)


def _digest(source: Definitions) -> str:
    starts = sorted((name, str(each), each.week) for name, each in source.schedules.items())
    return hashlib.sha256(repr((source.plan.written(), starts)).encode()).hexdigest()[:8]


def _from_address() -> _Form | None:
    with suppress(ValidationError):  # an address that was cut short opens the plan in force
        form = _AS_JSON.validate_json(st.query_params.get(_PARAMETER, ""))
        return form if len(form.starts) <= MAX_STARTS else None
    return None


def _to_address(form: _Form) -> None:
    unsaved = {"id": True, "is_edited": True, "starts": {"__all__": {"id"}}}
    text = _AS_JSON.dump_json(form, exclude=unsaved).decode()  # type: ignore[arg-type]
    if not form.is_edited:
        st.query_params.pop(_PARAMETER, None)
    elif st.query_params.get(_PARAMETER) != text:
        st.query_params[_PARAMETER] = text


def _edit_start(form: _Form, start: _Start, *, first: bool) -> None:
    name, at, zone, days, remove = st.columns(_WIDTHS, gap="xsmall", vertical_alignment="bottom")
    labels: Literal["visible", "collapsed"] = "visible" if first else "collapsed"
    start.name = name.text_input(
        "Schedule", start.name, key=f"name-{start.id}", label_visibility=labels
    ).strip()
    start.at = at.time_input("Start", start.at, key=f"at-{start.id}", label_visibility=labels)
    zones = zone_choices(start.zone)
    start.zone = zone.selectbox(
        "Zone", zones, zones.index(start.zone), key=f"zone-{start.id}", label_visibility=labels
    )
    weeks = list(dict.fromkeys([*_WEEKS, start.days]))
    start.days = days.selectbox(
        "Days",
        weeks,
        weeks.index(start.days),
        key=f"days-{start.id}",
        accept_new_options=True,
        help="Weekdays in the schedule's zone, or auto: only when a working site needs it.",
        label_visibility=labels,
    )
    remove.button(
        "",
        icon=":material/delete:",
        key=f"remove-{start.id}",
        help="Remove this start",
        type="tertiary",
        on_click=_remove,
        args=(form, start.id),
    )


def _add(form: _Form) -> None:
    taken = {start.name.lower() for start in form.starts}
    name = next(f"start-{n}" for n in count(len(taken) + 1) if f"start-{n}" not in taken)
    zone = form.starts[-1].zone if form.starts else "UTC"
    form.starts.append(_Start(name, time(12), zone, "daily"))


def _remove(form: _Form, id: str) -> None:
    form.starts = [start for start in form.starts if start.id != id]


def _read(form: _Form, current: Definitions) -> Definitions:
    plan = {"budget": form.budget, "deadline": form.deadline, "overlap": form.overlap}
    schedules: dict[str, Schedule] = {}
    for start in form.starts:
        if not start.name or start.name in schedules:
            raise InputError("Give each start a name of its own.")
        given = {"at": start.at, "zone": start.zone, "days": start.days}
        schedules[start.name] = validated(Schedule, given, start.name)
    return replace(current, plan=validated(Plan, plan), schedules=schedules)
