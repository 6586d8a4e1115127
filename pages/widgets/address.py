"""Choices that live in the page's address, so that links, bookmarks and Back all work.

Streamlit's own binding rewrites the address when a widget goes, and each rewrite costs the reader
one more press of Back. So it serves only for widgets that a page always shows.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import streamlit as st

T = TypeVar("T")

# The numbers of the last drawing of the whole page that began, and of the last that ended.
_BEGUN, _ENDED = "drawing_begun", "drawing_ended"


@contextmanager
def drawing_page() -> Iterator[None]:
    """Around a whole page, so that `bound` can tell which widgets have left it."""
    number = st.session_state[_BEGUN] = st.session_state.get(_BEGUN, 0) + 1
    yield
    st.session_state[_ENDED] = number


def given(name: str) -> str:
    return st.query_params.get(name, "")


def put(name: str, value: object) -> None:
    if value:
        st.query_params[name] = "true" if value is True else str(value)
    else:
        st.query_params.pop(name, None)


def bound(name: str, value: object) -> dict[str, Any]:
    """A widget's options: it shows `value`, read from the address, and a change goes back there."""
    drawn_in = st.session_state.get(_BEGUN, 0)

    def on_change() -> None:
        # A refresh that was on its way as the widget left the page reports it as changed. That
        # refresh has the earlier address, which a write would bring back.
        if drawn_in >= st.session_state.get(_ENDED, 0):
            put(name, st.session_state[name])

    st.session_state[name] = value
    return {"key": name, "on_change": on_change}


def choice(name: str, options: Iterable[T], default: T | None = None) -> dict[str, Any]:
    """As `bound`, for one of these options."""
    text = given(name)
    return bound(name, next((each for each in options if str(each) == text), default))
