"""Working out each slice's time window for an extract, from the destination's ledger.

Dated deltas and the last N days select their rows by these windows. A catch-up compares every row.
Its window is only for the ledger, and for runs that `reconcile` lets read by the cursor.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from core.model.definitions import Definitions
from core.model.requests import ExtractKind, ExtractRequest
from core.model.sources import ALL, Dataset
from core.sources import Selection
from core.store.ledger import EVERY, Delivered
from core.timing.windows import BEGINNING, Window, gmt_days, last_days

# The earliest start of a dated window. BEGINNING itself marks a full extract in the ledger.
_FIRST_DATED = BEGINNING + timedelta(microseconds=1)


@dataclass(frozen=True, kw_only=True)
class ExtractWindows(Selection):
    """The rows to ask the source for, and what the ledger records once they have landed."""

    read_at: datetime
    # True if the extract keeps the destination equal to the source, and so also brings rows that
    # are missing from before its start. False for a one-off extract of chosen dates.
    heals: bool = True

    @property
    def is_whole(self) -> bool:
        return self.slices is None and not (self.start or self.starts or self.end)

    def window(self, slice_id: str) -> Window:
        return Window(self.starts.get(slice_id, self.start) or BEGINNING, self.end or self.read_at)

    def is_full(self, slice_id: str) -> bool:
        return self.end is None and self.window(slice_id).start == BEGINNING

    def delivered(self, slice_id: str) -> Window:
        """Return the window to add to the ledger. If the extract heals, it covers all the past."""
        start = BEGINNING if self.heals else max(self.window(slice_id).start, _FIRST_DATED)
        return Window(start, min(self.end or self.read_at, self.read_at))

    def data_through(self, after: Delivered, slices: Collection[str]) -> datetime | None:
        """Return the data-through, given the ledger after this extract.

        For an extract of whole days, it stops at the first gap in the ledger.
        """
        if self.end is None:
            return self.read_at
        firsts = [after.windows(id)[:1] for id in slices]
        return min(each[0].end for each in firsts) if all(firsts) else None


@dataclass(frozen=True)
class WindowInputs:
    """What decides the windows of one dataset of a request, for one destination."""

    request: ExtractRequest
    dataset: Dataset
    delivered: Delivered
    now: datetime
    repeated: bool = False
    newest_cursor: datetime | None = None  # the newest that the destination has been given

    @property
    def kind(self) -> ExtractKind:
        """The kind of extract to run: the request's, unless it needs a missing cursor or key."""
        request, dataset = self.request, self.dataset
        is_merged = request.load or self.repeated or request.kind is ExtractKind.CATCH_UP
        if request.kind is ExtractKind.FULL or (dataset.cursor and (dataset.key or not is_merged)):
            return request.kind
        # A recipient can apply changes only by key. A table with none is replaced if it differs.
        can_catch_up = request.load or (is_merged and dataset.key)
        return ExtractKind.CATCH_UP if can_catch_up else ExtractKind.FULL

    @property
    def heals(self) -> bool:
        """Whether the destination is kept equal to the source, and not just given some dates."""
        return self.kind is not ExtractKind.DATED and (
            self.kind is not ExtractKind.LAST_DAYS or self.repeated
        )


def for_packages(
    inputs: WindowInputs, definitions: Definitions, carrying_on: Collection[str] = ()
) -> ExtractWindows:
    """Return the windows for packages. In a series, a slice not in `carrying_on` starts in full."""
    starts = {}
    for id in inputs.request.slices or definitions.delivered_slices:
        starts[id] = _start(inputs, id) if id in carrying_on or not inputs.heals else BEGINNING
    if not (inputs.dataset.slice_column and definitions.slices):  # every package gets the same rows
        return _windows(inputs, None, min(starts.values()), {})
    [(usual, _)] = Counter(starts.values()).most_common(1)
    return _windows(inputs, inputs.request.slices or None, usual, starts)


def for_table(inputs: WindowInputs, definitions: Definitions) -> ExtractWindows:
    """Return the windows for a table. A catch-up is full until the ledger has a full load."""
    dataset, slices = inputs.dataset, inputs.request.slices or None
    if not (dataset.slice_column and dataset.key) or (not definitions.slices and slices == (ALL,)):
        slices = None
    ids = slices or [EVERY]
    if inputs.heals and not all(map(inputs.delivered.complete_through, ids)):
        return ExtractWindows(slices=slices, read_at=inputs.now)
    return _windows(inputs, slices, min(_start(inputs, id) for id in ids), {})


def _windows(
    inputs: WindowInputs,
    slices: tuple[str, ...] | None,
    start: datetime,
    starts: Mapping[str, datetime],
) -> ExtractWindows:
    days = _days(inputs)
    return ExtractWindows(
        slices=slices,
        start=_bound(start),
        starts={id: _bound(each) for id, each in starts.items() if each != start},
        end=days.end if days else None,
        undated=inputs.heals,
        heals=inputs.heals,
        read_at=inputs.now,
    )


def _bound(start: datetime) -> datetime | None:
    return None if start == BEGINNING else start


def _days(inputs: WindowInputs) -> Window | None:
    request = inputs.request
    if inputs.kind is ExtractKind.DATED and request.first and request.last:
        return gmt_days(request.first, request.last)
    if inputs.kind is ExtractKind.LAST_DAYS and request.days:
        return last_days(request.days, request.as_of or inputs.now)
    return None


def _start(inputs: WindowInputs, slice_id: str) -> datetime:
    if inputs.kind is ExtractKind.CATCH_UP:
        through = inputs.delivered.complete_through(slice_id)
        if through is None:
            return BEGINNING
        # The source's clock may be behind ours.
        return _back(
            min(through, inputs.now, inputs.newest_cursor or through), inputs.dataset.lookback
        )
    if (days := _days(inputs)) is None:
        return BEGINNING
    windows = inputs.delivered.windows(slice_id)
    if inputs.kind is ExtractKind.LAST_DAYS and inputs.repeated and windows:
        # Back to the first day missed, and the usual day of overlap before it.
        return min(days.start, last_days(0, windows[0].end).start)
    return days.start


def _back(instant: datetime, lookback: timedelta) -> datetime:
    return instant - lookback if instant - _FIRST_DATED > lookback else _FIRST_DATED
