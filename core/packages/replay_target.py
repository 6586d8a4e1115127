"""The DuckDB or SQLite file that a series is replayed into."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
from adbc_driver_sqlite import dbapi

from core.errors import BynineError, InputError
from core.packages.manifest import DELETED_AT, Contents
from core.packages.writers import sqlite
from core.sql import quoted

_PROGRESS = "_bynine_replay"
_STAGE = "_bynine_stage"
_MAX_DUCKDB_DIGITS = 38

Batches = Iterable[pa.RecordBatch]


class Position(NamedTuple):
    """The last package that was applied to a table."""

    series: str
    slice: str
    sequence: int
    id: int


class Target(ABC):
    instant_type: str

    def __init__(self, connection: Any) -> None:
        self._connection, self._execute = connection, connection.execute
        self._execute(
            f"CREATE TABLE IF NOT EXISTS {_PROGRESS} "
            "(dataset TEXT, series TEXT, slice TEXT, sequence BIGINT, id BIGINT)"
        )

    @abstractmethod
    def _create(self, table: str, schema: pa.Schema, rows: Batches, key: Sequence[str]) -> None: ...

    def positions(self) -> dict[str, Position]:
        rows = self._execute(f"SELECT * FROM {_PROGRESS}").fetchall()
        return {dataset: Position(*rest) for dataset, *rest in rows}

    def has(self, table: str) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE lower(name) = lower(?)"  # DuckDB has it too
        return bool(self._execute(query, [table]).fetchall())

    @contextmanager
    def transaction(self, *, start_again: bool) -> Iterator[None]:
        """One that fails is rolled back when the file is closed."""
        self._execute("BEGIN")
        if start_again:
            self._execute(f"DELETE FROM {_PROGRESS}")
        yield
        self._execute("COMMIT")

    def advance(self, table: str, position: Position) -> None:
        self._execute(f"DELETE FROM {_PROGRESS} WHERE dataset = ?", [table])
        self._execute(f"INSERT INTO {_PROGRESS} VALUES (?, ?, ?, ?, ?)", [table, *position])

    def replace(self, table: str, contents: Contents, schema: pa.Schema, rows: Batches) -> None:
        self._execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self._create(table, schema, rows, contents.key)
        if contents.deletes == "mark":
            self._execute(
                f"ALTER TABLE {quoted(table)} ADD COLUMN {DELETED_AT} {self.instant_type}"
            )

    def replace_keeping(
        self, table: str, contents: Contents, schema: pa.Schema, rows: Batches, aside: str
    ) -> bool:
        """Replace the table, and save the rows that it loses in `aside`. Returns whether any were.

        They cannot stay in the table, since a full package does not say which of them the source
        has deleted, and which have moved to another tenant.
        """
        name, saved = quoted(table), quoted(aside)
        self._execute(f"CREATE TABLE {saved} AS SELECT * FROM {name}")
        columns = self._execute(f"SELECT * FROM {saved} LIMIT 0").description
        self.replace(table, contents, schema, rows)
        if {each[0].lower() for each in columns}.issuperset(map(str.lower, contents.identity)):
            # As text, since the key may have changed its type.
            key = ", ".join(f"coalesce(CAST({quoted(n)} AS TEXT), '')" for n in contents.identity)
            self._execute(f"DELETE FROM {saved} WHERE ({key}) IN (SELECT {key} FROM {name})")
        if self._execute(f"SELECT 1 FROM {saved} LIMIT 1").fetchall():
            return True
        self._execute(f"DROP TABLE {saved}")
        return False

    def upsert(self, table: str, contents: Contents, schema: pa.Schema, rows: Batches) -> None:
        with self._staged(schema, rows):
            self._execute(f"DELETE FROM {quoted(table)} WHERE {_is_staged(contents)}")
            columns = _listed(schema.names)
            self._execute(f"INSERT INTO {quoted(table)} ({columns}) SELECT * FROM {_STAGE}")

    def delete(self, table: str, contents: Contents, schema: pa.Schema, keys: Batches) -> None:
        name = quoted(table)
        with self._staged(schema, keys):
            if DELETED_AT in schema.names:
                is_same = f"({_identity(contents, f'{name}.')}) = ({_identity(contents, 's.')})"
                mark = f"UPDATE {name} SET {DELETED_AT} = s.{DELETED_AT}"
                self._execute(f"{mark} FROM {_STAGE} s WHERE {is_same}")
                self._execute(f"DELETE FROM {_STAGE} WHERE {DELETED_AT} IS NOT NULL")
            self._execute(f"DELETE FROM {name} WHERE {_is_staged(contents)}")

    @contextmanager
    def _staged(self, schema: pa.Schema, rows: Batches) -> Iterator[None]:
        self._create(_STAGE, schema, rows, ())
        yield
        self._execute(f"DROP TABLE {_STAGE}")


class _Sqlite(Target):
    instant_type = "TEXT"

    def _create(self, table: str, schema: pa.Schema, rows: Batches, key: Sequence[str]) -> None:
        sqlite.fill(self._connection, table, schema, rows)
        if key:
            index = quoted(f"_bynine_key_{table}")
            self._execute(f"CREATE INDEX {index} ON {quoted(table)} ({_listed(key)})")


class _DuckDb(Target):
    instant_type = "TIMESTAMPTZ"

    def _create(self, table: str, schema: pa.Schema, rows: Batches, key: Sequence[str]) -> None:
        held = pa.schema(f.with_type(pa.string()) if _is_too_wide(f.type) else f for f in schema)
        reader = pa.RecordBatchReader.from_batches(held, (batch.cast(held) for batch in rows))
        self._connection.register("_bynine_rows", reader)
        self._execute(f"CREATE TABLE {quoted(table)} AS SELECT * FROM _bynine_rows")
        self._connection.unregister("_bynine_rows")


@contextmanager
def opened(path: Path) -> Iterator[Target]:
    if (suffix := path.suffix.lower()) not in (".duckdb", ".sqlite"):
        raise InputError(f"{path} must end in .duckdb or .sqlite.")
    try:
        if suffix == ".sqlite":
            with sqlite.opened(path) as connection:
                yield _Sqlite(connection)
        else:
            options: dict[str, Any] = {
                "storage_compatibility_version": "v1.0.0",  # so that older clients open it
                "autoinstall_known_extensions": False,
            }
            with duckdb.connect(path, config=options) as database:
                yield _DuckDb(database)
    except (dbapi.Error, duckdb.Error) as error:
        raise BynineError(f"{path} could not be brought up to date: {error}") from error


def _is_too_wide(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) and kind.precision > _MAX_DUCKDB_DIGITS)


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(map(quoted, columns))


def _identity(contents: Contents, prefix: str = "") -> str:
    """A slice may be null or empty, and those are the same."""
    names = {name: f"{prefix}{quoted(name)}" for name in contents.identity}
    if column := contents.slice_column:
        names[column] = f"coalesce(CAST({names[column]} AS TEXT), '')"
    return ", ".join(names.values())


def _is_staged(contents: Contents) -> str:
    return f"({_identity(contents)}) IN (SELECT {_identity(contents)} FROM {_STAGE})"
