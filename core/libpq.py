"""Shared PostgreSQL helpers: addresses, session settings, pooled connections and pooler checks."""

import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL

from core import pool

if TYPE_CHECKING:
    import psycopg

NEEDS_SESSIONS = (
    "is behind a pooler in transaction mode, such as PgBouncer, which would pass bynine's settings "
    "and locks on to other programs. Connect to PostgreSQL's own port, or to a pool with "
    "pool_mode = session."
)
_PROBE_SECONDS = 2
# A warehouse's URL carries its settings as these options, which are bynine's and not libpq's.
SCHEMA, LOCK_SECONDS = "bynine_schema", "bynine_lock_seconds"

# Settings that make values' text forms independent of how the server, the role or this machine is
# set up.
_EXACT_TEXT = {
    "timezone": "UTC",
    "datestyle": "ISO, YMD",
    "intervalstyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
}
_IS_SUBSCRIBER = "EXISTS (SELECT FROM pg_subscription_rel)"  # which came with PostgreSQL 10

_session_urls: set[URL] = set()  # those known to give each client its own session


def settings(scope: str = "LOCAL", **others: str) -> list[str]:
    return [f"SET {scope} {name} = '{value}'" for name, value in (_EXACT_TEXT | others).items()]


def address(url: URL, **defaults: str | int) -> str:
    """The URL as a libpq keyword string, since libpq would misread spaces in the URL form."""
    from psycopg.conninfo import make_conninfo  # slow to load, and `settings` needs none of it

    options = {
        **defaults,
        **url.translate_connect_args(username="user", database="dbname"),
        **{
            name: ",".join(values)
            for name, values in without_own_options(url).normalized_query.items()
        },
        "client_encoding": "UTF8",
    }
    return make_conninfo("", **options)


def without_own_options(url: URL) -> URL:
    return url.difference_update_query([SCHEMA, LOCK_SECONDS])


def database_id(url: URL) -> str:
    """An id for the database that is the same through any host name, pooler or standby."""
    query = "SELECT system_identifier, current_database() FROM pg_control_system()"
    with closing(Borrowed(address(url, connect_timeout=10))) as borrowed:
        return str(borrowed.connection.execute(query).fetchone())


def last_rows(connection: "psycopg.Connection[Any]", statements: Sequence[str]) -> list[Any]:
    """Run the statements in one round trip, and return the last one's rows."""
    return connection.execute("; ".join(statements)).set_result(-1).fetchall()


class Borrowed:
    """An autocommit connection from the process's pool. If still healthy, it returns on close."""

    def __init__(self, address: str) -> None:
        import psycopg

        self._address, self._lock = address, threading.Lock()
        self._is_cancelled = self._is_returned = False
        while kept := pool.take(address):
            with suppress(psycopg.Error):  # the server may have ended it meanwhile
                self._use(kept)
                return
        self._use(psycopg.connect(address, autocommit=True, prepare_threshold=None))

    def _use(self, connection: "psycopg.Connection[Any]") -> None:
        try:
            subscribes = _IS_SUBSCRIBER if connection.info.server_version >= 100_000 else "FALSE"
            asked = connection.execute(
                f"SELECT pg_backend_pid(), pg_is_in_recovery(), {subscribes}"
            )
            [(self.process, self.is_replica, self.is_subscriber)] = asked.fetchall()
        except BaseException:
            connection.close()
            raise
        self.connection = connection

    def cancel(self, seconds: float) -> None:
        """Cancel the running query, from any thread. It never affects the next borrower."""
        with self._lock:
            if self._is_returned:
                return
            self._is_cancelled = True
        self.connection.cancel_safe(timeout=seconds)

    def close(self) -> None:
        from psycopg import Error, pq

        with self._lock:
            self._is_returned = True
        connection = self.connection
        with suppress(Error):
            if connection.info.transaction_status != pq.TransactionStatus.ACTIVE:
                connection.rollback()  # a pooler discards a connection left in a transaction
                # Keep only a direct connection. A pooler may have other clients waiting for this
                # one.
                if not self._is_cancelled and self.process == connection.info.backend_pid:
                    connection.execute("DISCARD ALL")
                    pool.keep(self._address, connection)
                    return
        connection.close()


def is_transaction_pooled(connection: "psycopg.Connection[Any]", url: URL) -> bool:
    """Whether a pooler shares its server process with others. It must be in autocommit."""
    if url in _session_urls:
        return False
    # A pooler reports a made-up process id, so a mismatch shows that there is one.
    if _process(connection) != connection.info.backend_pid and _is_shared(connection, url):
        return True
    _session_urls.add(url)
    return False


def _is_shared(connection: "psycopg.Connection[Any]", url: URL) -> bool:
    """Probe with a second client. In session mode, each keeps one server process to itself."""
    theirs: list[int] = []

    def probe() -> None:
        with (
            suppress(Exception),
            closing(connection.connect(address(url), autocommit=True)) as other,
        ):
            theirs.extend(_process(other) for _ in range(3))

    ours = {_process(connection) for _ in range(3)}
    (thread := threading.Thread(target=probe, daemon=True)).start()
    thread.join(_PROBE_SECONDS)
    ours.add(_process(connection))
    return len(ours) > 1 or len(set(theirs)) > 1 or not ours.isdisjoint(theirs)


def _process(connection: "psycopg.Connection[Any]") -> int:
    return int(connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0])
