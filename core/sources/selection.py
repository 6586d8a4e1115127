"""Which rows to read. SQL narrows them down, and `selected` then filters them exactly."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import URL

from core.errors import BynineError
from core.model.sources import ALL, Dataset
from core.sources.values import INSTANT
from core.sources.versions import BucketChoice
from core.timing.zones import clock_changes

GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)


def no_hash_key() -> bytes:
    raise BynineError("A column can be hashed only with a workspace's key.")


@dataclass(frozen=True)
class Source:
    url: URL
    zone: str | None  # the zone of its naive timestamps, if declared
    dataset: Dataset
    datasets: Mapping[str, Dataset] = field(default_factory=dict)  # with its ancestors among them
    hash_key: Callable[[], bytes] = no_hash_key
    filtered: bool = False  # rows that the server hides, and values that it masks, are accepted


@dataclass(frozen=True)
class Selection:
    """The rows of these slices whose cursor is in `[start, end)`. None means no limit.

    `undated` adds the rows whose cursor is null, which are always read if there is no window. A
    start with no end is a catch-up. `start` has no effect on a cursor that is a counter. `limit`
    says that so many rows are enough, though some readers give them all anyway.

    The last three fields apply only to a dataset whose server has row versions.
    """

    slices: Collection[str] | None = None
    start: datetime | None = None
    end: datetime | None = None
    undated: bool = False
    # by slice; overrides `start`
    starts: Mapping[str, datetime | None] = field(default_factory=dict)
    keys: pa.Array | Collection[object] | None = None  # values of `Dataset.lookup_column`
    columns: Collection[str] | None = None  # must include the columns that the filters use
    limit: int | None = None
    with_versions: bool = False  # adds the VERSION column
    buckets: BucketChoice | None = None
    versions: pa.Array | None = None


def either_case(ids: Collection[str]) -> dict[str, str]:
    """Map each spelling of an id to the id. SQL Server prints GUIDs in capitals; others do not."""
    guids = [id for id in ids if GUID.fullmatch(id)]
    return {case(id): id for id in guids for case in (str.lower, str.upper)} | {
        id: id for id in ids
    }


def slice_ids(batch: pa.RecordBatch, dataset: Dataset, known: Collection[str] = ()) -> pa.Array:
    """Each row's slice as text: "" where it is empty, and `all` with no slice column.

    A GUID that is among the `known` ids is written as it is there.
    """
    if dataset.slice_column is None:
        return pa.repeat(pa.scalar(ALL, pa.string()), batch.num_rows)
    ids = batch.column(dataset.slice_column).cast(pa.string())
    if others := {other: id for other, id in either_case(known).items() if other != id}:
        ids = pc.coalesce(_texts(others.values()).take(pc.index_in(ids, _texts(others))), ids)
    return ids.fill_null("") if ids.null_count else ids


def has_time_cursor(schema: pa.Schema, dataset: Dataset) -> bool:
    """Whether the dataset has a cursor that is a time, and not a counter such as an id."""
    return bool(dataset.cursors) and schema.field(dataset.cursors[0]).type == INSTANT


def cursor_times(batch: pa.RecordBatch, dataset: Dataset) -> pa.Array:
    """Return each row's first non-null cursor value. All are null if the cursor is a counter."""
    if not has_time_cursor(batch.schema, dataset):
        return pa.nulls(len(batch), INSTANT)
    return reduce(pc.coalesce, map(batch.column, dataset.cursors))


def selected(batch: pa.RecordBatch, dataset: Dataset, selection: Selection) -> pa.RecordBatch:
    """Filter to exactly the selected rows, since the SQL may have matched too many."""
    if not (masks := list(_masks(batch, dataset, selection))):
        return batch
    mask = reduce(pc.and_, masks)
    return batch if mask.true_count == len(mask) else batch.filter(mask)


def _masks(batch: pa.RecordBatch, dataset: Dataset, selection: Selection) -> Iterator[pa.Array]:
    if selection.starts or selection.start:
        start = pa.scalar(selection.start, INSTANT)
        if selection.starts:
            listed = pc.index_in(
                slice_ids(batch, dataset, selection.starts), _texts(selection.starts)
            )
            each = pa.array([*selection.starts.values(), selection.start], INSTANT)
            start = each.take(listed.fill_null(len(selection.starts)))
        is_after = pc.greater_equal(cursor_times(batch, dataset), start)
        yield pc.or_(is_after.fill_null(selection.undated), pc.is_null(start))
    if selection.end:
        is_before = pc.less(cursor_times(batch, dataset), pa.scalar(selection.end, INSTANT))
        yield is_before.fill_null(selection.undated)
    if selection.slices is not None:
        yield pc.is_in(slice_ids(batch, dataset), _texts(either_case(selection.slices)))
    if selection.keys is not None:
        keys: pa.Array = selection.keys
        yield pc.is_in(batch.column(dataset.lookup_column).cast(keys.type), keys)


def _texts(values: Iterable[object]) -> pa.Array:
    return pa.array([str(each) for each in values], pa.string())


def with_repeated_hour(selection: Selection, zone: str) -> Selection:
    """Move a catch-up's start back, if it is in the hour that repeats when clocks go back.

    A naive cursor written in the second pass reads as the first, which may be before the start.
    """
    if selection.end is not None:
        return selection
    starts = {id: _before_repeat(start, zone) for id, start in selection.starts.items()}
    return replace(selection, start=_before_repeat(selection.start, zone), starts=starts)


def _before_repeat(start: datetime | None, zone: str) -> datetime | None:
    if start is None:
        return None
    for near in (-1, 0, 1):
        for change in clock_changes(zone, start.year + near):
            repeated = change.before - change.after
            if change.at - repeated <= start.timestamp() < change.at + repeated:
                return datetime.fromtimestamp(change.at - repeated, UTC)
    return start
