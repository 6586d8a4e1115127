"""One connection to a source, whose reads all see the same snapshot."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

import pyarrow as pa
from sqlalchemy import URL

from core.errors import ABANDONED_READ
from core.model.sources import DEFAULT_TIMEOUT, Dataset
from core.sources import columns, masks, parents
from core.sources.reader import Reader, Snapshot
from core.sources.registry import open_snapshot, translate_errors
from core.sources.replicas import Replica
from core.sources.selection import Selection, Source, no_hash_key
from core.sources.stream import Stream
from core.sources.values import Column
from core.sources.version_sums import version_sums
from core.sources.waiting import ReadInterruptedError, Watchdog

T = TypeVar("T")

_CLOSE_SECONDS = 2


class Session:
    """A connection for reads, one at a time. A failed or unfinished read ends the session."""

    def __init__(
        self,
        url: URL,
        zone: str | None,
        check: Callable[[], object],
        timeout: timedelta,
        log: Callable[[str], None],
        datasets: Mapping[str, Dataset],
        hash_key: Callable[[], bytes],
        filtered: bool,
    ) -> None:
        self._url, self._zone, self._datasets, self._hash_key = url, zone, datasets, hash_key
        self._filtered = filtered
        self._watchdog = Watchdog(timeout, check, log, self.interrupt, self._waiting_for)
        self._reported: set[str] = set()
        self._closing = ExitStack()
        self._snapshot: Snapshot | None = None
        self._readers: dict[tuple[str, bool], Reader] = {}  # by dataset, and whether measured
        self._links: dict[Reader, list[parents.Link]] = {}
        self._unambiguous: set[str] = set()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()  # a connection must not be closed while it is cancelled

    @property
    def is_isolated(self) -> bool:
        """False for a source that cannot give several reads one snapshot."""
        return bool(self._snapshot and self._snapshot.is_isolated)

    @property
    def has_ended(self) -> bool:
        """Whether it was interrupted, or a read was left unfinished."""
        return self._watchdog.stopped.is_set()

    @property
    def can_miss_rows(self) -> bool:
        return bool(self._snapshot and self._snapshot.can_miss_rows)

    @property
    def replica(self) -> Replica | None:
        return self._snapshot.replica if self._snapshot else None

    def replayed_through(self) -> datetime | None:
        """None unless the source is a replica that is behind. BEGINNING if its lag is unknown."""
        return self._snapshot.replayed_through() if self._snapshot else None

    def hidden_lag(self) -> str:
        """Return why this replica's lag cannot be seen, or "" for any other source.

        Call it after the reads, since a subscription feeds only some tables.
        """
        return self._snapshot.hidden_lag() if self._snapshot else ""

    def check_dropped(self, dataset: Dataset, earlier: Iterable[str]) -> None:
        """Raise if a column that seems to have been dropped may only be hidden from the user."""
        reader = self._reader(dataset)
        known = {name.lower() for name in (*reader.names, *(c.name for c in reader.columns))}
        if gone := [name for name in earlier if dataset.reads(name) and name.lower() not in known]:
            self._call(lambda: reader.check_missing(gone))

    def table_names(self) -> list[str]:
        assert self._snapshot
        return sorted(self._call(self._snapshot.table_names))

    def schema(self, dataset: Dataset) -> pa.Schema:
        return pa.schema(each.field for each in self._reader(dataset).columns)

    def version_basis(self, dataset: Dataset) -> str | None:
        """Return `RowVersions.basis`, or None if the server has no row versions for the dataset.

        Call it before any read that involves versions.
        """
        reader = self._reader(dataset)
        reader.versions = self._call(reader.row_versions)
        return reader.versions.basis if reader.versions else None

    def version_sums(
        self, dataset: Dataset, selection: Selection, buckets: int
    ) -> list[Sequence[pa.Array]]:
        """Batches of bucket numbers, and the sums of those buckets' digests."""
        reader = self._reader(dataset)
        return self._call(lambda: version_sums(reader, selection, buckets))

    def columns(self, dataset: Dataset) -> list[Column]:
        return list(self._reader(dataset).columns)

    def column_names(self, dataset: Dataset) -> list[str]:
        """Return the names of all the source's columns for the dataset, without reading values."""
        reader = self._call(lambda: self._new_reader(dataset.model_copy(update={"columns": ()})))
        return reader.names or [each.name for each in reader.columns]

    def masks(self, dataset: Dataset) -> dict[str, Callable[[pa.Array], pa.Array]]:
        """Return each masked column's mask function, for values stored before it was masked."""
        return {each.name: each.mask for each in self._reader(dataset).columns if each.mask}

    @contextmanager
    def read(
        self, dataset: Dataset, selection: Selection | None = None, *, measure: bool = True
    ) -> Iterator[Stream]:
        """Read the dataset's selected rows as a stream.

        With `measure=False`, as for a preview, two scans are skipped unless this session has made
        them already: unsized decimals stay text, and parents' keys are not checked for uniqueness.
        """
        reader = self._reader(dataset, measure=measure)
        prepare = partial(Stream, reader, selection or Selection(), self._watchdog)
        # With a limit the rows are not counted first, so preparing does not wait for the source.
        stream = prepare() if selection and selection.limit else self._call(prepare)
        try:
            yield stream
        finally:
            self._threads += stream.threads
            if stream.threads and not stream.is_finished:
                self.interrupt()
        if measure and stream.is_finished and reader in self._links and not self.is_isolated:
            self._unambiguous.clear()  # a duplicate parent key may have appeared during the read
            self._call(lambda: self._check_links(reader))
        of = f" of {dataset.table}" if dataset.table else ""
        notes = {f"In column '{column}'{of}, {rule}." for column, rule in set(stream.rules)}
        for note in sorted(notes - self._reported):
            self._watchdog.log(note)
        self._reported |= notes

    def interrupt(self) -> None:
        """Cancel the read, from any thread. Reading then raises ReadInterruptedError."""
        self._watchdog.stopped.set()
        # The source may be gone already, which stops it as well.
        with self._lock, suppress(Exception):
            if self._snapshot:
                self._snapshot.interrupt()

    def _open(self) -> None:
        self._snapshot = open_snapshot(self._url, self._closing)

    def _waiting_for(self) -> str:
        return self._snapshot.waiting_for() if self._snapshot else ""

    def _reader(self, dataset: Dataset, *, measure: bool = True) -> Reader:
        def describe() -> Reader:
            reader = self._declared(dataset)
            if measure:
                reader.check_is_repeatable()
                reader.columns = columns.measured(reader)
            if dataset.parent:
                ancestors = map(parents.as_ancestor, dataset.ancestors(self._datasets))
                self._links[reader] = parents.join(reader, list(map(self._declared, ancestors)))
                if measure:
                    self._check_links(reader)
            reader.columns = [masks.masked(reader, each) for each in reader.columns]
            return reader

        text = dataset.model_dump_json()
        key = (text, measure or (text, True) in self._readers)
        if key not in self._readers:
            self._readers[key] = self._call(describe)
        return self._readers[key]

    def _new_reader(self, dataset: Dataset) -> Reader:
        assert self._snapshot
        return self._snapshot.reader(
            Source(self._url, self._zone, dataset, self._datasets, self._hash_key, self._filtered)
        )

    def _declared(self, dataset: Dataset) -> Reader:
        assert self._snapshot
        reader = self._new_reader(dataset)
        reader.columns = columns.declared(reader, self._snapshot)
        return reader

    def _check_links(self, reader: Reader) -> None:
        """Check that the parents' keys are unique. Each parent is scanned once for all children."""
        for link in self._links[reader]:
            for query in link.ambiguities():
                if query not in self._unambiguous:
                    link.check(query)
                    self._unambiguous.add(query)

    def _call(self, work: Callable[[], T]) -> T:
        """Run the work in a thread, so that a wait for a lock can time out or be stopped."""
        result: Future[T] = Future()

        def run() -> None:
            try:
                with translate_errors(self._url):
                    result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        if self._watchdog.stopped.is_set():
            raise ReadInterruptedError
        self._threads = [each for each in self._threads if each.is_alive()]
        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()
        cause = "the source to answer" if self._snapshot else "a connection to the source"
        self._watchdog.wait(lambda seconds: wait([result], seconds).done, cause)
        return result.result()

    def _close(self) -> None:
        """Close the connection once its queries end.

        If one will not stop, do so in the background.
        """

        def close_when_idle() -> None:
            for thread in self._threads:
                thread.join(1)
                if thread.is_alive():  # its query may have begun just after it was cancelled
                    self.interrupt()
                thread.join()
            with self._lock, suppress(Exception):
                self._snapshot = None
                self._closing.close()

        closer = threading.Thread(target=close_when_idle, name=ABANDONED_READ, daemon=True)
        closer.start()
        closer.join(_CLOSE_SECONDS)


@contextmanager
def connect(
    url: URL,
    zone: str | None,
    check: Callable[[], object] = lambda: None,
    timeout: timedelta = DEFAULT_TIMEOUT,
    log: Callable[[str], None] = lambda text: None,
    datasets: Mapping[str, Dataset] | None = None,
    hash_key: Callable[[], bytes] = no_hash_key,
    filtered: bool = False,
) -> Iterator[Session]:
    """Connect to a source and take its snapshot.

    `check` is called often, and may raise to stop the work. `log` is told what a read waits for,
    and each rule that changed a value. Parents are looked up in `datasets`.
    """
    session = Session(url, zone, check, timeout, log, datasets or {}, hash_key, filtered)
    try:
        session._call(session._open)
        yield session
    finally:
        session._close()


def connect_to(
    source: Source, check: Callable[[], object] = lambda: None, timeout: timedelta = DEFAULT_TIMEOUT
) -> AbstractContextManager[Session]:
    return connect(
        source.url,
        source.zone,
        check,
        timeout,
        datasets=source.datasets,
        hash_key=source.hash_key,
        filtered=source.filtered,
    )


@contextmanager
def read(
    source: Source, selection: Selection | None = None, check: Callable[[], object] = lambda: None
) -> Iterator[Stream]:
    """One read, in a session of its own."""
    with (
        connect_to(source, check) as session,
        session.read(source.dataset, selection) as stream,
    ):
        yield stream
