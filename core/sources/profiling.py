"""A look at a dataset before anyone relies on it. Someone is waiting, so each look is brief."""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import URL

from core.errors import BynineError, InputError
from core.sources import catalog
from core.sources.reader import UnreadableColumnsError
from core.sources.replicas import Replica
from core.sources.selection import Selection, Source, cursor_times, has_time_cursor, slice_ids
from core.sources.session import connect, connect_to
from core.sources.stream import Stream
from core.sources.values import INSTANT

PREVIEW_ROWS = 20
TIMEOUT_SECONDS = 15.0
MAX_SLICE_IDS = 10_000

_SAMPLE_ROWS = 2000
_CELL_LENGTH = 200
_CLOCK_DRIFT = timedelta(minutes=5)
# The likeliest first. A creation time is never offered, since it would miss every edit.
_CURSOR_NAMES = [
    r"(last|date|sys|row)?(modified|updated?|changed?|edited|mod|write)(at|on|date|time|ts|utc)*",
    r".*(modif|updat|chang|modstamp|mtime).*",
]
_CREATED_NAMES = [r"(date|row)?(created?|creation|inserted|added)(at|on|date|time|ts|utc)*"]
_COUNTER_NAMES = [r"row(ver|version)"]
_EPOCH_SECONDS = range(6 * 10**8, 5 * 10**9)  # from 1989 on
_SLICE_NAMES = [
    f"{word}(id|key|code)?"
    for word in (
        "slice",
        "tenant",
        "org(ani[sz]ation)?",
        "company",
        "account",
        "client",
        "customer",
    )
]


@dataclass(frozen=True)
class DatasetSuggestion:
    """A table's columns, and those that look fit for each part in a dataset."""

    columns: list[str]
    key: tuple[str, ...]
    cursor: str | tuple[str, ...] | None
    slice_column: str | None
    types: dict[str, str] = field(default_factory=dict)
    is_partial: bool = False  # it has other columns too, which the user may not read


@dataclass(frozen=True)
class CursorHealth:
    empty: int
    future: int
    latest: datetime | None  # of the future ones
    is_complete: bool  # else the counts are as far as there was time for
    index_statement: str | None  # given when no index starts with the cursor
    is_counter: bool = False  # then nothing is counted


@dataclass(frozen=True)
class SliceCounts:
    rows: dict[str, int]
    is_complete: bool


class _OutOfTimeError(BynineError):
    pass


def outline(source: Source) -> DatasetSuggestion:
    # Read as UTC, times that carry no zone show as the source has them.
    source = replace(source, zone="UTC")
    try:
        with _reading(source, Selection()) as stream:
            schema, naive = stream.schema, [each.name for each in stream.columns if each.naive]
    except UnreadableColumnsError as error:
        readable = source.dataset.model_copy(update={"columns": error.readable})
        return replace(outline(replace(source, dataset=readable)), is_partial=True)
    found = catalog.indexes(source.url, source.dataset.table) if source.dataset.table else None
    key = next((each for each in found.unique if {*each} <= {*schema.names}), ()) if found else ()
    times = [each.name for each in schema if each.type in (INSTANT, pa.date32())]
    wholes = [each.name for each in schema if pa.types.is_integer(each.type)]
    changed = _likeliest(times, _CURSOR_NAMES)
    if source.url.get_backend_name() == "sqlite":  # which keeps times in text and numbers too
        changed = changed or _likeliest(schema.names, _CURSOR_NAMES[:1])
    numbered = None if changed else _likeliest(wholes, _CURSOR_NAMES[:1])
    created = _likeliest(times, _CREATED_NAMES)
    sample = _sample(source, {*naive, *filter(None, [changed, numbered, created])})
    types = {name: "date" for name in naive if name != changed and _are_midnights(sample[name])}
    cursor: str | tuple[str, ...] | None = changed
    if (
        changed
        and created
        and any(c and not m for m, c in zip(sample[changed], sample[created], strict=True))
    ):
        cursor = (changed, created)
        types.pop(created, None)
    elif numbered and _are_epochs(sample[numbered]):
        cursor, types[numbered] = numbered, "epoch"
    elif not changed:
        binary = [each.name for each in schema if each.type == pa.binary()]
        cursor = _likeliest([*binary, *wholes], _COUNTER_NAMES)
    slice_column = _likeliest([name for name in schema.names if (name,) != key], _SLICE_NAMES)
    return DatasetSuggestion(schema.names, key, cursor, slice_column, types)


def likeliest_cursor(times: Sequence[str]) -> str | None:
    """By its name alone."""
    return _likeliest(times, _CURSOR_NAMES[:1])


def column_names(source: Source) -> list[str]:
    with connect_to(source, _deadline()) as session:
        return session.column_names(source.dataset)


def _sample(source: Source, names: Collection[str]) -> dict[str, list[Any]]:
    """The first values of these columns. What cannot be read is for the preview to report."""
    if names:
        with suppress(BynineError), _reading(source, Selection(columns=names)) as stream:
            for batch in stream:
                return {name: batch[name][:_SAMPLE_ROWS].to_pylist() for name in names}
    return {name: [] for name in names}


def _are_midnights(values: list[datetime | None]) -> bool:
    times = {each.time() for each in values if each and 1 < each.year < 9999}
    return times == {datetime.min.time()}


def _are_epochs(values: list[int | None]) -> bool:
    given = list(filter(None, values))
    return bool(given) and all(
        any(each // 1000**n in _EPOCH_SECONDS for n in range(4)) for each in given
    )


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
    if dataset.table and (found := catalog.indexes(source.url, dataset.table)):
        unindexed = [name for name in dataset.cursors if name not in found.leading]
        statement = "\n".join(map(found.statement_for, unindexed)) or None
    newest = max(latest, default=None)
    return CursorHealth(counts["empty"], counts["future"], newest, is_complete, statement)


def slice_counts(source: Source, column: str) -> SliceCounts:
    """Counted here, since the source's GROUP BY may take `acme` and `ACME` for one id."""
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
    """Hand over batches until `take` has had enough. False if time ran out first."""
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


def _likeliest(names: Sequence[str], patterns: Sequence[str]) -> str | None:
    bare = {name: re.sub(r"[\W_]", "", name).lower() for name in names}
    return next((name for p in patterns for name in names if re.fullmatch(p, bare[name])), None)


def _shown(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, datetime):
        return f"{value.replace(tzinfo=None)} UTC"
    text = f"0x{value[:_CELL_LENGTH].hex()}" if isinstance(value, bytes) else str(value)
    return text if len(text) <= _CELL_LENGTH else f"{text[:_CELL_LENGTH]}…"
