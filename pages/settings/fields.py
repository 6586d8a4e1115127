"""What the forms of several sections have in common."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, TypeVar

import streamlit as st

from core.model.definitions import Place
from core.model.fields import Frozen
from core.services import definitions, removal
from core.services.access import Caller
from pages.widgets import forms, viewer
from pages.widgets.forms import Form

T = TypeVar("T")

_FRESH_SECONDS = 60


def site_choices(
    form: Form[Any], sites: Sequence[str], regions: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The chosen sites and regions."""
    known = definitions.plan_and_sites(viewer.caller()).sites
    every_region = sorted({site.region for site in known.values()}.union(regions))
    choose = form.field(st.multiselect)
    return (
        tuple(choose("Sites", list(dict.fromkeys([*known, *sites])), sites, placeholder="None")),
        tuple(choose("Regions", every_region, regions, placeholder="None")),
    )


def confirm_removal(
    place: Place, entry: Frozen, note: str = "", *, with_dependents: bool = False
) -> None:
    service = removal.remove if with_dependents else definitions.remove

    def remove(dry_run: bool, confirmed: Collection[str]) -> list[str]:
        return service(viewer.caller(), {place: entry}, dry_run, confirmed)

    forms.confirm_removal(place[1], remove, note)


def asked(service: Callable[Concatenate[Caller, ...], T], about: object) -> T:
    """The source's answer, kept for a minute so that each click does not ask it again."""
    caller, now = viewer.caller(), time.monotonic()
    key = (service.__name__, repr(about), definitions.current(caller))
    kept = st.session_state.get("source_answers", {})
    answers = {each: answer for each, answer in kept.items() if now - answer[0] < _FRESH_SECONDS}
    if key not in answers:
        with st.spinner("Asking the source"):
            answers[key] = (now, service(caller, about))
    st.session_state["source_answers"] = answers
    answer: T = answers[key][1]
    return answer
