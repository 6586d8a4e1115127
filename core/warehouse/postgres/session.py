"""One connection to a PostgreSQL warehouse: its settings, its waits for locks, and its errors."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from zlib import crc32

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus
from sqlalchemy import URL

from core import libpq
from core.model.sources import DEFAULT_LOCK_TIMEOUT
from core.sources import transient
from core.warehouse.base import StatementError, WarehouseError, WriterLease
from core.warehouse.damage import LostError
from core.warehouse.ownership import OLD_FENCES, TABLES
from core.warehouse.postgres import locks
from core.warehouse.postgres.missing import database_is_gone
from core.warehouse.sql import literal

_SAVEPOINT = "bynine"
_MARK_OR_QUOTED = re.compile(r"""\?|"[^"]*"|'[^']*'""")

_SETTINGS = libpq.settings(
    "SESSION",
    # This frees the tables that a paused worker was reading. The one that it was writing is freed
    # by the next writer, which ends its session.
    idle_in_transaction_session_timeout="10min",
    # The server's defaults suit small queries on spinning disks, and make a merge scan the table.
    work_mem="64MB",
    random_page_cost="1.1",
    jit="off",
)
# Users' SQL finds names in the workspace's schema first. It never finds another workspace's
# tables, so that development can neither read nor drop production's by mistake.
_SEARCH_PATH = f"""
SELECT set_config('search_path', concat_ws(', ', quote_ident({{schema}}), (
    SELECT string_agg(quote_ident(name), ', ' ORDER BY place)
    FROM unnest(current_schemas(false)) WITH ORDINALITY AS path (name, place)
    WHERE to_regclass(quote_ident(name) || '.{TABLES}') IS NULL
        AND to_regclass(quote_ident(name) || '.{OLD_FENCES}') IS NULL
)), false)"""

_TOO_WIDE = (
    "PostgreSQL holds at most 1,600 columns, and about 1,000 numbers in a row. Leave some columns "
    "out, as a dataset's `columns` or `exclude` does, or use a DuckDB warehouse."
)
_ADVICE = {
    "23503": "A foreign key does not allow this change. Mend the rows, or drop the constraint.",
    "54011": _TOO_WIDE,
}


class Session:
    """A lazy connection: it opens on first use, and again after `close`."""

    def __init__(self, url: URL, lease: WriterLease) -> None:
        self.url, self._lease = libpq.without_own_options(url), lease
        self.chosen_schema = str(url.query.get(libpq.SCHEMA, ""))
        seconds = url.query.get(libpq.LOCK_SECONDS)
        self.timeout = timedelta(seconds=float(str(seconds))) if seconds else DEFAULT_LOCK_TIMEOUT
        # Other sessions see it in our application name, and so know the same workspace's writers.
        self.owner_mark = f"{crc32(lease.owner.text.encode()):08x}"
        self._borrowed: libpq.Borrowed | None = None

    @property
    def connection(self) -> psycopg.Connection[Any]:
        if self._borrowed is None:
            self.open()
        assert self._borrowed
        return self._borrowed.connection

    def open(self, query: str = "SELECT") -> list[Any]:
        """Connect and set the session up. Returns the rows of a query made in the same trip."""
        try:
            self._borrowed = libpq.Borrowed(libpq.address(self.url, connect_timeout=10))
            if libpq.is_transaction_pooled(self._borrowed.connection, self.url):
                raise WarehouseError(f"The warehouse {libpq.NEEDS_SESSIONS}")
        except psycopg.Error as error:
            kind = LostError if database_is_gone(self.url, error) else WarehouseError
            failure = kind(f"The warehouse cannot be reached: {error}")
            failure.can_pass = kind is not LostError and transient.can_pass(error, self.url)
            raise failure from error
        fence = self._lease.fence
        name = "bynine" if fence is None else f"bynine {fence} {self.owner_mark}"
        statements = [*_SETTINGS, f"SET application_name = {literal(name)}"]
        if self.chosen_schema:
            statements.append(_SEARCH_PATH.format(schema=literal(self.chosen_schema)))
        statements += [query, locks.setting(locks.ATTEMPT_SECONDS)]
        with self.errors():
            return self.connection.execute("; ".join(statements)).set_result(-2).fetchall()

    def close(self) -> None:
        borrowed, self._borrowed = self._borrowed, None
        if borrowed:
            borrowed.close()

    def interrupt(self) -> None:
        if borrowed := self._borrowed:
            with suppress(psycopg.Error):
                borrowed.cancel(5)

    def run(
        self,
        sql: str,
        parameters: Sequence[object] = (),
        *,
        alone: bool = False,
        binary: bool = False,
    ) -> psycopg.Cursor[Any]:
        """Run statements, retrying while they time out on a lock. Return the last result.

        Users' SQL is sent `alone`, so that an error quotes nothing else.
        """
        if parameters:
            escaped = sql.replace("%", "%%")
            sql = _MARK_OR_QUOTED.sub(lambda found: "%s" if found[0] == "?" else found[0], escaped)
        connection, wait, sent = self.connection, None, sql
        in_transaction = connection.info.transaction_status == TransactionStatus.INTRANS
        if in_transaction and (alone or parameters):
            connection.execute(f"SAVEPOINT {_SAVEPOINT}")
        elif in_transaction:
            sent = f"SAVEPOINT {_SAVEPOINT}; {sql}"
        while True:
            began = time.monotonic()
            try:
                cursor = connection.execute(sent, parameters or None, binary=binary)
                break
            except errors.LockNotAvailable:
                if not self._undo_attempt(in_transaction):
                    raise
            seconds_lost, sent = time.monotonic() - began, sql
            wait = wait or self.wait_for(sql)
            wait.pause()
            connection.execute(locks.setting(wait.next_attempt(seconds_lost)))
        if wait:
            connection.execute(locks.setting(locks.ATTEMPT_SECONDS))
        return cursor.set_result(-1)

    def wait_for(self, sql: str) -> locks.Wait:
        return locks.Wait(self.connection, self._lease, self.timeout, sql)

    def whole_wait(self) -> str:
        """Return a SET that allows the whole lock timeout in one wait.

        It is for a statement that cannot be retried, and that blocks no reader.
        """
        return locks.setting(self.timeout.total_seconds(), "LOCAL")

    def _undo_attempt(self, in_transaction: bool) -> bool:
        """Roll back a failed attempt. Return False if a user's SQL had committed part of it."""
        if not in_transaction:
            self.connection.rollback()
            return True
        with suppress(errors.NoActiveSqlTransaction, errors.InvalidSavepointSpecification):
            self.connection.execute(f"ROLLBACK TO {_SAVEPOINT}")
            return True
        return False

    @contextmanager
    def errors(self) -> Iterator[None]:
        self._lease.check()  # an interrupt between two statements stops neither
        try:
            yield
        except psycopg.Error as error:
            self._lease.check()
            failure = _translated(error)
            failure.can_pass = failure.can_pass or transient.can_pass(error, self.url)
            raise failure from error


def _translated(error: psycopg.Error) -> WarehouseError:
    text = str(error).strip()
    if error.diag.source_function == "RelationGetBufferForTuple" and error.sqlstate == "54000":
        return StatementError(f"{error.diag.message_primary}. {_TOO_WIDE}")  # "row is too big"
    if advice := _ADVICE.get(error.sqlstate or ""):
        return StatementError(f"{text}\n{advice}")
    if isinstance(error, errors.LockNotAvailable):
        return locks.LockTimeoutError(f"Another session holds a lock that this needs: {text}")
    return (WarehouseError if isinstance(error, psycopg.OperationalError) else StatementError)(text)
