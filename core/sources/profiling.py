"""Previews and health checks of a dataset. A user is waiting, so each has a short timeout."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import URL

from core.errors import BynineError, InputError
from core.sources.replicas import Replica
from core.sources.selection import Selection, Source, cursor_times, has_time_cursor, slice_ids
from core.sources.session import connect, connect_to
from core.sources.stream import Stream
from core.sources.survey import missing_indexes
from core.sources.values import INSTANT

PREVIEW_ROWS = 20
TIMEOUT_SECONDS = 15.0
MAX_SLICE_IDS = 10_000

_SAMPLE_ROWS = 2000
_CELL_LENGTH = 200
_CLOCK_DRIFT = timedelta(minutes=5)


@dataclass(frozen=True)
class CursorHealth:
    empty: int
    future: int
    latest: datetime | None  # the latest cursor value that is in the future
    is_complete: bool  # False if time ran out, so that the counts are partial
    index_statement: str | None  # given when no index starts with the cursor
    is_counter: bool = False  # then nothing is counted


@dataclass(frozen=True)
class SliceCounts:
    rows: dict[str, int]
    is_complete: bool


class _OutOfTimeError(BynineError):
    pass


def column_names(source: Source) -> list[str]:
    with connect_to(source, _deadline()) as session:
        return session.column_names(source.dataset)


def first_values(source: Source, names: Collection[str]) -> dict[str, list[Any]]:
    """Return the first values of these columns. Errors are ignored: the preview reports them."""
    if names:
        only = replace(source, dataset=source.dataset.model_copy(update={"columns": tuple(names)}))
        with suppress(BynineError), _reading(only, Selection()) as stream:
            for batch in stream:
                return {name: batch[name][:_SAMPLE_ROWS].to_pylist() for name in names}
    return {name: [] for name in names}


def replica(url: URL) -> Replica | None:
    with connect(url, None, _deadline()) as session:
        return session.replica


def preview(source: Source) -> list[dict[str, str | None]]:
    """The first few rows, as text."""
    batches: list[pa.RecordBatch] = []

    def keep(batch: pa.RecordBatch) -> bool:
        batches.append(batch[:PREVIEW_ROWS])
        return sum(map(len, batches)) >= PREVIEW_ROWS

    if not _scan(source, Selection(), keep) and not batches:
        raise InputError(
            f"No rows came within {TIMEOUT_SECONDS:g} seconds, so there is no preview."
        )
    rows = [row for batch in batches for row in batch.to_pylist()][:PREVIEW_ROWS]
    return [{name: _shown(value) for name, value in row.items()} for row in rows]


def cursor_health(source: Source, now: datetime) -> CursorHealth:
    dataset = source.dataset
    with _reading(source, Selection()) as stream:
        if dataset.cursors and not has_time_cursor(stream.schema, dataset):
            return CursorHealth(0, 0, None, is_complete=True, index_statement=None, is_counter=True)
    counts: Counter[str] = Counter()
    latest: list[datetime] = []
    limit = now + _CLOCK_DRIFT

    def count(batch: pa.RecordBatch) -> None:
        values = cursor_times(batch, dataset)
        future = values.filter(pc.greater_equal(values, pa.scalar(limit, INSTANT)))
        counts.update(empty=values.null_count, future=len(future))
        latest.extend(filter(None, [pc.max(future).as_py()]))

    odd = Selection(start=limit, undated=True, columns=dataset.cursors)
    is_complete = _scan(source, odd, count)
    statement = None
    if dataset.table:
        statement = "\n".join(missing_indexes(source.url, dataset.table, dataset.cursors)) or None
    newest = max(latest, default=None)
    return CursorHealth(counts["empty"], counts["future"], newest, is_complete, statement)


def slice_counts(source: Source, column: str) -> SliceCounts:
    """Count each slice's rows here, since the source's GROUP BY may merge `acme` and `ACME`."""
    counts: Counter[str] = Counter()

    def count(batch: pa.RecordBatch) -> None:
        found = pc.value_counts(slice_ids(batch, source.dataset))
        counts.update(dict(zip(*(each.to_pylist() for each in found.flatten()), strict=True)))
        if len(counts) > MAX_SLICE_IDS:
            raise InputError(
                f"'{column}' holds more than {MAX_SLICE_IDS:,} different values. "
                "Is it the column that says whose row it is?"
            )

    is_complete = _scan(source, Selection(columns=[column]), count)
    return SliceCounts(dict(counts), is_complete)


def _scan(
    source: Source, selection: Selection, take: Callable[[pa.RecordBatch], bool | None]
) -> bool:
    """Pass batches to `take` until it returns True. Return False if time ran out first."""
    with _reading(source, selection) as stream:
        try:
            any(map(take, stream))
        except _OutOfTimeError:
            return False
    return True


@contextmanager
def _reading(source: Source, selection: Selection) -> Iterator[Stream]:
    with (
        connect_to(source, _deadline()) as session,
        session.read(source.dataset, selection, measure=False) as stream,
    ):
        yield stream


def _deadline() -> Callable[[], None]:
    deadline = time.monotonic() + TIMEOUT_SECONDS

    def check() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTimeError(f"The source did not answer within {TIMEOUT_SECONDS:g} seconds.")

    return check


def _shown(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, datetime):
        return f"{value.replace(tzinfo=None)} UTC"
    text = f"0x{value[:_CELL_LENGTH].hex()}" if isinstance(value, bytes) else str(value)
    return text if len(text) <= _CELL_LENGTH else f"{text[:_CELL_LENGTH]}…"
