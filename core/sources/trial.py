"""Trying whether many datasets can be read, for `doctor` and `apply --check`.

Connecting costs more than reading a small table, so one session serves dataset after dataset.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import pyarrow as pa
from sqlalchemy import URL

from core.errors import BynineError
from core.model.sources import Connection, Dataset
from core.sources import profiling
from core.sources.session import Session, connect

_LOCK_TIMEOUT = timedelta(seconds=30)
# A session keeps its snapshot, and a lock on each table that it has read, until it is closed.
_MAX_USES = 100
_MAX_SESSION_SECONDS = 2
# A read that is left unfinished ends its session, so a small table is read to its end.
_SMALL_BYTES = 2**18
_FINISHING_SECONDS = 0.25


class _OutOfTimeError(BynineError):
    pass


class Trial:
    """Close it when done. One dataset's failure does not affect the next."""

    def __init__(self, datasets: Mapping[str, Dataset], hash_key: Callable[[], bytes]) -> None:
        self._datasets, self._hash_key = datasets, hash_key
        self._closing = ExitStack()
        self._session: Session | None = None
        self._connection: Connection | None = None
        self._uses = 0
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
                session.read(dataset, measure=False) as stream,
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
            or self._uses >= _MAX_USES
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
            self._connection, self._uses, self._opened_at = connection, 0, time.monotonic()
        self._uses += 1
        try:
            yield self._session
        except BaseException:
            self.close()  # after an error, PostgreSQL refuses the rest of the transaction
            raise

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            seconds = profiling.TIMEOUT_SECONDS
            raise _OutOfTimeError(f"No rows came within {seconds:g} seconds.")
