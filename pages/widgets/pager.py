"""Paging newest first by the last row's id, which costs the same on any page."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

SIZE = 50

T = TypeVar("T", bound=Any)


@dataclass
class _Place:
    wanted: object
    befores: list[int] = field(default_factory=list)  # one for each page turned
    next_before: int | None = None


def page(
    key: str, wanted: object, fetch: Callable[[int | None, int], list[T]], size: int = SIZE
) -> list[T]:
    """This page's rows, from `fetch(before, limit)`. A change of `wanted` goes to the newest."""
    place = st.session_state.get(f"{key}_place")
    if place is None or place.wanted != wanted:
        place = st.session_state[f"{key}_place"] = _Place(wanted)
    rows = fetch(place.befores[-1] if place.befores else None, size + 1)
    place.next_before = rows[size - 1].id if len(rows) > size else None
    return rows[:size]


def buttons(key: str) -> None:
    place: _Place = st.session_state[f"{key}_place"]
    if not place.befores and place.next_before is None:
        return

    def newer() -> None:
        del place.befores[-1:]

    def older() -> None:
        if place.next_before is not None:
            place.befores.append(place.next_before)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Newer",
            key=f"{key}_newer",
            icon=":material/chevron_left:",
            disabled=not place.befores,
            on_click=newer,
        )
        st.button(
            "Older",
            key=f"{key}_older",
            icon=":material/chevron_right:",
            icon_position="right",
            disabled=place.next_before is None,
            on_click=older,
        )
        st.caption(f"Page {len(place.befores) + 1:,}")
