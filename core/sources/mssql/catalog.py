"""Queries of SQL Server's catalogue: tables, indexes and columns, and a query's columns."""

import re
from collections import defaultdict
from typing import NamedTuple

from core.errors import unknown
from core.sources.mssql.connection import Connection
from core.sources.reader import TableName, spellings

# A period column may be hidden and still be selected. A graph table's internal columns cannot.
CAN_BE_SELECTED = "(is_hidden = 0 OR generated_always_type <> 0)"


class Declared(NamedTuple):
    name: str
    kind: str  # the built-in type, also for an alias of one
    precision: int
    scale: int


class TableEntry(NamedTuple):
    name: TableName
    id: int
    is_view: bool


def quote(name: str) -> str:
    return f"[{name.replace(']', ']]')}]"


def literal(text: str) -> str:
    """Quote text. ASCII gets no N prefix, which would stop a `varchar` index being used."""
    begin = "'" if text.isascii() else "N'"
    text = text.replace("'", "''").replace("\0", f"' + CHAR(0) + {begin}")
    # A backslash that ends a line would join it to the next.
    return begin + re.sub(r"\\(?=[\r\n])", rf"\\' + {begin}", text) + "'"


def tables(connection: Connection) -> list[str]:
    found = connection.ask(
        "SELECT SCHEMA_NAME(), s.name, o.name FROM sys.objects o "
        "JOIN sys.schemas s ON s.schema_id = o.schema_id "
        "WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0"
    )
    named = sorted(("" if schema == own else f"{schema}.", name) for own, schema, name in found)
    return [prefix + name for prefix, name in named]


def find(connection: Connection, name: str) -> TableEntry:
    for table in spellings(name):
        found = connection.ask(
            "SELECT object_id, RTRIM(type) FROM sys.objects WHERE type IN ('U', 'V', 'SN') "
            f"AND object_id = OBJECT_ID({literal(table.sql(quote))})"
        )
        if found:
            return TableEntry(table, found[0][0], found[0][1] != "U")
    raise unknown("table", name, tables(connection))


def columns_of_table(connection: Connection, table: TableEntry) -> list[Declared]:
    """Return a table's columns, hidden ones included. It needs no right to read them all."""
    # Ids from 256 up are alias types, so use their base type. Below that, keep the declared type,
    # since the base type of `vector` and others is a simpler one.
    kind = "TYPE_NAME(CASE WHEN user_type_id < 256 THEN user_type_id ELSE system_type_id END)"
    found = connection.ask(
        f"SELECT name, {kind}, [precision], scale FROM sys.columns "
        f"WHERE object_id = {table.id} AND {CAN_BE_SELECTED} ORDER BY column_id"
    )
    return [Declared(name, kind or "", *size) for name, kind, *size in found]


def columns_of_query(connection: Connection, sql: str) -> list[Declared]:
    text = sql.replace("'", "''")
    return [
        Declared(row[2], (row[5] or "").partition("(")[0], row[7], row[8])
        for row in connection.ask(f"EXEC sp_describe_first_result_set N'{text}'")
    ]


def row_count(connection: Connection, table: TableEntry) -> int | None:
    ((rows,),) = connection.ask(
        f"SELECT SUM(rows) FROM sys.partitions WHERE object_id = {table.id} AND index_id < 2"
    )
    return int(rows) if rows and rows > 0 else None


def indexes(connection: Connection, table: TableEntry) -> list[tuple[list[str], bool]]:
    """Return each index's columns, and whether it is unique. The primary key comes first."""
    found = connection.ask(
        "SELECT i.index_id, i.is_unique, c.name FROM sys.indexes i "
        "JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id "
        "JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id "
        f"WHERE i.object_id = {table.id} AND i.has_filter = 0 AND i.is_disabled = 0 "
        "AND k.key_ordinal > 0 ORDER BY i.is_primary_key DESC, i.index_id, k.key_ordinal"
    )
    columns = defaultdict(list)
    for index, is_unique, name in found:
        columns[index, bool(is_unique)].append(name)
    return [(names, is_unique) for (_, is_unique), names in columns.items()]
