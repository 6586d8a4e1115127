"""Trying whether many datasets can be read, for `doctor` and `apply --check`.

Connecting costs more than reading a small table, so one session serves dataset after dataset.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import pyarrow as pa
from sqlalchemy import URL

from core.errors import BynineError
from core.model.definitions import Definitions
from core.model.sources import Connection, Dataset
from core.sources import profiling
from core.sources.selection import Selection
from core.sources.session import Session, connect
from core.sources.waiting import ReadInterruptedError

_LOCK_TIMEOUT = timedelta(seconds=30)
# A session keeps its snapshot, and a lock on each table that it has read, until it is closed.
_MAX_SESSION_DATASETS = 100
_MAX_SESSION_SECONDS = 2
# With two, the server answers one session while this process works on the other's rows.
_MAX_SESSIONS = 2
# A read that is left unfinished ends its session, so it asks for few rows and takes them all.
_FIRST_ROWS = Selection(limit=1000)
_SMALL_BYTES = 2**20
_FINISHING_SECONDS = 0.25


class _OutOfTimeError(BynineError):
    pass


@dataclass
class Result:
    schema: pa.Schema | None = None  # if it was asked for, and could be found
    has_rows: bool = False
    error: BynineError | OSError | None = None


def try_datasets(
    definitions: Definitions,
    names: Sequence[str],
    url_of: Callable[[Connection], URL],
    hash_key: Callable[[], bytes],
    *,
    with_schemas: bool = False,
) -> dict[str, Result]:
    """Read the first rows of each of these datasets. The results are in the order of `names`."""
    stopped = threading.Event()
    url_named = cache(lambda name: url_of(definitions.connections[name]))

    def try_group(group: Sequence[str]) -> list[Result]:
        results = []
        with closing(Trial(definitions.datasets, hash_key, stopped)) as trial:
            for dataset in (definitions.datasets[name] for name in group):
                results.append(result := Result())
                connection = definitions.connections[dataset.connection]
                try:
                    url = url_named(dataset.connection)
                    if with_schemas:
                        result.schema = trial.schema(url, connection, dataset)
                    result.has_rows = trial.has_rows(url, connection, dataset)
                except (BynineError, OSError) as error:
                    result.error = error
                if stopped.is_set():
                    break
        return results

    size = _MAX_SESSION_DATASETS
    groups = [names[first : first + size] for first in range(0, len(names), size)]
    with ThreadPoolExecutor(min(_MAX_SESSIONS, definitions.settings.parallel_steps)) as threads:
        try:
            results = [result for group in threads.map(try_group, groups) for result in group]
        finally:
            stopped.set()  # after Ctrl-C, the threads must not go on waiting for a source
    return dict(zip(names, results, strict=True))


class Trial:
    """Test reads of many datasets. One failure does not affect the next. Close it when done."""

    def __init__(
        self,
        datasets: Mapping[str, Dataset],
        hash_key: Callable[[], bytes],
        stopped: threading.Event,
    ) -> None:
        self._datasets, self._hash_key, self._stopped = datasets, hash_key, stopped
        self._closing = ExitStack()
        self._session: Session | None = None
        self._connection: Connection | None = None
        self._opened_at = 0.0
        self._deadline = math.inf

    def schema(self, url: URL, connection: Connection, dataset: Dataset) -> pa.Schema:
        self._deadline = math.inf  # it may have to measure a column
        with self._session_for(url, connection) as session:
            return session.schema(dataset)

    def has_rows(self, url: URL, connection: Connection, dataset: Dataset) -> bool:
        """Reads the first rows, and raises whatever is wrong with them."""
        self._deadline, size, rows = time.monotonic() + profiling.TIMEOUT_SECONDS, 0, 0
        try:
            with (
                self._session_for(url, connection) as session,
                session.read(dataset, _FIRST_ROWS, measure=False) as stream,
            ):
                for batch in stream:
                    size, rows = size + batch.nbytes, rows + batch.num_rows
                    if size > _SMALL_BYTES:
                        break
                    self._deadline = min(self._deadline, time.monotonic() + _FINISHING_SECONDS)
        except _OutOfTimeError:
            if not rows:
                raise
        return rows > 0

    def close(self) -> None:
        self._session = None
        self._closing.close()

    @contextmanager
    def _session_for(self, url: URL, connection: Connection) -> Iterator[Session]:
        if (
            self._session is None
            or self._session.has_ended
            or connection is not self._connection
            or time.monotonic() - self._opened_at > _MAX_SESSION_SECONDS
        ):
            self.close()
            self._session = self._closing.enter_context(
                connect(
                    url,
                    connection.zone,
                    self._check_deadline,
                    _LOCK_TIMEOUT,
                    datasets=self._datasets,
                    hash_key=self._hash_key,
                    filtered=connection.filtered,
                )
            )
            self._connection, self._opened_at = connection, time.monotonic()
        try:
            yield self._session
        except BaseException:
            self.close()  # after an error, PostgreSQL refuses the rest of the transaction
            raise

    def _check_deadline(self) -> None:
        if self._stopped.is_set():
            raise ReadInterruptedError
        if time.monotonic() > self._deadline:
            seconds = profiling.TIMEOUT_SECONDS
            raise _OutOfTimeError(f"No rows came within {seconds:g} seconds.")
