"""The colours of schedules and of shortfalls, the same on every map and chart."""

from collections.abc import Iterable
from itertools import cycle
from typing import NamedTuple

import numpy as np
import streamlit as st
from numpy.typing import ArrayLike

from core.planning.site_days import Positions
from pages.widgets import status


class Band(NamedTuple):
    most_hours: float
    label: str
    colour: str


# Darker as more is missing, so that the order survives colour blindness.
BANDS = (
    Band(0, "Nothing missing", "#7CCBB0"),
    Band(1, "Up to 1 h", "#F7D774"),
    Band(3, "Up to 3 h", status.SHORT.colour),
    Band(6, "Up to 6 h", status.BAD.colour),
    Band(float("inf"), "Over 6 h", "#96301A"),
)


def band(shortfall_seconds: ArrayLike) -> Positions:
    """The position in `BANDS` of each shortfall."""
    return np.asarray(np.searchsorted([b.most_hours * 3600 for b in BANDS], shortfall_seconds))


def palette() -> list[str]:
    return list(st.get_option("theme.chartCategoricalColors") or [status.BUSY.colour])


def schedule_colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, cycle(palette())))


def faded(colour: str, dark: bool) -> str:
    """The colour, most of the way to the page's background."""
    background = 30 if dark else 255
    parts = (round(part * 0.36 + background * 0.64) for part in bytes.fromhex(colour[1:]))
    return f"#{bytes(parts).hex()}"
