"""Three ways to find the rows that may differ: by value, by version and by cursor.

Each may include rows that have not changed. The diff decides which really differ.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from core.sources import Selection
from core.sources.versions import MAX_BUCKETS, VERSION, BucketChoice
from core.sync import guards
from core.sync.buckets import Buckets, Chosen
from core.sync.context import SyncContext
from core.sync.destination import HeldVersions
from core.sync.diff import POSITION, Diff, numbered
from core.sync.diff_query import Rows
from core.sync.row_versions import HASH, UNKNOWN
from core.sync.source import Source
from core.warehouse.spool import Spool

# A server sends 40 bytes for each bucket, and then lists every row of those that differ.
_ROWS_IN_A_SERVERS_BUCKET = 128
_ROWS_IN_A_BUCKET = 16
_ROWS_IN_A_REQUEST = 50_000
# One multiplier for each round of narrowing. Any odd numbers whose bits look random will do.
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F)


@dataclass(frozen=True)
class Read:
    """Rows of the source, and their row versions in the same order."""

    rows: Spool
    versions: Spool


@dataclass(frozen=True)
class Candidates:
    reads: list[Read]
    source: Spool  # versions of the source rows that may differ, with their positions in `reads`
    held: Spool  # versions of the destination's rows that may differ
    settled: Callable[[], Iterable[pa.RecordBatch]]  # the versions of all the other rows
    has_new_versions: bool  # if so, store them even if no value differs

    @property
    def rows(self) -> Iterable[pa.RecordBatch]:
        return self.reads[0].rows if len(self.reads) == 1 else chain(*(r.rows for r in self.reads))

    @property
    def row_count(self) -> int:
        return sum(each.rows.rows for each in self.reads)


def by_value(
    context: SyncContext, source: Source, held: HeldVersions, selection: Selection
) -> Candidates:
    """Find candidates by reading every source row and hashing it here."""
    read = _read(context, source, [selection])
    buckets = Buckets.by_key(HASH, read.rows.rows // _ROWS_IN_A_BUCKET)
    suspect = buckets.differing(read.versions, held.batches([HASH]))
    return Candidates(
        [read],
        _positioned(context, read.versions, suspect),
        _spooled(context, held.schema, suspect.rows(held.batches(None))),
        lambda: _outside([suspect], read.versions),
        has_new_versions=source.basis is not None,
    )


def by_version(
    context: SyncContext, source: Source, held: HeldVersions, selection: Selection, rows: int
) -> Candidates:
    """Find candidates from the server's row versions, without reading unchanged rows.

    The server is asked for bucket sums, then for the versions in the buckets that differ, and then
    for the changed rows. `rows` is about how many the destination holds.
    """
    has_key = bool(context.dataset.key)
    buckets = Buckets.by_key(VERSION, rows // _ROWS_IN_A_SERVERS_BUCKET if has_key else 1)
    sums = source.bucket_sums(selection, buckets.count)
    suspect = Chosen(buckets, sums != buckets.sums(held.batches([VERSION])))
    if suspect and not has_key:
        return by_value(context, source, held, selection)
    filters, stale = [suspect], context.spool(held.schema)
    read = _read(context, source, [])
    if suspect:
        chosen = BucketChoice(buckets.count, np.flatnonzero(suspect.is_chosen).tolist())
        in_buckets = replace(selection, buckets=chosen)
        stale.extend(suspect.rows(held.batches(None)))
        if changed := _changed_rows(context, source, in_buckets, stale):
            read, stale, finer = changed
            filters += finer
        else:
            read = _read(context, source, [in_buckets])
    return Candidates(
        [read],
        _positioned(context, read.versions),
        stale,
        lambda: _outside(filters, held.batches(None)),
        has_new_versions=bool(read.rows.rows),
    )


def by_cursor(
    context: SyncContext, source: Source, held: HeldVersions, window: Selection
) -> Candidates:
    """Find candidates by reading only the window's rows. The others are not compared."""
    read = _read(context, source, [window])
    buckets = Buckets.by_key(HASH, MAX_BUCKETS)
    is_touched = buckets.sums(read.versions) != 0
    is_touched[UNKNOWN % MAX_BUCKETS] = True
    touched = Chosen(buckets, is_touched)
    return Candidates(
        [read],
        _positioned(context, read.versions),
        _spooled(context, held.schema, touched.rows(held.batches(None))),
        lambda: _outside([touched], held.batches(None)),
        has_new_versions=False,
    )


def with_second_look(
    context: SyncContext, source: Source, found: Candidates, diff: Diff
) -> Candidates | None:
    """Look up the rows that seem to have moved or been deleted, in case the read missed them.

    Returns the candidates with the rows that were found, or None if there were none.
    """
    leaving = (Rows.MOVED, Rows.REMOVED)
    if not (context.dataset.key and any(map(diff.count, leaving))):
        return None
    keys = pa.Table.from_batches(diff.keys(*leaving))
    again = Read(context.spool(source.schema), context.spool(source.hasher.schema))
    selection = replace(source.with_keys(keys), with_versions=source.basis is not None)
    rows = (
        batch.filter(diff.among(context.as_stored(batch), *leaving))
        for batch in source.rows(selection)
    )
    again.rows.extend(source.hasher.passing(rows, again.versions))
    if not again.rows.rows:
        return None
    both = chain(found.source, numbered(again.versions, found.row_count))
    versions = _spooled(context, found.source.schema, both)
    return replace(found, reads=[*found.reads, again], source=versions)


def _changed_rows(
    context: SyncContext, source: Source, in_buckets: Selection, held: Spool
) -> tuple[Read, Spool, list[Chosen]] | None:
    """Read just the rows whose version has changed, within the differing buckets.

    Returns those rows, the held versions that they may replace, and the filters that chose them.
    Returns None if the buckets should be read whole, because too many rows changed or the lookup by
    key was not exact.
    """
    identity = map(source.schema.field, context.dataset.identity_columns)
    listed = context.spool(pa.schema([*identity, (VERSION, pa.int64())]))
    listed.extend(batch.select(listed.schema.names) for batch in source.versions(in_buckets))
    guards.check_unique(context, listed)
    most, filters = max(listed.rows // 4, _ROWS_IN_A_REQUEST), []
    for multiplier in _MULTIPLIERS:
        buckets = Buckets.scattered(VERSION, 8 * (listed.rows + held.rows), multiplier)
        filters.append(buckets.differing(listed, held))
        listed = _spooled(context, listed.schema, filters[-1].rows(listed))
        held = _spooled(context, held.schema, filters[-1].rows(held))
    if listed.rows > most:
        return None
    requests = (
        replace(source.with_keys(part), versions=part[VERSION].combine_chunks())
        for part in _parts(listed)
    )
    read = _read(context, source, requests)
    # The counts differ if the source matches keys differently, as by ignoring letter case.
    return (read, held, filters) if read.rows.rows == listed.rows else None


def _parts(listed: Spool) -> Iterator[pa.Table]:
    waiting = listed.schema.empty_table()
    for batch in listed:
        waiting = pa.concat_tables([waiting, pa.table(batch)])
        while len(waiting) >= _ROWS_IN_A_REQUEST:
            yield waiting[:_ROWS_IN_A_REQUEST]
            waiting = waiting[_ROWS_IN_A_REQUEST:]
    if len(waiting):
        yield waiting


def _read(context: SyncContext, source: Source, selections: Iterable[Selection]) -> Read:
    read = Read(context.spool(source.schema), context.spool(source.hasher.schema))
    for selection in selections:
        read.rows.extend(source.versioned_rows(selection, read.versions))
    guards.check_key_values(context.dataset, read.versions)
    return read


def _positioned(context: SyncContext, versions: Spool, only: Chosen | None = None) -> Spool:
    schema = versions.schema.append(pa.field(POSITION, pa.int64()))
    batches = numbered(versions)
    return _spooled(context, schema, batches if only is None else only.rows(batches))


def _outside(filters: list[Chosen], versions: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows that did not pass all the filters."""
    for batch in versions:
        yield batch.filter(~np.logical_and.reduce([each.mask(batch) for each in filters]))


def _spooled(context: SyncContext, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Spool:
    spool = context.spool(schema)
    spool.extend(batches)
    return spool
