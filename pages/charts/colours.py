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
    Band(0, "Nothing missing", "#5CC1A0"),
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


def faded(colour: str, dark: bool, strength: float = 0.4) -> str:
    """The colour, mixed with the page's background."""
    background = (21, 30, 42) if dark else (255, 255, 255)
    pairs = zip(bytes.fromhex(colour[1:]), background, strict=True)
    parts = (round(own * strength + behind * (1 - strength)) for own, behind in pairs)
    return f"#{bytes(parts).hex()}"
