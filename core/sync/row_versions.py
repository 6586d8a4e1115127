"""Row versions: the key, slice, cursor, hash and version that are stored for each row.

The hash is of the row's values, and is computed here. The version is the server's, if it has one,
and otherwise equals the hash. Both have the layout that `core.sources.versions` describes. If a new
DuckDB release hashes differently, rows are written once more, and nothing is lost.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core import sources
from core.sources.versions import DIGEST_BITS, KEY_BITS, MAX_BUCKETS, VERSION
from core.sync.context import SyncContext
from core.warehouse.column_types import stored_type
from core.warehouse.spool import Spool

CURSOR, HASH = "_bynine_cursor", "_bynine_hash"
# Two values that stand in for a hash or a version.
KEPT = 0  # the source has deleted the row, and the destination keeps it
UNKNOWN = MAX_BUCKETS  # matches no real row, so the row counts as changed

_CHUNK_BYTES = 8 * 2**20  # a query costs as much as hashing a megabyte or two
_WIDEST_DECIMAL = 38


def schema_of(key: Iterable[pa.Field]) -> pa.Schema:
    """Return the schema of row versions that have these key and slice columns."""
    fields = [(each.name, _widened(each.type)) for each in key]
    return pa.schema(
        [*fields, (CURSOR, sources.INSTANT), (HASH, pa.int64()), (VERSION, pa.int64())]
    )


def without_versions(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Set the versions to UNKNOWN, for when their basis has changed. KEPT rows stay KEPT."""
    if VERSION not in batch.schema.names:
        return batch
    versions = batch[VERSION].to_numpy()
    unknown = pa.array(np.where(versions == KEPT, KEPT, UNKNOWN))
    return batch.set_column(batch.schema.get_field_index(VERSION), VERSION, unknown)


class RowHasher:
    """Works out row versions for rows with the source's columns."""

    def __init__(self, context: SyncContext, columns: pa.Schema) -> None:
        self._context, self._dataset, self._columns = context, context.dataset, columns
        self._types = pa.schema(each.with_type(_widened(each.type)) for each in columns)
        self.schema = schema_of(map(columns.field, self._dataset.identity_columns))

    def passing(self, rows: Iterable[pa.RecordBatch], versions: Spool) -> Iterator[pa.RecordBatch]:
        """Yield the rows unchanged, adding their versions to the spool in the same order."""
        for chunk in _chunks(rows):
            versions.add(self.of_source(chunk))
            yield from chunk.select(self._columns.names).to_batches()

    def of_source(self, rows: pa.Table) -> pa.RecordBatch:
        rows = self._as_stored(rows)
        hashes = self._hashes(rows.select(self._types.names).cast(self._types))
        versions = rows[VERSION].combine_chunks() if VERSION in rows.schema.names else hashes
        return self._batch(rows, self._cursors(rows), hashes, versions).cast(self.schema)

    def of_destination(
        self, rows: Iterable[pa.RecordBatch], schema: pa.Schema
    ) -> Iterator[pa.RecordBatch]:
        """Hash a table's own rows, which may lack columns or have other types than the source."""
        for chunk in _chunks(rows):
            columns, is_exact = zip(*(_converted(chunk, each) for each in self._types), strict=True)
            # A column that has stayed text holds the source's own spelling.
            like_source = self._as_stored(pa.table(list(columns), schema=self._types))
            exact = np.logical_and.reduce(is_exact)
            hashes = pa.array(np.where(exact, self._hashes(like_source).to_numpy(), UNKNOWN))
            batch = self._batch(chunk, self._cursors(like_source), hashes, hashes)
            yield without_versions(batch.cast(schema))

    def _as_stored(self, rows: pa.Table) -> pa.Table:
        return pa.Table.from_batches(map(self._context.as_stored, rows.to_batches()))

    def _batch(self, rows: pa.Table, *others: pa.Array) -> pa.RecordBatch:
        key = [rows[name].combine_chunks() for name in self._dataset.identity_columns]
        return pa.record_batch([*key, *others], self.schema.names)

    def _cursors(self, rows: pa.Table) -> pa.Array:
        cursors = sources.cursor_times(rows, self._dataset)
        return cursors.combine_chunks() if isinstance(cursors, pa.ChunkedArray) else cursors

    def _hashes(self, rows: pa.Table) -> pa.Array:
        parts = {each.name: _hashed_parts(f"c{n}", each.type) for n, each in enumerate(rows.schema)}
        row = f"hash(hash({', '.join(parts.values())}))"
        key = [parts[name] for name in self._dataset.own_key]
        key_hash = f"hash(hash({', '.join(key)}))" if key else f"{row} >> {DIGEST_BITS}"
        bits = pa.table(list(map(_as_bits, rows)), [f"c{n}" for n in range(rows.num_columns)])
        relation = self._context.database.from_arrow(bits.__arrow_c_stream__())
        found: pa.Table = relation.project(
            f"((({row} & {2**DIGEST_BITS - 1}) << {KEY_BITS}) "
            f"| (({key_hash}) & {MAX_BUCKETS - 1}))::BIGINT"
        ).to_arrow_table()
        return found[0].combine_chunks()


def _widened(kind: pa.DataType) -> pa.DataType:
    """Return the type as a warehouse stores it, so that both sides hash alike."""
    stored = stored_type(kind, _WIDEST_DECIMAL)
    return kind if stored is None else stored


def _as_bits(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """View numbers as raw bits, since DuckDB hashes some different values alike.

    Examples are 0.0 and -0.0, and the wide decimals 0.00 and -0.01.
    """
    kind = column.type
    if pa.types.is_decimal(kind):
        bits = pa.binary(kind.byte_width)
    elif pa.types.is_floating(kind) or pa.types.is_temporal(kind):
        bits = pa.int32() if kind.bit_width == 32 else pa.int64()
    else:
        return column
    return pa.chunked_array([each.view(bits) for each in column.chunks], bits)


def _hashed_parts(name: str, kind: pa.DataType) -> str:
    """Return the SQL arguments by which a column is hashed.

    In DuckDB's hash of text, edits to the last of each eight bytes can cancel out. So text and
    bytes are hashed a second time, shifted by four bytes.
    """
    if kind == pa.string():
        return f"{name}, '1234' || {name}"
    if kind == pa.binary() or pa.types.is_decimal(kind):
        return f"{name}, '1234'::BLOB || {name}"
    return name


def _converted(rows: pa.Table, field: pa.Field) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Cast a column to the source's type. Also return, for each row, whether that was exact."""
    nulls, count = pa.chunked_array([pa.nulls(len(rows), field.type)]), len(rows)
    if field.name not in rows.schema.names:
        return nulls, np.zeros(count, bool)
    column = rows[field.name]
    if column.type == field.type:
        return column, np.ones(count, bool)
    try:
        cast = column.cast(field.type, safe=False)
        is_same = pc.equal(cast.cast(column.type, safe=False), column)
    except pa.ArrowException:
        return nulls, column.is_null().to_numpy()
    return cast, is_same.fill_null(True).to_numpy()


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in filter(len, batches):
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _CHUNK_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)
