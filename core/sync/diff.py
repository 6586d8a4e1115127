"""The one comparison of rows: a source's key, slice and hash against a destination's.

It runs in a private DuckDB, so one query serves every kind of source and destination.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core import sources
from core.model.sources import ALL
from core.sources import Selection
from core.sources.versions import VERSION
from core.sync import guards
from core.sync.context import SyncContext
from core.sync.row_versions import CURSOR, HASH, KEPT, UNKNOWN
from core.warehouse.column_types import common_type
from core.warehouse.spool import Spool
from core.warehouse.sql import literal, one_of, slice_id

POSITION = "_bynine_position"  # of a source row, among those that were read

_BATCH_ROWS = 100_000
# The columns that queries take, beside the key and slice, and what they call them.
_VERSIONS = {
    CURSOR: pa.field("cursor", sources.INSTANT),
    HASH: pa.field("hash", pa.int64()),
    VERSION: pa.field("version", pa.int64()),
}
_POSITIONS = {POSITION: pa.field("position", pa.int64())}


class Rows(StrEnum):
    WRITTEN = "_bynine_written"  # new or changed
    MOVED = "_bynine_moved"  # under the slice that they have left
    REMOVED = "_bynine_removed"  # the source no longer has them
    # These two are the parts of WRITTEN that the run's sentence counts.
    CHANGED = "_bynine_changed"  # all but the rows that have moved in
    LATE = "_bynine_late"  # changed, with a new cursor from before the last catch-up


@dataclass(frozen=True)
class Difference:
    """Rows that a destination lacks, has with other values, and has though the source does not."""

    slice: str
    day: date | None
    missing: int
    changed: int
    extra: int


@dataclass(frozen=True)
class Scope:
    """Which differences are mended now. The others wait for a later run."""

    windows: Selection
    is_partial: bool = False  # only the window's rows were read, so none is known to be deleted
    keeps_deleted: bool = False  # rows that the source has deleted stay, and are no difference
    counted_slices: Collection[str] | None = None  # a row from any other arrives as a new one


class Diff:
    """Both spools hold row versions, and the source's may have a POSITION column."""

    def __init__(self, context: SyncContext, source: Spool, held: Spool, scope: Scope) -> None:
        self._context, self._dataset, self._scope = context, context.dataset, scope
        self._names = self._dataset.identity_columns
        self.key_schema = pa.schema(map(held.schema.field, self._names))
        self._types = pa.schema(
            (name, _holding_both(source.schema.field(name).type, held.schema.field(name).type))
            for name in self._names
        )
        self._aliases = [f"key{n}" for n in range(len(self._names))]
        self._counts = dict.fromkeys(Rows, 0)
        has_rows = source.rows or held.rows
        self._pairs = self._compare(source, held) if has_rows else context.spool(pa.schema([]))

    def count(self, which: Rows) -> int:
        return self._counts[which]

    @property
    def is_empty(self) -> bool:
        return not any(self._counts.values())

    def keys(self, *which: Rows) -> Iterator[pa.RecordBatch]:
        """The key and slice of these rows, in a type that holds both sides'."""
        return (batch.select(self._names) for batch in self._rows(*which))

    def held_keys(self, *which: Rows) -> Iterator[pa.RecordBatch]:
        """The same in the destination's types, for rows that it holds."""
        return (batch.cast(self.key_schema) for batch in self.keys(*which))

    def written(self, rows: Iterable[pa.RecordBatch], count: int) -> Iterator[pa.RecordBatch]:
        """Those of the `count` rows that were read which have to be written."""
        if not self.count(Rows.WRITTEN):
            return
        is_written, first = np.zeros(count, bool), 0
        for batch in self._rows(Rows.WRITTEN):
            is_written[batch["position"].to_numpy()] = True
        for batch in rows:
            mask = is_written[first : (first := first + len(batch))]
            if mask.any():
                yield batch.filter(mask)

    def afterwards(self) -> Iterator[pa.RecordBatch]:
        """The versions of the compared rows that the destination will hold."""
        for batch in self._pairs:
            yield batch.filter(batch["stays"]).select([*self._names, *_VERSIONS])

    def oldest_cursor(self, *which: Rows) -> datetime | None:
        """Of these rows, as either side has them."""
        found = (pc.min(batch["oldest"]).as_py() for batch in self._rows(*which))
        return min(filter(None, found), default=None)

    def among(self, rows: pa.RecordBatch, *which: Rows) -> np.ndarray:
        """Whether each of these source rows has the key and slice of one of those."""
        self._register("asked", [_numbered(rows, 0)], _POSITIONS)
        self._register("known", self.keys(*which), {})
        same = " AND ".join(f"asked.{c} IS NOT DISTINCT FROM known.{c}" for c in self._aliases)
        query = f"SELECT position FROM asked SEMI JOIN known ON {same}"
        found: pa.Table = self._context.database.sql(query).to_arrow_table()
        return np.isin(np.arange(len(rows)), found[0].to_numpy())

    def differences(self) -> list[Difference]:
        """By slice and GMT day, newest first. A changed row counts on the source's day."""
        if self.is_empty:
            return []
        extra = "0" if self._scope.keeps_deleted else "greatest(in_held - in_source, 0)"
        columns = ("in_source", "in_held", "is_equal", "day")
        self._register("pairs", self._pairs, {c: self._pairs.schema.field(c) for c in columns})
        found = self._context.database.execute(
            f"""SELECT slice, day, sum(greatest(in_source - in_held, 0)) AS new,
                count(*) FILTER (NOT is_equal AND least(in_source, in_held) > 0) AS changed,
                sum({extra}) AS extra
            FROM (SELECT *, {self._slice()} AS slice FROM pairs)
            WHERE {self._in_slices(self._scope.counted_slices)}
            GROUP BY slice, day HAVING new + changed + extra > 0
            ORDER BY day DESC NULLS FIRST, length(slice), slice"""
        )
        return [Difference(*row) for row in found.fetchall()]

    def _rows(self, *which: Rows) -> Iterator[pa.RecordBatch]:
        kinds = [each for each in which if self.count(each)]
        for batch in self._pairs if kinds else ():
            mask = np.logical_or.reduce([batch[each].to_numpy(False) for each in kinds])
            yield batch.filter(mask)

    def _compare(self, source: Spool, held: Spool) -> Spool:
        is_numbered = POSITION in source.schema.names
        positioned = source if is_numbered else (_numbered(batch, 0) for batch in source)
        self._register("source", positioned, _VERSIONS | _POSITIONS)
        self._register("held", held, _VERSIONS)
        found: pa.RecordBatchReader = self._context.database.sql(self._query()).to_arrow_reader(
            _BATCH_ROWS
        )
        names = [*self._names, *found.schema.names[len(self._names) :]]
        types = [*self._types.types, *found.schema.types[len(self._names) :]]
        pairs = self._context.spool(pa.schema(zip(names, types, strict=True)))
        for batch in found:
            batch = batch.rename_columns(names).cast(pairs.schema)
            if self._dataset.key and pc.max(batch["in_source"]).as_py() > 1:
                twice = batch.filter(pc.greater(batch["in_source"], 1))
                raise guards.repeated_key(self._dataset, [twice[c][0].as_py() for c in self._names])
            for which in Rows:
                self._counts[which] += batch[which].true_count
            pairs.add(batch)
        return pairs

    def _query(self) -> str:
        """A row for each key and slice. With no key, for each set of values."""
        dataset, scope = self._dataset, self._scope
        listed = "".join(f"{each}, " for each in self._aliases)
        identity = ", ".join(self._aliases if dataset.key else [*self._aliases, "hash"])
        sides = ", ".join(
            f"max(both_sides.{c}) FILTER (position >= 0) AS new_{c}, "
            f"max(both_sides.{c}) FILTER (position < 0) AS old_{c}"
            for c in (each.name for each in _VERSIONS.values())
        )
        # A kept row is remembered only to notice its key turning up in another slice.
        is_kept = scope.keeps_deleted and dataset.rows_can_move
        stand_in = f"CASE WHEN is_removed THEN {KEPT} WHEN in_held > 1 THEN {UNKNOWN} END"
        counted = self._in_slices(scope.counted_slices)
        return f"""
            WITH paired AS (
                SELECT {listed} max(position) AS position,
                    count(*) FILTER (position >= 0) AS in_source,
                    count(*) FILTER (position < 0) AS in_held, {sides}
                FROM (FROM source UNION ALL SELECT *, -1 FROM held) AS both_sides
                GROUP BY {identity}
            ), placed AS (
                SELECT *, coalesce(new_hash = old_hash, FALSE) AS is_equal,
                    {self._in_slices(scope.windows.slices)} AS in_slices,
                    {self._in_time()} AS in_time
                FROM paired
            ), judged AS (
                SELECT *, in_source = 0 AND {self._same_key("in_held = 0")} AS has_left,
                    in_held = 0 AND {self._same_key(f"in_source = 0 AND {counted}")} AS has_arrived,
                    in_source > 0 AND in_slices AND in_time
                        AND NOT (is_equal AND in_source = in_held) AS is_written,
                    has_left AND ({self._same_key("in_held = 0 AND in_slices AND in_time")}
                        OR in_slices AND {not scope.is_partial}
                        AND {self._same_key("in_held = 0 AND in_time")}) AS is_moved,
                    in_source = 0 AND NOT has_left AND in_slices AND {not scope.is_partial}
                        AND old_hash <> {KEPT} AS is_removed,
                    is_written OR is_equal AND in_held = 1 AS takes_new
                FROM placed
            )
            SELECT {listed} position, in_source, in_held, is_equal,
                is_written AS {Rows.WRITTEN}, is_moved AS {Rows.MOVED},
                is_removed AS {Rows.REMOVED},
                is_written AND NOT has_arrived AS {Rows.CHANGED},
                is_written AND NOT has_arrived AND {self._is_late()} AS {Rows.LATE},
                least(new_cursor, old_cursor) AS oldest,
                (if(in_source > 0, new_cursor, old_cursor) AT TIME ZONE 'UTC')::DATE AS day,
                takes_new OR in_held > 0 AND NOT is_moved
                    AND (NOT is_removed OR {is_kept}) AS stays,
                if(takes_new, new_cursor, old_cursor) AS {CURSOR},
                if(takes_new, new_hash, coalesce({stand_in}, old_hash)) AS {HASH},
                if(takes_new, new_version, coalesce({stand_in}, old_version)) AS {VERSION}
            FROM judged"""

    def _same_key(self, condition: str) -> str:
        """Whether a row with the same key, in another slice, meets the condition."""
        if not self._dataset.rows_can_move:
            return "FALSE"
        key = ", ".join(self._aliases[: len(self._dataset.key)])
        return f"bool_or({condition}) OVER (PARTITION BY {key})"

    def _slice(self) -> str:
        column = self._dataset.slice_column
        return slice_id(self._aliases[self._names.index(column)]) if column else literal(ALL)

    def _in_slices(self, ids: Collection[str] | None) -> str:
        return "TRUE" if ids is None else one_of(self._slice(), sources.either_case(ids))

    def _in_time(self) -> str:
        windows = self._scope.windows
        bounds = [f"new_cursor < {literal(windows.end)}"] if windows.end else []
        if self._scope.is_partial and windows.start and windows.end:
            bounds.append(f"new_cursor >= {literal(windows.start)}")
        return f"coalesce({' AND '.join(bounds)}, {windows.undated})" if bounds else "TRUE"

    def _is_late(self) -> str:
        windows = self._scope.windows
        if windows.start is None:
            return "FALSE"
        in_full = self._in_slices([id for id, start in windows.starts.items() if start is None])
        return (
            f"coalesce(new_cursor < {literal(windows.start)}, FALSE) "
            f"AND new_cursor IS DISTINCT FROM old_cursor AND NOT {in_full}"
        )

    def _register(
        self, table: str, batches: Iterable[pa.RecordBatch], others: dict[str, pa.Field]
    ) -> None:
        """As a table that can be read once, with the key in the types that both sides share."""
        key = (self._types.field(n).with_name(alias) for n, alias in enumerate(self._aliases))
        schema = pa.schema([*key, *others.values()])
        arrays = (
            [*(self._comparable(batch, name) for name in self._names), *map(batch.column, others)]
            for batch in batches
        )
        stream = pa.RecordBatchReader.from_batches(
            schema, (pa.record_batch(each, schema) for each in arrays)
        )
        self._context.database.register(table, stream.__arrow_c_stream__())

    def _comparable(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        column = batch[name].cast(self._types.field(name).type)
        if name == self._dataset.slice_column and column.type == pa.string():
            is_empty = pc.equal(column, "")  # the same slice as NULL
            return pc.if_else(is_empty, None, column) if is_empty.true_count else column
        return column


def has_all(context: SyncContext, versions: Spool, *, of: Spool) -> bool:
    """For a dataset with no key: whether the first has each row as often as the second."""
    found = Diff(context, versions, of, Scope(Selection())).differences()
    return not any(each.extra for each in found)


def numbered(batches: Iterable[pa.RecordBatch], first: int = 0) -> Iterator[pa.RecordBatch]:
    """With a POSITION column."""
    for batch in batches:
        yield _numbered(batch, first)
        first += len(batch)


def _numbered(batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
    return batch.append_column(POSITION, pa.array(np.arange(first, first + len(batch))))


def _holding_both(source: pa.DataType, held: pa.DataType) -> pa.DataType:
    """Text, where a column has changed so much that no other type holds both."""
    kind = common_type(held, source, 38)
    return pa.string() if kind is None else kind
