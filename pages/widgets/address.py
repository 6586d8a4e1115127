"""Choices that live in the page's address, so that links, bookmarks and Back all work.

Streamlit's own binding rewrites the address when a widget goes, and each rewrite costs the reader
one more press of Back. So it serves only for widgets that a page always shows.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

import streamlit as st

T = TypeVar("T")


def given(name: str) -> str:
    return st.query_params.get(name, "")


def put(name: str, value: object) -> None:
    """Every write sends the browser the whole address, so a value that is there is not written.

    A refresh that was already on its way has an older address, and would otherwise bring it back.
    """
    text = "true" if value is True else str(value)
    if not value:
        st.query_params.pop(name, None)
    elif text != given(name):
        st.query_params[name] = text


def bound(name: str, value: object) -> dict[str, Any]:
    """A widget's options: it shows `value`, read from the address, and a change goes back there."""
    st.session_state[name] = value
    return {"key": name, "on_change": lambda: put(name, st.session_state[name])}


def choice(name: str, options: Iterable[T], default: T | None = None) -> dict[str, Any]:
    """As `bound`, for one of these options."""
    text = given(name)
    return bound(name, next((each for each in options if str(each) == text), default))
