"""Paging through a list, with the same two buttons under every one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any, TypeVar

import streamlit as st

SIZE = 50

T = TypeVar("T", bound=Any)


@dataclass
class _Place:
    filters: object
    starts: list[int] = field(default_factory=list)  # where each page after the first began
    next_start: int | None = None
    pages: int | None = None  # how many there are, if that is known


def cut(key: str, filters: object, rows: Sequence[T], size: int) -> Sequence[T]:
    """Return the current page of an in-memory list. A change of `filters` goes to page one."""
    place = _place(key, filters)
    place.pages = max(ceil(len(rows) / size), 1)
    del place.starts[place.pages - 1 :]  # the list may have shrunk
    start = place.starts[-1] if place.starts else 0
    place.next_start = start + size if start + size < len(rows) else None
    return rows[start : start + size]


def page(
    key: str, filters: object, fetch: Callable[[int | None, int], list[T]], size: int = SIZE
) -> list[T]:
    """This page of a list that is too long to read whole, from `fetch(before, limit)`.

    The rows come newest first, and `before` is the id of the last row shown, so that every page
    costs the same.
    """
    place = _place(key, filters)
    rows = fetch(place.starts[-1] if place.starts else None, size + 1)
    place.next_start = rows[size - 1].id if len(rows) > size else None
    return rows[:size]


def buttons(key: str) -> None:
    place: _Place = st.session_state[f"{key}_place"]
    if not place.starts and place.next_start is None:
        return

    def back() -> None:
        del place.starts[-1:]

    def forward() -> None:
        if place.next_start is not None and place.next_start not in place.starts:
            place.starts.append(place.next_start)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Previous",
            key=f"{key}_previous",
            icon=":material/chevron_left:",
            disabled=not place.starts,
            on_click=back,
        )
        st.button(
            "Next",
            key=f"{key}_next",
            icon=":material/chevron_right:",
            icon_position="right",
            disabled=place.next_start is None,
            on_click=forward,
        )
        of_all = f" of {place.pages:,}" if place.pages else ""
        st.caption(f"Page {len(place.starts) + 1:,}{of_all}")


def _place(key: str, filters: object) -> _Place:
    place: _Place | None = st.session_state.get(f"{key}_place")
    if place is None or place.filters != filters:
        place = st.session_state[f"{key}_place"] = _Place(filters)
    return place
