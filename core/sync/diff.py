"""The one comparison of rows: a source's key, slice and hash against a destination's.

It runs in a private DuckDB, so one query serves every kind of source and destination.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core import sources
from core.sources import Selection
from core.sources.versions import VERSION
from core.sync import guards
from core.sync.context import SyncContext
from core.sync.diff_query import DiffQuery, Rows, Scope
from core.sync.row_versions import CURSOR, HASH
from core.warehouse.column_types import common_type
from core.warehouse.spool import Spool

POSITION = "_bynine_position"  # of a source row, among those that were read

_BATCH_ROWS = 100_000
# The other columns that the queries take besides the key and slice, with their names in SQL.
_VERSIONS = {
    CURSOR: pa.field("cursor", sources.INSTANT),
    HASH: pa.field("hash", pa.int64()),
    VERSION: pa.field("version", pa.int64()),
}
_POSITIONS = {POSITION: pa.field("position", pa.int64())}


@dataclass(frozen=True)
class Difference:
    """Counts of a destination's missing, changed and extra rows, for one slice and day."""

    slice: str
    day: date | None
    missing: int
    changed: int
    extra: int


class Diff:
    """The differences between the source's row versions and those that the destination holds.

    The source's may have a POSITION column, which `written` needs.
    """

    def __init__(self, context: SyncContext, source: Spool, held: Spool, scope: Scope) -> None:
        self._context, self._dataset = context, context.dataset
        self._names = self._dataset.identity_columns
        self.key_schema = pa.schema(map(held.schema.field, self._names))
        self._types = pa.schema(
            (name, _holding_both(source.schema.field(name).type, held.schema.field(name).type))
            for name in self._names
        )
        self._query = DiffQuery(context.dataset, scope)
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
        """As `keys`, but in the destination's types. Only for rows that it holds."""
        return (batch.cast(self.key_schema) for batch in self.keys(*which))

    def written(self, rows: Iterable[pa.RecordBatch], count: int) -> Iterator[pa.RecordBatch]:
        """Filter the `count` rows that were read down to those that must be written."""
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
        """Return the oldest cursor value of these rows, on either side."""
        found = (pc.min(batch["oldest"]).as_py() for batch in self._rows(*which))
        return min(filter(None, found), default=None)

    def among(self, rows: pa.RecordBatch, *which: Rows) -> np.ndarray:
        """For each source row, whether its key and slice are among the diff's `which` rows."""
        self._register("asked", [_numbered(rows, 0)], _POSITIONS)
        self._register("known", self.keys(*which), {})
        same = " AND ".join(
            f"asked.{c} IS NOT DISTINCT FROM known.{c}" for c in self._query.aliases
        )
        query = f"SELECT position FROM asked SEMI JOIN known ON {same}"
        found: pa.Table = self._context.database.sql(query).to_arrow_table()
        return np.isin(np.arange(len(rows)), found[0].to_numpy())

    def differences(self) -> list[Difference]:
        """Count differences by slice and GMT day, newest first. The source's day is preferred."""
        if self.is_empty:
            return []
        columns = ("in_source", "in_held", "is_equal", "day")
        self._register("pairs", self._pairs, {c: self._pairs.schema.field(c) for c in columns})
        found = self._context.database.execute(self._query.by_slice_and_day())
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
        found: pa.RecordBatchReader = self._context.database.sql(
            self._query.pairs()
        ).to_arrow_reader(_BATCH_ROWS)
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

    def _register(
        self, table: str, batches: Iterable[pa.RecordBatch], others: dict[str, pa.Field]
    ) -> None:
        """Register batches as a table that can be read once, with the key in the shared types."""
        key = (self._types.field(n).with_name(alias) for n, alias in enumerate(self._query.aliases))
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
    """For a dataset with no key, whether `versions` has each row at least as often as `of`."""
    found = Diff(context, versions, of, Scope(Selection())).differences()
    return not any(each.extra for each in found)


def numbered(batches: Iterable[pa.RecordBatch], first: int = 0) -> Iterator[pa.RecordBatch]:
    """Add a POSITION column that numbers the rows from `first`."""
    for batch in batches:
        yield _numbered(batch, first)
        first += len(batch)


def _numbered(batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
    return batch.append_column(POSITION, pa.array(np.arange(first, first + len(batch))))


def _holding_both(source: pa.DataType, held: pa.DataType) -> pa.DataType:
    """Return a type that holds both types' values, or text if there is no other."""
    kind = common_type(held, source, 38)
    return pa.string() if kind is None else kind
