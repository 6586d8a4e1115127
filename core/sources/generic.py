"""The reader for databases with no native one. It fetches Python rows through SQLAlchemy."""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlalchemy import URL, Connection, CursorResult, Dialect, inspect, types

from core.sources import dialects, rows
from core.sources.kept_types import warehouse_type
from core.sources.reader import WIDEST_OFFSET, Partition, Reader, Snapshot, subquery
from core.sources.replicas import Replica
from core.sources.selection import Source
from core.sources.values import INSTANT, Column, decimal_or_text

SqlType = types.TypeEngine[Any]

_SAMPLED: dict[type, SqlType] = {
    bool: types.Boolean(),
    int: types.BigInteger(),
    float: types.Double(),
    str: types.String(),
    bytes: types.LargeBinary(),
    date: types.Date(),
}
_SAMPLE_ROWS = 100
_AS_WRITTEN = {"no_parameters": True}
_PADDED = ("CHAR", "NCHAR")


class GenericSnapshot(Snapshot):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._connection = dialects.connect(url, closing)
        self._driver = self._connection.connection.driver_connection
        self._sql = dialects.DIALECTS.get(self._connection.dialect.name, dialects.SqlDialect())
        if self._sql.replica and self._connection.exec_driver_sql(self._sql.replica).first():
            unseen = "It is a standby database, whose lag bynine cannot see."
            self.replica = Replica(unseen=unseen, is_lag_hidden=True)

    def reader(self, source: Source) -> Reader:
        if source.filtered and self._sql.filtered_read:
            self._connection.exec_driver_sql(self._sql.filtered_read)
        return GenericReader(source, self._connection)

    def table_names(self) -> list[str]:
        return inspect(self._connection).get_table_names()

    def server_zone(self) -> str | None:
        zone = None
        for sql in self._sql.server_zone:
            result = self._connection.exec_driver_sql(sql, execution_options=_AS_WRITTEN)
            if result.returns_rows:
                zone = result.scalar()
        return zone

    def interrupt(self) -> None:
        """Cancel the query if the driver can. Either way, the stream stops fetching."""
        if cancel := getattr(self._driver, "cancel", None):
            cancel()


class GenericReader(Reader):
    def __init__(self, source: Source, connection: Connection) -> None:
        super().__init__(source)
        self._connection = connection
        self._dialect: Dialect = self._connection.dialect
        self._sql = dialects.DIALECTS.get(self._dialect.name, dialects.SqlDialect())
        self.text_sql = self._sql.as_text
        if self._dialect.name not in dialects.DIALECTS:
            self.margin = WIDEST_OFFSET  # the server may read a bound in its session's zone
        kinds = self._reflected(source.dataset.table) if source.dataset.table else self._sampled()
        self.columns = [self._column(name, kind) for name, kind in kinds]

    def _spelt(self, names: list[str]) -> list[str]:
        """Return the column names as the dataset spells them.

        SQLAlchemy reports Oracle's ID as id. If the dataset says ID, Oracle's own names are used.
        """
        unmatched = self.source.dataset.named_columns.keys() - {*names}
        if self._dialect.requires_name_normalize and any(n.upper() in unmatched for n in names):
            return list(map(self._dialect.denormalize_name, names))
        return names

    def _reflected(self, name: str) -> list[tuple[str, SqlType]]:
        inspector = inspect(self._connection)
        table = dialects.find_table(inspector, name)
        self.relation = f"{table.sql(self.quote)} src"
        found = inspector.get_columns(table.name, table.schema)
        names = self._spelt([each["name"] for each in found])
        return [(name, each["type"]) for name, each in zip(names, found, strict=True)]

    def _sampled(self) -> list[tuple[str, SqlType]]:
        """Infer a query's column types from its first values, since it has no catalogue entry."""
        self.relation = subquery(self.source.dataset)
        with self._run(f"SELECT * FROM {self.relation} WHERE 1 = 0", stream=False) as result:
            names, descriptions = self._spelt(list(result.keys())), result.cursor.description
        taken = self.taken(names)
        described = [each for each in zip(names, descriptions, strict=True) if each[0] in taken]
        listed = "*" if taken == names else ", ".join(map(self.reference, taken))
        first = self._first_rows(listed, "1 = 1") if taken else []
        found = []
        for number, (name, description) in enumerate(described):
            value = next((row[number] for row in first if row[number] is not None), None)
            if value is None and len(first) == _SAMPLE_ROWS:
                later = self._first_rows(
                    self.reference(name), f"{self.reference(name)} IS NOT NULL"
                )
                value = later[0][0] if later else None
            found.append((name, self._kind_of(name, value, description)))
        return found

    def _first_rows(self, what: str, where: str) -> Sequence[Sequence[Any]]:
        sql = self._sql.first_rows.format(what, self.relation, where, _SAMPLE_ROWS)
        return self._run(sql, stream=False).all()

    def _kind_of(self, name: str, value: object, description: Sequence[Any]) -> SqlType:
        code, precision, scale = description[1], description[4], description[5]
        if isinstance(value, datetime) or (value is None and name in self.source.dataset.cursors):
            is_zoned = re.fullmatch(self._sql.zoned_type, str(code))
            return types.DateTime(timezone=bool(is_zoned or getattr(value, "tzinfo", None)))
        # Oracle hands over a NUMBER as an int whenever it happens to be whole.
        is_number = "DB_TYPE_NUMBER" in str(code) and (type(value) is not int or scale)
        if is_number or isinstance(value, Decimal) or (type(value) is int and scale):
            return types.Numeric(precision, scale)
        if re.fullmatch(self._sql.padded_type, str(code)):
            return types.CHAR()
        return _SAMPLED.get(type(value), types.NullType())

    def _column(self, name: str, kind: SqlType) -> Column:
        value, dialect, native = self.reference(name), self._sql, type(kind).__name__
        if isinstance(kind, types.DateTime) or native == "DATETIMEOFFSET":
            is_zoned = any(getattr(kind, each, False) for each in ("timezone", "local_timezone"))
            if is_zoned or native == "DATETIMEOFFSET" or re.fullmatch(dialect.zoned_type, native):
                return Column(name, INSTANT, dialect.zoned_time.format(value), native)
            return Column(name, INSTANT, dialect.naive_time.format(value), native, naive=True)
        if isinstance(kind, types.Date):
            return Column(name, pa.date32(), dialect.naive_time.format(value), native)
        if dialect.floats_are_decimal and native in ("FLOAT", "REAL", "DOUBLE_PRECISION"):
            kind = types.Numeric()
        if isinstance(kind, types.Float):
            is_mysql = "mysql" in type(kind).__module__
            is_single = native in ("BINARY_FLOAT", "FLOAT" if is_mysql else "REAL")
            is_single &= self._dialect.name in dialects.DIALECTS  # elsewhere REAL may be a double
            width = pa.float32() if is_single else pa.float64()
            return Column(name, width, dialect.float_value.format(value), native)
        arrives_as = _plain_type(kind)
        if isinstance(kind, types.Numeric) and arrives_as == pa.string():
            return Column(name, arrives_as, dialect.unsized_number.format(value), "number")
        if native in _PADDED and name == self.source.dataset.slice_column:
            return Column(name, pa.string(), f"RTRIM({value})", native)
        if arrives_as is not None:
            return Column(name, arrives_as, value, native, is_padded=native in _PADDED)
        text = f"abbrev({value})" if native == "INET" else dialect.as_text.format(value)
        return Column(name, pa.string(), text, native, warehouse_type=self._warehouse_type(kind))

    def _warehouse_type(self, kind: SqlType) -> str:
        """Reflection does not tell an array's dimensions, so arrays stay text."""
        is_known = self._dialect.name in ("postgresql", "mysql", "mariadb")
        return warehouse_type(type(kind).__name__.lower()) if is_known else ""

    def quote(self, name: str) -> str:
        return dialects.quoted_for(self._dialect, name)

    def literal(self, value: str | datetime) -> str:
        if isinstance(value, datetime):
            return self._sql.time_literal.format(value)
        return dialects.literal_for(self._dialect, value)

    def holds_one_of(self, column: Column, texts: Collection[str]) -> str:
        if column.native in _PADDED:  # a comparison pads both sides, and can then use an index
            column = replace(column, sql=self.reference(column.name))
        return super().holds_one_of(column, texts)

    def _run(self, sql: str, *, stream: bool) -> CursorResult[Any]:
        options = _AS_WRITTEN | {"stream_results": stream}
        return self._connection.exec_driver_sql(sql, execution_options=options)

    def estimate(self) -> None:
        return None

    def partitions(self, columns: Sequence[Column], where: str) -> list[Partition]:
        return [self._partition(columns, where)]

    def _partition(self, columns: Sequence[Column], where: str) -> Partition:
        result = self._run(self.select(columns, where), stream=True)
        cursor = result.cursor
        try:
            yield from rows.fetched(result.fetchmany, columns)
        except BaseException:
            if self._dialect.driver == "pymysql":
                rows.abandon(cursor)
                self._connection.invalidate()
            raise
        finally:
            result.close()


def _plain_type(kind: SqlType) -> pa.DataType | None:
    """Return the Arrow type if every driver returns this type exactly, and otherwise None."""
    native = type(kind).__name__
    if isinstance(kind, types.Boolean):
        return pa.bool_()
    if isinstance(kind, types.Numeric):  # first, since Oracle's NUMBER is an Integer as well
        return decimal_or_text(kind.precision, kind.scale)
    if isinstance(kind, types.Integer):
        is_wide = isinstance(kind, types.BigInteger) and getattr(kind, "unsigned", False)
        return pa.decimal128(20, 0) if is_wide else pa.int64()
    if "mssql" in type(kind).__module__ and native.endswith("MONEY"):
        return pa.decimal128(19, 4)
    if isinstance(kind, types._Binary) or ("mysql" in type(kind).__module__ and native == "BIT"):
        return pa.binary()
    is_text = isinstance(kind, types.String) and native not in ("ENUM", "SET")
    return pa.string() if is_text else None
