"""Turning a selection into a WHERE clause that an index can serve.

A condition may match too many rows, but never too few: `selection.selected` filters exactly
afterwards. The empty string is the condition that matches every row.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

import pyarrow as pa

from core.sources.reader import Reader, is_whole, one_of
from core.sources.selection import Selection, either_case
from core.sources.times import LAST_EPOCH
from core.sources.values import DECIMALS, INSTANT, Column
from core.timing.windows import BEGINNING


def where(reader: Reader, selection: Selection) -> str:
    dataset, conditions = reader.source.dataset, [_windows(reader, selection)]
    if selection.slices is not None:
        conditions.append(_in_slices(reader, selection.slices))
    if selection.keys is not None:
        conditions.append(_in_keys(reader, reader.column(dataset.lookup_column), selection.keys))
    if selection.buckets and reader.versions:
        conditions.append(reader.versions.in_buckets(selection.buckets))
    if selection.versions is not None and reader.versions:
        conditions.append(reader.versions.among(selection.versions))
    return _all(conditions)


def _windows(reader: Reader, selection: Selection) -> str:
    """Return the condition for the slices' time windows.

    Slices are grouped by how far they lag, so that one lagging slice does not widen the window of
    all the others.
    """
    starts: dict[str | None, datetime] = {None: selection.start or BEGINNING}
    starts |= {id: start or BEGINNING for id, start in selection.starts.items()}
    if selection.slices:
        starts = {id: starts.get(id, starts[None]) for id in selection.slices}
    newest, by_lag = max(starts.values()), defaultdict(list)
    for id, start in starts.items():
        by_lag[((newest - start) // timedelta(hours=1)).bit_length() // 2].append(id)

    choices = []
    for lag, ids in by_lag.items():
        window = _window(reader, min(starts[id] for id in ids), selection)
        if lag == 0:
            choices.append(window)
            continue
        slices = [_not_in_slices(reader, selection.starts)] if None in ids else []
        if listed := [id for id in ids if id is not None]:
            slices.append(_in_slices(reader, listed))
        choices.append(_all([_any(slices), window]))
    return _any(choices)


def _window(reader: Reader, start: datetime, selection: Selection) -> str:
    """Return the condition for one window. A cursor column applies where earlier ones are null."""
    choices: list[str] = []
    empty: list[str] = []
    for name in reader.source.dataset.cursors:
        cursor = reader.column(name)
        within = _in_window(reader, cursor, start, selection.end) if cursor.type == INSTANT else ""
        choices.append(within and _all([*empty, within]))
        empty.append(reader.is_empty(cursor))
    if selection.undated or start == BEGINNING:
        choices.append(_all(empty))
    return _any(choices)


def _in_window(reader: Reader, cursor: Column, start: datetime, end: datetime | None) -> str:
    stored = cursor.stored or cursor
    if stored.type in (INSTANT, pa.date32()):
        if cursor.is_date and stored.type == INSTANT and not stored.naive:
            return reader.in_window(stored, start, end)
        return reader.in_window(cursor, start, end)
    if not (cursor.is_epoch and is_whole(stored) and start.year > 1978):
        return ""
    # An epoch may be in seconds, milli-, micro- or nanoseconds, so match a range for each.
    first, last = int(start.timestamp()), int(end.timestamp()) + 1 if end else LAST_EPOCH
    name = reader.reference(cursor.name)
    return _any([f"{name} BETWEEN {first * 1000**n} AND {last * 1000**n}" for n in range(4)])


def _in_keys(reader: Reader, column: Column, keys: pa.Array) -> str:
    if len(keys) > reader.max_keys or not _is_comparable(column):
        return ""
    values = keys.drop_null().unique().to_pylist()
    if not values:
        listed = "1 = 0"
    elif keys.type == pa.string():
        listed = reader.holds_one_of(column, values)
    else:
        listed = reader.holds_values(column, values)
    if keys.null_count:
        return _any([listed, f"{reader.reference(column.name)} IS NULL"])
    return listed


def _in_slices(reader: Reader, ids: Collection[str]) -> str:
    column = reader.column(reader.source.dataset.slice_column)
    if not _is_comparable(column):
        return ""
    empty = [f"{reader.reference(column.name)} IS NULL"] if "" in ids else []
    return _any([reader.holds_one_of(column, either_case(ids)), *empty])


def _not_in_slices(reader: Reader, ids: Collection[str]) -> str:
    """Exclude slices by exact comparison, since a case-insensitive collation would lose rows."""
    column = reader.column(reader.source.dataset.slice_column)
    if not _is_comparable(column):
        return ""
    if is_whole(column):
        listed = reader.holds_one_of(column, ids)
    elif column.type == pa.string() and (exact := reader.exactly(column.sql)):
        listed = one_of(exact, [reader.literal(each) for each in either_case(ids)])
    else:
        return ""
    empty = [] if "" in ids else [f"{reader.reference(column.name)} IS NULL"]
    return _any([f"NOT ({listed})", *empty])


def _is_comparable(column: Column) -> bool:
    """Whether the column's converted values can be used in a condition at the source."""
    if column.stored is None:
        return True
    if column.is_date:
        return bool(column.stored.type == pa.date32())
    is_number = pa.types.is_decimal(column.type) or pa.types.is_integer(column.type)
    return is_number and column.native.lower() in DECIMALS


def _all(conditions: Iterable[str]) -> str:
    return _joined(" AND ", [each for each in conditions if each])


def _any(conditions: Sequence[str]) -> str:
    return _joined(" OR ", conditions) if all(conditions) else ""


def _joined(word: str, conditions: Sequence[str]) -> str:
    return conditions[0] if len(conditions) == 1 else word.join(f"({each})" for each in conditions)
