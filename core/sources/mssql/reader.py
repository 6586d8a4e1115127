"""The SQL Server reader: each column's Arrow type, and conditions that can use an index."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from core.errors import InputError
from core.sources.mssql import catalog, options, origins, rereads
from core.sources.mssql.connection import Connection
from core.sources.reader import FilteredError, Partition, Reader, one_of, subquery
from core.sources.selection import GUID, Source
from core.sources.times import CUT_DIGITS
from core.sources.values import INSTANT, Column

_NATIVE = {
    "bit": pa.bool_(),
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), pa.int64()),
    "real": pa.float32(),
    "float": pa.float64(),
    **dict.fromkeys(("money", "smallmoney"), pa.decimal128(19, 4)),
    **dict.fromkeys(("char", "nchar", "varchar", "nvarchar", "sysname"), pa.string()),
    **dict.fromkeys(("binary", "varbinary", "image", "timestamp", "rowversion"), pa.binary()),
    "date": pa.date32(),
    **dict.fromkeys(("smalldatetime", "datetime", "datetime2", "datetimeoffset"), INSTANT),
}
_PADDED = {"char": "RTRIM({})", "nchar": "CAST(RTRIM({}) AS nvarchar(4000))"}
_KEPT = {"uniqueidentifier": "uuid", "json": "json"}
# A plain CAST would drop a time's seconds, and digits of a float or of money.
_TIME_AS_TEXT = "CONVERT(varchar(40), {}, 121)"
_FLOAT_AS_TEXT = "LTRIM(CONVERT(varchar(40), CAST({} AS float), 3))"
_AS_TEXT = {
    **dict.fromkeys(("real", "float"), _FLOAT_AS_TEXT),
    **dict.fromkeys(("money", "smallmoney"), "CAST(CAST({} AS decimal(19, 4)) AS varchar(40))"),
    **dict.fromkeys(("smalldatetime", "datetime", "datetime2", "datetimeoffset"), _TIME_AS_TEXT),
    **dict.fromkeys(("date", "time", "uniqueidentifier"), "CAST({} AS varchar(40))"),
    **dict.fromkeys(("decimal", "numeric"), "CAST({} AS varchar(50))"),
    "sql_variant": (
        "CASE WHEN CAST(SQL_VARIANT_PROPERTY({0}, 'BaseType') AS varchar(20)) IN ('real', 'float') "
        f"THEN {_FLOAT_AS_TEXT.format('{0}')} "
        "WHEN CAST(SQL_VARIANT_PROPERTY({0}, 'BaseType') AS varchar(20)) LIKE '%binary' "
        "THEN CONVERT(nvarchar(max), CAST({0} AS varbinary(8000)), 1) "
        "ELSE CONVERT(nvarchar(max), {0}, 126) END"
    ),
}
# With one of these hints, writers wait for the query.
_HOLDS_LOCKS = re.compile(r"\b(TABLOCKX?|HOLDLOCK|SERIALIZABLE)\b", re.I)
_BROKEN_TEXT = "each U+FFFD may stand for half of a character, which UTF-8 cannot hold"


class MssqlReader(Reader):
    bytes_literal = "0x{}"
    max_keys = 10_000  # a much longer list exhausts the query planner

    def __init__(self, source: Source, connection: Connection, *, takes_locks: bool) -> None:
        super().__init__(source)
        self._connection, self._takes_locks = connection, takes_locks
        self._table = catalog.find(connection, name) if (name := source.dataset.table) else None
        if self._table:
            self.relation = f"{self._table.name.sql(self.quote)} src"
        else:
            self.relation = subquery(source.dataset)
        listed = catalog.columns_of_table(connection, self._table) if self._table else []
        declared = listed or catalog.columns_of_query(connection, f"SELECT * FROM {self.relation}")
        names = [each.name for each in declared]
        self._treatment = origins.treatment(connection, self._table, self.relation, names)
        if not source.filtered:
            self._check_is_unfiltered(self.taken(names))
        self.columns = [self._column(each) for each in declared]
        self._seven_digits = {each.name for each in declared if each.scale == 7}

    def _check_is_unfiltered(self, names: Sequence[str]) -> None:
        dataset = self.source.dataset
        place = f"'{dataset.table}'" if dataset.table else "the query"
        if names and self._treatment.is_filtered:
            raise FilteredError(
                f"A security policy may hide rows of {place} from the connection's user",
                "bynine cannot tell whether the policy lets this user see them all",
            )
        for name in names:
            if name in self._treatment.masked and dataset.mask.get(name) != "blank":
                raise FilteredError(
                    f"The server may mask column '{name}' of {place} for the connection's user",
                    "Grant the user UNMASK, or exclude the column",
                )

    def check_is_repeatable(self) -> None:
        """Refuse a query with no key if the read is not isolated.

        With a key, repeated rows can be dropped. A table with no key can be scanned again.
        """
        query, key = self.source.dataset.query, self.source.dataset.key
        if not (self._takes_locks and query and not key) or _HOLDS_LOCKS.search(query):
            return
        if options.wants_snapshot(self.source.url):
            raise InputError(
                "The query has no key, and its database keeps no row versions, so a read could "
                "miss or repeat a row that is being updated. Give the dataset a `key`, turn on "
                "READ_COMMITTED_SNAPSHOT, or read its tables WITH (TABLOCK), for which writers "
                "wait. To accept the risk, add snapshot=no to the connection's URL."
            )

    def _column(self, declared: catalog.Declared) -> Column:
        name, native, precision, scale = declared
        kind, value = _NATIVE.get(native), self.reference(name)
        # Babelfish gives a decimal of no declared size as decimal(38, 38).
        if native in ("decimal", "numeric") and scale < 38:
            kind = pa.decimal128(precision, scale)
        if native == "uniqueidentifier" and self._connection.has_arrow:
            kind = pa.string()
        if native in _PADDED and name == self.source.dataset.slice_column:
            value = _PADDED[native].format(value)
        is_utc = native == "datetimeoffset" or name in self._treatment.periods
        is_naive = kind == INSTANT and not is_utc
        column = Column(name, kind or pa.string(), value, native, naive=is_naive)
        column = replace(column, is_padded=native in _PADDED, warehouse_type=_KEPT.get(native, ""))
        # Drivers that give Python values drop offsets, or cannot read them.
        is_lossy = kind == INSTANT and not self._connection.has_arrow
        return replace(column, sql=self.as_text(column)) if kind is None or is_lossy else column

    def quote(self, name: str) -> str:
        return catalog.quote(name)

    def literal(self, value: str | datetime) -> str:
        if isinstance(value, datetime):  # a `datetimeoffset` column takes this as UTC
            return f"CAST('{value.isoformat()}' AS datetime2)"
        return catalog.literal(value)

    def as_text(self, column: Column) -> str:
        value = self.reference(column.name)
        if column.sql != value or _NATIVE.get(column.native) == pa.string():
            return column.sql
        return _AS_TEXT.get(column.native, "CAST({} AS nvarchar(max))").format(value)

    def holds_one_of(self, column: Column, texts: Collection[str]) -> str:
        if column.native == "uniqueidentifier":
            texts = [each for each in texts if GUID.fullmatch(each)]
        elif column.native not in _PADDED:  # a comparison pads both sides by itself
            return super().holds_one_of(column, texts)
        return one_of(self.reference(column.name), [self.literal(each) for each in texts])

    def estimate(self) -> int | None:
        return catalog.row_count(self._connection, self._table) if self._table else None

    def partitions(self, columns: Sequence[Column], where: str) -> list[Partition]:
        return [self._partition(columns, where)]

    def _partition(self, columns: Sequence[Column], where: str) -> Partition:
        if self._takes_locks:
            batches = rereads.each_row_once(self, self._connection, columns, where)
        else:
            batches = self._connection.batches(self.select(columns, where), columns)
        for arrays in batches:
            for column, values in zip(columns, arrays, strict=True):
                self._note_changes(column, values)
            yield arrays

    def _note_changes(self, column: Column, values: pa.Array) -> None:
        """Log two changes that the driver makes silently: a cut seventh digit, and broken text."""
        if pa.types.is_timestamp(values.type) and column.name in self._seven_digits:
            self.rules.add((column.name, CUT_DIGITS))
        elif values.type == pa.string() and "\ufffd".encode() in bytes(values.buffers()[2] or b""):
            self.rules.add((column.name, _BROKEN_TEXT))
