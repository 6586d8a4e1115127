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
    if value:
        st.query_params[name] = "true" if value is True else str(value)
    else:
        st.query_params.pop(name, None)


def bound(name: str, value: object) -> dict[str, Any]:
    """A widget's options: it shows `value`, read from the address, and a change goes back there."""
    shown_by_address = st.session_state.setdefault(f"shown {name}", {})
    shown_by_address[given(name)] = value

    def on_change() -> None:
        # A refresh that the browser sent just before the address changed has the old address and
        # the old value. Streamlit takes that for a change, and writing it would undo the real one.
        if (given(name), st.session_state[name]) not in shown_by_address.items():
            put(name, st.session_state[name])

    st.session_state[name] = value
    return {"key": name, "on_change": on_change}


def choice(name: str, options: Iterable[T], default: T | None = None) -> dict[str, Any]:
    """As `bound`, for one of these options."""
    text = given(name)
    return bound(name, next((each for each in options if str(each) == text), default))
