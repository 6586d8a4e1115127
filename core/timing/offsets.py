"""The rules of `zones`, for whole arrays of epoch seconds."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from core.timing.zones import clock_changes, offset_at, year_start

Seconds = NDArray[np.int64]

_MEAN_YEAR = 31_556_952
_DAWN = -(2**62)


def offsets_at(zone: str, instants: Seconds) -> Seconds:
    """The zone's UTC offset at each instant."""
    starts, offsets = _stretches(zone, instants)
    return offsets[np.searchsorted(starts, instants, side="right") - 1]


def instants_at(zone: str, walls: Seconds) -> Seconds:
    """The instant of each wall time: the first if it repeats, the gap's end if it is skipped."""
    starts, offsets = _stretches(zone, walls)
    stretch = np.searchsorted(starts[1:] + offsets[:-1], walls, side="right")
    instants: Seconds = np.maximum(walls - offsets[stretch], starts[stretch])
    return instants


def _stretches(zone: str, around: Seconds) -> tuple[Seconds, Seconds]:
    """When each stretch of one offset starts, and that offset, for the years in `around`."""
    starts: list[int] = []
    offsets: list[int] = []
    for year in _years(around):
        opening = offset_at(zone, year_start(year))
        if not offsets or offsets[-1] != opening:
            starts.append(year_start(year) if starts else _DAWN)
            offsets.append(opening)
        for change in clock_changes(zone, year):
            starts.append(change.at)
            offsets.append(change.after)
    return np.array(starts, dtype=np.int64), np.array(offsets, dtype=np.int64)


def _years(seconds: Seconds) -> Iterable[int]:
    if not seconds.size:
        return [1970]
    margin = 3 * 86_400  # covers any offset, and a mean year's drift from the calendar
    first, last = (
        min(max(1970 + int(edge) // _MEAN_YEAR, 1), 9999)
        for edge in (seconds.min() - margin, seconds.max() + margin)
    )
    if last - first < 50:
        return range(first, last + 1)
    # One row dated 9999 must not cost eight thousand years of rules.
    present = np.unique(1970 + seconds // _MEAN_YEAR)
    return [int(y) for y in np.unique(np.clip(present[:, None] + [-1, 0, 1], 1, 9999))]
