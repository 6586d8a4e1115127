"""Fields and helpers that several sections of Settings share."""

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

_CACHE_SECONDS = 60


def site_choices(
    form: Form[Any], sites: Sequence[str], regions: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Draw the Sites and Regions fields, starting from these. Returns what is chosen in each."""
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
    """Open the dialog that removes a definition.

    `with_dependents` also removes what needs it, such as a dataset's load step. Without that,
    the removal is refused while another definition names this one.
    """
    service = removal.remove if with_dependents else definitions.remove

    def remove(dry_run: bool, confirmed: Collection[str]) -> list[str]:
        return service(viewer.caller(), {place: entry}, dry_run, confirmed)

    forms.confirm_removal(place[1], remove, note)


def ask_source(service: Callable[Concatenate[Caller, ...], T], about: object) -> T:
    """Call a service that queries a source database, and cache its answer for a minute.

    Streamlit runs the page again at every click, and each run would otherwise repeat the query.
    """
    caller, now = viewer.caller(), time.monotonic()
    key = (service.__name__, repr(about), definitions.current(caller))
    answers = {
        old_key: (asked_at, old_answer)
        for old_key, (asked_at, old_answer) in st.session_state.get("source_answers", {}).items()
        if now - asked_at < _CACHE_SECONDS
    }
    if key not in answers:
        with st.spinner("Asking the source"):
            answers[key] = (now, service(caller, about))
    st.session_state["source_answers"] = answers
    answer: T = answers[key][1]
    return answer
