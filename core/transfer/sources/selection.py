"""What to read. SQL narrows it down, and `selected` has the last word on every row."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import URL

from core.model.sources import ALL, Dataset
from core.timing.zones import clock_changes
from core.transfer.sources.values import INSTANT


@dataclass(frozen=True)
class Source:
    url: URL
    zone: str  # of its naive timestamps
    dataset: Dataset


@dataclass(frozen=True)
class Selection:
    """Rows of these slices whose cursor is in `[start, end)`. None means no limit.

    `undated` adds the rows with no cursor to a window; with no window they always come.
    A start with no end is a catch-up.
    """

    slices: Collection[str] | None = None
    start: datetime | None = None
    end: datetime | None = None
    undated: bool = False

    @property
    def has_window(self) -> bool:
        return self.start is not None or self.end is not None


def slice_ids(batch: pa.RecordBatch, dataset: Dataset) -> pa.Array:
    """Each row's slice as text: "" where it is empty, and `all` with no slice column."""
    if dataset.slice_column is None:
        return pa.repeat(pa.scalar(ALL, pa.string()), batch.num_rows)
    ids = batch.column(dataset.slice_column).cast(pa.string())
    return ids.fill_null("") if ids.null_count else ids


def selected(batch: pa.RecordBatch, dataset: Dataset, selection: Selection) -> pa.RecordBatch:
    """Exactly the chosen rows, whatever the source's collation and zone rules let through."""
    masks = []
    for compare, bound in ((pc.greater_equal, selection.start), (pc.less, selection.end)):
        if bound is not None:
            inside = compare(batch.column(dataset.cursor), pa.scalar(bound, INSTANT))
            masks.append(inside.fill_null(selection.undated))
    if selection.slices is not None:
        wanted = pa.array(list(selection.slices), pa.string())
        masks.append(pc.is_in(slice_ids(batch, dataset), wanted))
    if not masks:
        return batch
    mask = reduce(pc.and_, masks)
    return batch if mask.true_count == len(mask) else batch.filter(mask)


def with_repeated_hour(selection: Selection, zone: str) -> Selection:
    """A catch-up that starts in either pass of a repeated hour takes the whole of it.

    A naive cursor written in the second pass reads as the first, which is before the start.
    """
    if selection.start is None or selection.end is not None:
        return selection
    start, year = selection.start.timestamp(), selection.start.year
    for change in (each for near in (-1, 0, 1) for each in clock_changes(zone, year + near)):
        repeated = change.before - change.after
        if change.at - repeated <= start < change.at + repeated:
            return replace(selection, start=datetime.fromtimestamp(change.at - repeated, UTC))
    return selection
