"""A SQLite file, opened read-only.

ADBC has its own copy of SQLite, and two copies in one process cannot see each other's locks,
so nothing here may open a source with `sqlite3`.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

import adbc_driver_sqlite
from adbc_driver_manager import AdbcConnection
from sqlalchemy import URL

from core.errors import InputError, unknown
from core.sources import adbc
from core.sql import quoted


class MissingFileError(InputError):
    can_pass = True  # its share may be out of reach, or its sender may be replacing it


class Database:
    def __init__(self, url: URL, closing: ExitStack) -> None:
        path = Path((url.database or "").removeprefix("file:")).resolve()
        if not path.is_file():
            raise MissingFileError(f"There is no SQLite file at {path}.")
        # SQLite wants a network share's server in the path, where `as_uri` does not put it.
        slash = "" if path.as_posix().startswith("/") else "/"
        uri = f"file://{slash}{quote(path.as_posix())}?mode=ro"
        database = closing.enter_context(adbc_driver_sqlite.connect(uri))
        self.connection = closing.enter_context(AdbcConnection(database))
        self.rows("PRAGMA busy_timeout = 30000")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with adbc.query(self.connection, sql) as batches:
            return list(zip(*(each.to_pylist() for each in batches.read_all()), strict=True))

    def tables(self) -> list[str]:
        listed = self.rows("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        return [name for (name,) in listed if not name.startswith("sqlite_")]

    def kind_of(self, name: str) -> str:
        """`table`, `view`, `virtual`, or `keyed` for a table without rowids.

        It raises if there is no such table. SQLite ignores letter case.
        """
        found = self.rows(f"PRAGMA main.table_list({quoted(name)})")
        if not found or name.lower().startswith("sqlite_"):
            raise unknown("table", name, self.tables())
        _, _, kind, _, is_keyed, _ = found[0]
        return "keyed" if is_keyed else str(kind)

    def version(self) -> int:
        """Return a number that changes whenever another connection commits."""
        return int(self.rows("PRAGMA data_version")[0][0])

    def hold_snapshot(self) -> None:
        adbc.execute(self.connection, "BEGIN")
        self.rows("SELECT count(*) FROM sqlite_master")
