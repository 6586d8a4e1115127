"""package.sqlite, with a table for each dataset."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_sqlite import dbapi

from core.errors import BynineError
from core.packages.split import overlapped
from core.packages.tables import CannotHoldError, PackageTable, as_doubles, as_text, check_columns
from core.sql import quoted

_MAX_COLUMNS = 2000


def check(dataset: str, schema: pa.Schema, rows: int) -> None:
    check_columns("sqlite", dataset, schema, _MAX_COLUMNS)
    if dataset.lower().startswith("sqlite_"):
        raise CannotHoldError("sqlite", dataset, "names that start with sqlite_ are reserved")


def write(folder: Path, tables: Sequence[PackageTable]) -> None:
    try:
        with opened(folder / "package.sqlite") as database:
            # A package that is cut short is thrown away whole, so it needs no journal.
            for statement in ("PRAGMA journal_mode = OFF", "PRAGMA synchronous = OFF", "BEGIN"):
                database.execute(statement).fetchall()
            for table in tables:
                fill(database, table.name, table.schema, table.batches())
            database.execute("COMMIT")
    except dbapi.Error as error:
        raise BynineError(f"package.sqlite could not be written: {error}.") from error


@contextmanager
def opened(path: Path) -> Iterator[dbapi.Cursor]:
    """Through ADBC, which takes Arrow columns three times as fast as `sqlite3` takes rows."""
    with dbapi.connect(str(path.absolute()), autocommit=True) as file, file.cursor() as cursor:
        cursor.execute("PRAGMA busy_timeout = 5000").fetchall()
        yield cursor


def fill(
    database: dbapi.Cursor, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    """Make a table of these rows."""
    columns = ", ".join(f"{quoted(f.name)} {_declared(f.type)}" for f in schema)
    database.execute(f"CREATE TABLE {quoted(name)} ({columns})")

    def insert(bound: tuple[str, pa.RecordBatch]) -> None:
        database.executemany(f"INSERT INTO {quoted(name)} VALUES ({bound[0]})", bound[1])

    overlapped((_bound(batch) for batch in batches if batch.num_rows), insert)


def _declared(kind: pa.DataType) -> str:
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        return "INTEGER"
    if pa.types.is_floating(kind):
        return "REAL"
    return "BLOB" if pa.types.is_binary(kind) else "TEXT"


def _bound(batch: pa.RecordBatch) -> tuple[str, pa.RecordBatch]:
    """Each column's placeholder, and the values for those."""
    places, values = [], []
    for column in batch:
        declared, place = _declared(column.type), "?"
        if declared == "REAL" and (is_nan := pc.is_nan(column := as_doubles(column))).true_count:
            place = "iif(?, 'NaN', ?)"  # SQLite would store a NaN as a null
            values.append(is_nan)
        places.append(place)
        values.append(as_text(column) if declared == "TEXT" else column)
    return ", ".join(places), pa.record_batch(values, list(map(str, range(len(values)))))
