"""Trying SQL in the warehouse, with no row read and nothing kept."""

import re
from collections.abc import Mapping

import pyarrow as pa

from core.sql import quoted
from core.warehouse import columns
from core.warehouse.base import TEMPORARY, StatementError, Warehouse
from core.warehouse.column_types import declared_type

Columns = Mapping[str, str]  # each one's SQL type

_RESULT = f"{TEMPORARY}dry_run"
_LAST_SEMICOLON = re.compile(r";(?:\s|--[^\n']*+)*+\Z")
_NO_DUCKDB_TABLE = re.compile(r'Table with name "?(?:\w+\.)*(\w+)"? does not exist')
_QUOTED_NAME = re.compile(r'["«»„“]\s*(?:\w+\.)*(\w+)\s*["«»“”]')


def columns_for(warehouse: Warehouse, schema: pa.Schema) -> Columns:
    return {field.name: declared_type(field) for field in columns.storable(warehouse, schema)}


def result_columns(warehouse: Warehouse, query: str, tables: Mapping[str, Columns]) -> Columns:
    """Return the query's columns, with empty stand-ins for `tables` hiding any real ones."""
    warehouse.execute("BEGIN")
    try:
        for table, types in tables.items():
            declared = ", ".join(f"{quoted(name)} {type}" for name, type in types.items())
            warehouse.execute(f"CREATE TEMP TABLE {quoted(table.lower())} ({declared})")
        inner = _LAST_SEMICOLON.sub("", query)
        warehouse.execute(f"CREATE TEMP TABLE {_RESULT} AS SELECT * FROM (\n{inner}\n) q LIMIT 0")
        return warehouse.columns(_RESULT)
    finally:
        warehouse.execute("ROLLBACK")


def missing_table(error: StatementError) -> str | None:
    """The table that the statement reads and the warehouse lacks, if that is why it failed."""
    # PostgreSQL may translate its words, but it says which of its functions raised the error.
    details = getattr(error.__cause__, "diag", None)
    if details and (details.sqlstate, details.source_function) == ("42P01", "parserOpenTable"):
        found = _QUOTED_NAME.search(details.message_primary)
    else:
        found = _NO_DUCKDB_TABLE.search(str(error))
    return found[1].lower() if found else None
