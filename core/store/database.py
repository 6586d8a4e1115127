"""The connection to the store, on SQLite or PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Executable, create_engine, event
from sqlalchemy.exc import OperationalError
from sqlmodel import Session, SQLModel

from core import libpq
from core.errors import BynineError

# Named constraints are the only kind that a later migration can alter on SQLite.
SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}

SQLITE_SETTINGS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
_BEGIN_LOCKED = f"BEGIN; SELECT pg_advisory_xact_lock({0x62796E696E65})"

Row = TypeVar("Row", bound=SQLModel)


class StoreUnavailableError(BynineError):
    """The store is down, full or locked. Trying again later may work."""

    can_pass = True


class Store:
    """The store's database. One lock serialises writes, so a check and its write cannot race."""

    def __init__(self, url: URL, *, autocommit: bool = True) -> None:
        """With `autocommit`, only `write` begins a transaction, saving reads two round trips."""
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # Threads of one process wait on this lock first. It is faster than the database's lock, and
        # they hold no connection while they wait.
        self._write_lock = threading.Lock()
        if self.is_sqlite:
            self.engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1)
            event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            self.engine = create_engine(
                url.set(drivername="postgresql+psycopg"),
                connect_args={"connect_timeout": 10},
                isolation_level="AUTOCOMMIT" if autocommit else None,
                pool_pre_ping=True,
                pool_size=10,
                max_overflow=10,
            )
            event.listen(self.engine, "connect", self._prepare_postgres, insert=True)

    def _prepare_postgres(self, connection: Any, _: object) -> None:
        connection.autocommit = True
        if libpq.is_transaction_pooled(connection, self.url):
            connection.close()
            raise BynineError(f"The store {libpq.NEEDS_SESSIONS}")
        # A paused process must not keep the write lock from the others.
        settings = libpq.settings("SESSION", idle_in_transaction_session_timeout="20s")
        connection.execute("; ".join(settings))
        connection.autocommit = False

    @contextmanager
    def read(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                yield session
        except OperationalError as error:
            raise StoreUnavailableError(f"The store is not available: {error.orig}") from error

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One short transaction, committed on leaving. Never open one inside another."""
        with self._write_lock, self.read() as session:
            self.lock(session.connection())
            yield session
            session.commit()

    def lock(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _BEGIN_LOCKED)

    def close(self) -> None:
        self.engine.dispose()


def by_id(session: Session, table: type[Row], id: int) -> Row | None:
    """The row with this id, or None. An id too large for the column is None, not an error."""
    return session.get(table, id) if 0 < id < 2**31 else None


def upsert(session: Session, table: type[SQLModel], **values: object) -> None:
    """Insert or update a row, in a fifth of the time that `session.merge` takes.

    Objects that the session has already loaded do not see the change.
    """
    connection = session.connection()
    connection.execute(_upsert(connection.dialect.name, table, tuple(values)), values)


@cache
def _upsert(dialect: str, table: type[SQLModel], names: tuple[str, ...]) -> Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    key, changed = insert.table.primary_key, {name: insert.excluded[name] for name in names}
    statement: Executable = insert.on_conflict_do_update(index_elements=key, set_=changed)
    return statement


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `Store.lock` begins transactions
    connection.executescript(SQLITE_SETTINGS)
