"""SQLite, through ADBC. Any column may hold any value, so declared types are checked."""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, time
from typing import Any

import pyarrow as pa
from adbc_driver_manager import Error as AdbcError
from sqlalchemy import URL

from core.errors import InputError
from core.sources import adbc
from core.sources.reader import (
    BATCH_BYTES,
    WIDEST_OFFSET,
    Partition,
    Reader,
    Snapshot,
    one_of,
    subquery,
    wall_bound,
)
from core.sources.selection import Source
from core.sources.sqlite_file import Database
from core.sources.times import LAST_EPOCH
from core.sources.values import INSTANT, Column, InexactError
from core.sql import quoted

# The first match wins. The last four follow SQLite's own rules of affinity.
_DECLARED = [
    ("DATETIME|TIMESTAMP", INSTANT),
    ("^DATE$", pa.date32()),
    ("^BOOL", pa.bool_()),
    ("INTERVAL|POINT|JSON|UUID|GUID|TIME|STRING|ENUM", pa.string()),
    ("INT", pa.int64()),
    ("CHAR|CLOB|TEXT", pa.string()),
    ("BLOB|BINARY", pa.binary()),
    ("REAL|FLOA|DOUB|NUMERIC|NUMBER|DEC|MONEY", pa.float64()),
]
# ADBC infers each column's type from the first row, so each query starts with a dummy row.
_FIRST_ROW = {pa.int64(): "0", pa.float64(): "0.5", pa.string(): "''", pa.binary(): "x''"}
_FIRST_EPOCH, _JULIAN_DAYS = 10**8, range(2_415_000, 2_490_000)
_ROWS_WORTH_SPLITTING = 100_000


class SqliteSnapshot(Snapshot):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._database, second = Database(url, closing), Database(url, closing)
        version = second.version()
        # Do not wait: a writer may itself be waiting for our first connection.
        second.rows("PRAGMA busy_timeout = 0")
        self._database.hold_snapshot()
        # The second connection sees the very same rows, unless a writer got in between.
        self._second: Database | None = None
        with suppress(OSError, AdbcError):
            second.hold_snapshot()
            self._second = second if second.version() == version else None

    def reader(self, source: Source) -> Reader:
        return SqliteReader(source, self._database, self._second)

    def table_names(self) -> list[str]:
        listed = self._database.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [name for (name,) in listed if not name.startswith("sqlite_")]

    def interrupt(self) -> None:
        """ADBC cannot stop SQLite inside a batch; the stream stops asking for more."""


class SqliteReader(Reader):
    bytes_literal = "x'{}'"

    def __init__(self, source: Source, database: Database, second: Database | None) -> None:
        super().__init__(source)
        self._database, self._second = database, second
        table = source.dataset.table
        self._kind = database.kind_of(table) if table else "query"
        self.relation = f"{quoted(table)} src" if table else subquery(source.dataset)
        declared = self._declared()
        types = {name: _declared_type(declared[name]) for name in self.taken(list(declared))}
        for name in types:
            if wanted := source.dataset.types.get(name):
                types[name] = _overridden(types[name], wanted)
            elif name in source.dataset.cursors:
                types[name] = pa.int64() if self._is_counter(name, types[name]) else INSTANT
        types |= self._found([name for name, kind in types.items() if kind is None])
        self.columns = [self._column(name, types[name], declared[name]) for name in types]

    def _declared(self) -> dict[str, str]:
        """Return the declared types, through a temporary view, which does not touch the file."""
        connection = self._database.connection
        adbc.execute(connection, f"CREATE TEMP VIEW _bynine AS SELECT * FROM {self.relation}")
        listed = self._database.rows("PRAGMA temp.table_info(_bynine)")
        adbc.execute(connection, "DROP VIEW temp._bynine")
        for _, name, *_ in listed:
            if self.source.dataset.query and (twice := re.fullmatch(r"(.+):\d+", name)):
                raise InputError(f"The query has two columns called '{twice[1]}'. Rename one.")
        declared = {name: native.upper() for _, name, native, *_ in listed}
        if "BLOB" not in declared.values():
            return declared
        # A view reports an untyped column as BLOB, so trust BLOB only if a table declares it.
        blobs = self._database.rows(
            "SELECT c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c "
            "WHERE t.type = 'table' AND t.sql LIKE 'CREATE TABLE%blob%' AND c.type LIKE 'blob'"
        )
        return {
            name: "" if native == "BLOB" and (name,) not in blobs else native
            for name, native in declared.items()
        }

    def _is_counter(self, name: str, declared: pa.DataType | None) -> bool:
        """Whether an integer cursor is a counter: it is the key, or starts too low to be a time."""
        if declared != pa.int64() or self.source.dataset.key == (name,):
            return bool(declared == pa.int64())
        value = self.reference(name)
        ((low,),) = self._database.rows(
            f"SELECT min({value}) FROM {self.relation} WHERE {value} > 0"
        )
        return isinstance(low, int) and low < _FIRST_EPOCH and low not in _JULIAN_DAYS

    def is_empty(self, cursor: Column) -> str:
        name = self.reference(cursor.name)
        return f"{name} IS NULL OR {name} >= '' AND {name} < '0001-'"

    def _found(self, names: list[str]) -> dict[str, pa.DataType]:
        """Infer types from all the values, so that a delta agrees with a full extract."""
        if not names:
            return {}
        kinds = ", ".join(f"group_concat(DISTINCT typeof({self.reference(n)}))" for n in names)
        found = self._database.rows(f"SELECT {kinds} FROM {self.relation}")[0]
        return {name: _found_type(each or "") for name, each in zip(names, found, strict=True)}

    def _column(self, name: str, kind: pa.DataType, native: str) -> Column:
        sql = value = self.reference(name)
        if kind == pa.string() and name in self.source.dataset.types:
            sql = f"iif({value} < '', quote({value}), CAST({value} AS TEXT))"
        elif kind == pa.float64() and not re.search("REAL|FLOA|DOUB", native):
            # An integer too long for a float turns into text, which fails the read.
            sql = f"iif({value} <> CAST({value} AS REAL), CAST({value} AS TEXT), {value})"
        elif kind == pa.bool_():
            words = "WHEN 't' THEN 1 WHEN 'true' THEN 1 WHEN 'f' THEN 0 WHEN 'false' THEN 0"
            sql = f"iif({value} >= '', CASE lower({value}) {words} ELSE {value} END, {value})"
        elif _raw_type(kind) in (pa.string(), pa.binary()) and not re.search(
            "CHAR|CLOB|TEXT", native
        ):
            # ADBC would print a float to seven digits.
            sql = f"iif({value} < '', quote({value}), {value})"
        return Column(name, kind, sql, native, naive=kind == INSTANT)

    def exactly(self, text: str) -> str:
        return f"CAST({text} AS TEXT) COLLATE BINARY"

    def holds_one_of(self, column: Column, texts: Collection[str]) -> str:
        if column.type != pa.string():
            return super().holds_one_of(column, texts)
        numbers = [each for each in texts if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", each)]
        return one_of(self.reference(column.name), [*map(self.literal, texts), *numbers])

    def holds_values(self, column: Column, values: Sequence[Any]) -> str:
        if column.type == pa.date32():
            first, last = (datetime.combine(end(values), time(), UTC) for end in (min, max))
            return self.in_window(column, first, last)
        listed = super().holds_values(column, values)
        # Numbers and text, which sort before every blob, arrive as bytes too.
        is_binary = column.type == pa.binary()
        return f"{listed} OR {self.reference(column.name)} < x''" if is_binary else listed

    def in_window(self, cursor: Column, start: datetime | None, end: datetime | None) -> str:
        """Match a range for each way that SQLite stores a time, and any text that is not a time."""
        low, high = (wall_bound(*each, "UTC", WIDEST_OFFSET) for each in ((start, -1), (end, 1)))
        if start is None or low is None or low.year < 1974:
            return ""
        ranges: list[tuple[object, object]] = [
            (f"'{low.date()}'", f"'{high.date()}~'" if high else "'9999~'"),
            ("''", "'1900-'"),
            ("'9999~'", "x'ff'"),
        ]
        first = int(start.timestamp()) - 1
        last = int(end.timestamp()) + 1 if end else LAST_EPOCH
        if end is None and re.search("CHAR|CLOB|TEXT", cursor.native):
            # Such a column compares numbers as text, where they would enclose every ISO date.
            ranges.append((first, f"'{str(first)[0]}:'"))
        else:
            ranges += [(first * 1000**n, last * 1000**n) for n in range(4)]
        ranges.append((_julian(first), _julian(last)))
        name = self.reference(cursor.name)
        # Without the hints, SQLite takes so many ranges for most of the table and scans it.
        return " OR ".join(
            f"(likelihood({name} >= {a}, 0.001) AND likelihood({name} <= {b}, 0.001))"
            for a, b in ranges
        )

    def estimate(self) -> int | None:
        if self._kind not in ("table", "keyed"):
            return None
        return int(self._database.rows(f"SELECT count(*) FROM {self.relation}")[0][0])

    def partitions(self, columns: Sequence[Column], where: str) -> list[Partition]:
        size = self._batch_rows(columns)
        if not where and self._second and (middle := self._middle()) is not None:
            return [
                self._partition(self._database, columns, f"src._rowid_ < {middle}", size),
                self._partition(self._second, columns, f"src._rowid_ >= {middle}", size),
            ]
        return [self._partition(self._database, columns, where, size)]

    def first_rows(self, columns: Sequence[Column], where: str, count: int) -> list[Partition]:
        limit = f" LIMIT {count + 1}"  # the first row is ours
        return [self._partition(self._database, columns, where, self._batch_rows(columns), limit)]

    def _middle(self) -> int | None:
        """Return the rowid at which to split the table for two readers, or None if not worth it."""
        if self._kind != "table" or "_rowid_" in map(str.lower, self.names):
            return None
        ends = (f"(SELECT {end}(_rowid_) FROM {self.relation})" for end in ("min", "max"))
        low, high = self._database.rows(f"SELECT {', '.join(ends)}")[0]
        return (low + high) // 2 if high and high - low > _ROWS_WORTH_SPLITTING else None

    def _partition(
        self, database: Database, columns: Sequence[Column], where: str, size: int, limit: str = ""
    ) -> Partition:
        raw_types = [_raw_type(each.type) for each in columns]
        first_row = ", ".join(_FIRST_ROW[each] for each in raw_types)
        sql = f"SELECT {first_row} UNION ALL {self.select(columns, where)}{limit}"
        options = {"adbc.sqlite.query.batch_rows": str(size)}
        with adbc.query(database.connection, sql, options) as batches:
            for column, raw_type, given in zip(
                columns, raw_types, batches.schema.types, strict=True
            ):
                if given != raw_type:
                    raise _mixed(column)
            try:
                for number, batch in enumerate(batches):
                    yield batch.slice(0 if number else 1).columns
            except OSError as error:
                if mismatch := re.search(r"Type mismatch in column (\d+)", str(error)):
                    raise _mixed(columns[int(mismatch[1])]) from None
                raise

    def _batch_rows(self, columns: Sequence[Column]) -> int:
        """Return the batch size, which is smaller if the table's first rows are wide."""
        if self.source.dataset.table is None:
            return 8192
        sizes = ", ".join(f"avg(length(c{n}))" for n in range(len(columns)))
        found = self._database.rows(f"SELECT {sizes} FROM ({self.select(columns)} LIMIT 100)")[0]
        return max(2, min(int(BATCH_BYTES / sum(8 + (each or 0) for each in found)), 32_768))


def _julian(seconds: int) -> float:
    return seconds / 86_400 + 2_440_587.5


def _declared_type(native: str) -> pa.DataType | None:
    return next((kind for pattern, kind in _DECLARED if re.search(pattern, native)), None)


def _overridden(declared: pa.DataType | None, wanted: str) -> pa.DataType:
    """Return the type to read a column as, when the dataset's `types` overrides it."""
    if wanted == "timestamp":
        return INSTANT
    return pa.int64() if wanted == "epoch" and declared == pa.int64() else pa.string()


def _found_type(storage_classes: str) -> pa.DataType:
    found = set(storage_classes.split(",")) - {"null", ""}
    if found == {"integer"}:
        return pa.int64()
    if found and found <= {"integer", "real"}:
        return pa.float64()
    return pa.binary() if "blob" in found else pa.string()


def _raw_type(kind: pa.DataType) -> pa.DataType:
    if kind == pa.bool_():
        return pa.int64()
    return pa.string() if pa.types.is_temporal(kind) else kind


def _mixed(column: Column) -> InexactError:
    declared = f"it is declared {column.native}, but holds" if column.native else "it holds"
    remedy = "binary" if column.type == pa.string() else "text"
    return InexactError(column.name, f"{declared} a value that does not fit {column.type}", remedy)
