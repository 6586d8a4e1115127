"""The PostgreSQL reader: describing a dataset's columns, and building the query for them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import psycopg
import pyarrow as pa

from core.errors import TransientError, unknown
from core.sources.kept_types import warehouse_type
from core.sources.postgres import copy, versions
from core.sources.reader import (
    Partition,
    Reader,
    UnreadableColumnsError,
    one_of,
    spellings,
    subquery,
)
from core.sources.selection import GUID, Source
from core.sources.values import INSTANT, Column, decimal_or_text
from core.sources.versions import RowVersions

# These are decoded from their binary form. The rest are cast to text.
_NATIVE = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "text": pa.string(),
    "varchar": pa.string(),
    "bpchar": pa.string(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": INSTANT,
    "timestamptz": INSTANT,
}
# TRUNCATE and some ALTERs hide a table's rows from older snapshots, so that it would seem empty.
_REWRITTEN = """
    SELECT relation::regclass::text FROM pg_locks LEFT JOIN pg_class ON oid = relation
    WHERE pid = pg_backend_pid() AND relation >= 16384 AND (
        oid IS NULL OR relkind IN ('r', 'm') AND relfilenode <> pg_relation_filenode(oid)
    )"""

# The name of each column's type, unless it is declared as an array of several dimensions.
_DECLARED = """
    SELECT CASE WHEN attndims > 1 THEN '' ELSE format_type(type, modifier) END
    FROM unnest(%s::oid[], %s::int[], %s::oid[], %s::int[])
        WITH ORDINALITY AS described (type, modifier, relation, number, place)
    LEFT JOIN pg_attribute ON attrelid = relation AND attnum = number ORDER BY place"""


class PostgresReader(Reader):
    bytes_literal = r"'\x{}'"
    few_groups_sql = versions.FEW_GROUPS

    def __init__(self, source: Source, connection: psycopg.Connection[Any]) -> None:
        super().__init__(source)
        self._connection, self._rows = connection, 0
        table = source.dataset.table
        found, listed = self._find(table) if table else (None, "*")
        self._table = found
        self.relation = f"{found} src" if found else subquery(source.dataset)
        # The binary protocol takes one statement only, so a query cannot end our transaction.
        described = connection.execute(f"SELECT {listed} FROM {self.relation} LIMIT 0", binary=True)
        self.columns = self._columns(described)
        if rewritten := connection.execute(_REWRITTEN).fetchone():
            raise _replaced(rewritten[0])

    def _find(self, name: str) -> tuple[str, str]:
        """Return the table as SQL, and its select list. `*` would need access to every column."""
        tables = """FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'm', 'p', 'v', 'f')"""
        found = self._connection.execute(
            f"""SELECT c.oid::regclass::text, reltuples, (
                SELECT json_object_agg(
                    attname, has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum
                ) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            ) {tables} AND relname = ANY (%(names)s::name[])
            AND (relname = %(name)s::text AND pg_table_is_visible(c.oid) IS NOT FALSE
                OR nspname || '.' || relname = %(name)s)
            ORDER BY relname = %(name)s DESC""",
            {"name": name, "names": [each.name for each in spellings(name)]},
        ).fetchone()
        if found:
            table, rows, may_read = found
            if table.isdigit():  # dropped since the snapshot, so only its oid is left
                raise _replaced(name)
            self._rows, names = int(rows), self.taken(list(may_read or ()))
            readable = [each for each in names if may_read[each]]
            if readable and readable != names:
                raise UnreadableColumnsError(table, readable)
            return table, ", ".join(map(self.reference, names))
        known = self._connection.execute(
            f"""SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text
                ELSE nspname || '.' || relname END
            {tables} AND nspname NOT IN ('pg_catalog', 'information_schema')"""
        )
        raise unknown("table", name, [each for (each,) in known])

    def _columns(self, described: psycopg.Cursor[Any]) -> list[Column]:
        columns = [self._column(each) for each in described.description or ()]
        declared = [each.native for each in columns]
        if not all(declared):  # psycopg knows neither arrays nor the database's own types by name
            result, places = described.pgresult, range(len(columns))
            assert result
            facts = (result.ftype, result.fmod, result.ftable, result.ftablecol)
            found = self._connection.execute(_DECLARED, [list(map(f, places)) for f in facts])
            declared = [name for (name,) in found]
        return [
            replace(column, warehouse_type=warehouse_type(name))
            for column, name in zip(columns, declared, strict=True)
        ]

    def _column(self, described: psycopg.Column) -> Column:
        name, value = described.name, self.reference(described.name)
        known = psycopg.postgres.types.get(described.type_code)
        native = known.name if known and known.oid == described.type_code else ""
        if native == "numeric":
            kind = decimal_or_text(described.precision, described.scale)
            return Column(name, kind, f"{value}::text", native)
        if native == "money":
            return Column(name, pa.decimal128(23, 4), f"{value}::numeric::text", native)
        # The padding of a char(n) is no part of a slice's id.
        is_padded_id = native == "bpchar" and name == self.source.dataset.slice_column
        if native == "bpchar" and not is_padded_id:
            return Column(name, pa.string(), value, native, is_padded=True)
        if native == "inet":  # a cast would add /32 to a single address
            return Column(name, pa.string(), f"abbrev({value})", native)
        if native in _NATIVE and not is_padded_id:
            return Column(name, _NATIVE[native], value, native, naive=native == "timestamp")
        return Column(name, pa.string(), f"{value}::text", native)

    def exactly(self, text: str) -> str:
        return f'{text}::text COLLATE "C"'

    def holds_one_of(self, column: Column, texts: Collection[str]) -> str:
        if column.native == "uuid":
            valid = [self.literal(each) for each in texts if GUID.fullmatch(each)]
            return one_of(self.reference(column.name), valid)
        return super().holds_one_of(column, texts)

    def row_versions(self) -> RowVersions | None:
        return versions.row_versions(self, self._connection, self._table) if self._table else None

    def estimate(self) -> int | None:
        return self._rows if self._rows > 0 else None

    def partitions(self, columns: Sequence[Column], where: str) -> list[Partition]:
        return [self._partition(columns, where)]

    def first_rows(self, columns: Sequence[Column], where: str, count: int) -> list[Partition]:
        return [self._partition(columns, where, f" LIMIT {count}")]

    def _partition(self, columns: Sequence[Column], where: str, limit: str = "") -> Partition:
        if self._connection.info.parameter_status("server_encoding") == "SQL_ASCII":
            columns = [_unchecked(each) for each in columns]
        types = [each.type for each in columns]
        return copy.rows(self._connection.pgconn, self.select(columns, where) + limit, types)


def _unchecked(column: Column) -> Column:
    """Read text from a SQL_ASCII database as raw bytes.

    The server would refuse invalid UTF-8 without naming the column, so we check it ourselves.
    """
    if column.type != pa.string():
        return column
    return replace(column, sql=f"convert_to(textin(bpcharout({column.sql})), 'SQL_ASCII')")


def _replaced(table: str) -> TransientError:
    return TransientError(f"The source emptied or rebuilt {table} after the read began.")
