"""A read in progress. Threads fetch and convert a few batches ahead of whoever iterates."""

import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import TypeAlias

import pyarrow as pa

from core.errors import InputError
from core.model.column_types import types_entry
from core.model.sources import ALL
from core.sources.conditions import where
from core.sources.reader import Partition, Reader
from core.sources.registry import translate_errors
from core.sources.selection import Selection, selected, with_repeated_hour
from core.sources.values import INSTANT, InexactError, arrived
from core.sources.waiting import POLL_SECONDS, Watchdog

_Item: TypeAlias = pa.RecordBatch | BaseException | None  # None ends a partition


class Stream:
    """The batches of one read. It can be iterated once, and yields no empty batch.

    The order of the rows is not defined.
    """

    def __init__(self, reader: Reader, selection: Selection, watchdog: Watchdog) -> None:
        self._reader, self._source = reader, reader.source
        self._selection = fitted(selection, reader)
        names = selection.columns
        self.columns = [each for each in reader.columns if names is None or each.name in names]
        if selection.with_versions and reader.versions:
            self.columns.append(reader.versions.column)
        self._where = where(reader, self._selection)
        self._ready: queue.Queue[_Item] = queue.Queue(maxsize=1)
        self._watchdog, self._stopped = watchdog, watchdog.stopped
        self.interrupt = watchdog.interrupt
        self.rules = reader.rules
        self.is_finished = False
        self.threads: list[threading.Thread] = []
        self.schema = pa.schema(each.field for each in self.columns)
        is_whole = not self._where and selection.limit is None
        self.expected_rows: int | None = reader.estimate() if is_whole else None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        assert not self.threads, "A stream is read once."
        with translate_errors(self._source.url):
            stored = [each.stored or each for each in self.columns]
            if limit := self._selection.limit:
                partitions = self._reader.first_rows(stored, self._where, limit)
            else:
                partitions = self._reader.partitions(stored, self._where)
        for partition in partitions:
            self.threads.append(threading.Thread(target=self._fetch, args=[partition], daemon=True))
            self.threads[-1].start()
        unfinished = len(partitions)
        while unfinished:
            item = self._take()
            if item is None:
                unfinished -= 1
            elif isinstance(item, BaseException):
                raise item
            elif item.num_rows:
                yield item
        self.is_finished = True

    def _take(self) -> _Item:
        taken = []

        def is_ready(seconds: float) -> bool:
            with suppress(queue.Empty):
                taken.append(self._ready.get(timeout=seconds))
            return bool(taken)

        self._watchdog.wait(is_ready, "the source's next rows")
        return taken[0]

    def _offer(self, item: _Item) -> None:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                self._ready.put(item, timeout=POLL_SECONDS)
                return

    def _fetch(self, partition: Partition) -> None:
        try:
            with translate_errors(self._source.url), closing(partition):
                while not self._stopped.is_set() and (raw := next(partition, None)) is not None:
                    self._offer(self._batch(raw))
        except InexactError as error:
            is_masked = error.column in self._source.dataset.mask
            problem = "a value, which is masked, does not fit its type"
            self._offer(InexactError(error.column, problem, error.remedy) if is_masked else error)
        except BaseException as error:
            self._offer(error)
        else:
            self._offer(None)

    def _batch(self, raw: Sequence[pa.Array]) -> pa.RecordBatch:
        zone = self._source.zone or "UTC"
        arrays = [
            arrived(values, column, zone, partial(self._note, column.name))
            for values, column in zip(raw, self.columns, strict=True)
        ]
        batch = pa.RecordBatch.from_arrays(arrays, schema=self.schema)
        return selected(batch, self._source.dataset, self._selection)

    def _note(self, column: str, rule: str) -> None:
        self.rules.add((column, rule))


def fitted(selection: Selection, reader: Reader) -> Selection:
    """Adapt a selection to the dataset.

    Slices are dropped if it has no slice column, and the window if it has no time cursor. A
    catch-up's start is moved back where the cursor is a date, or a naive time near a clock change.
    """
    dataset = reader.source.dataset
    if (keys := selection.keys) is not None:
        keys = keys if isinstance(keys, pa.Array) else pa.array(list(keys))
        kind = keys.type if keys.type == pa.string() else reader.column(dataset.lookup_column).type
        selection = replace(selection, keys=keys.cast(kind))
    if dataset.slice_column is None:
        start = selection.starts.get(ALL, selection.start)
        selection = replace(selection, slices=None, start=start, starts={})
    cursors = [reader.column(name) for name in dataset.cursors]
    if not cursors:
        return replace(selection, start=None, end=None, starts={})
    if cursors[0].type != INSTANT:
        if selection.end:
            raise InputError(
                f"The cursor '{cursors[0].name}' is a counter, which tells no dates. Ask for a "
                "catch-up or a full extract. If it is a time since 1970, give the dataset "
                f"{types_entry(cursors[0].name, 'epoch')}."
            )
        return replace(selection, start=None, starts={})
    if selection.end is None and any(each.is_date for each in cursors):
        # The world is always in two dates at once, so rows of the earlier date may still change.
        starts = {id: _day_before(start) for id, start in selection.starts.items()}
        return replace(selection, start=_day_before(selection.start), starts=starts)
    if any(each.naive for each in cursors):
        return with_repeated_hour(selection, reader.source.zone or "UTC")
    return selection


def _day_before(start: datetime | None) -> datetime | None:
    return start - timedelta(days=1) if start and start.year > 1 else start
