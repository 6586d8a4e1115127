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
_NO_TABLE = re.compile(r'(?:Table with name|relation) "?(?:\w+\.)*(\w+)"? does not exist')


def columns_for(warehouse: Warehouse, schema: pa.Schema) -> Columns:
    return {field.name: declared_type(field) for field in columns.storable(warehouse, schema)}


def result_columns(warehouse: Warehouse, query: str, tables: Mapping[str, Columns]) -> Columns:
    """What the query would give if these tables, in place of any real ones, had these columns."""
    warehouse.execute("BEGIN")
    try:
        for table, held in tables.items():
            declared = ", ".join(f"{quoted(name)} {type}" for name, type in held.items())
            warehouse.execute(f"CREATE TEMP TABLE {quoted(table.lower())} ({declared})")
        inner = _LAST_SEMICOLON.sub("", query)
        warehouse.execute(f"CREATE TEMP TABLE {_RESULT} AS SELECT * FROM (\n{inner}\n) q LIMIT 0")
        return warehouse.columns(_RESULT)
    finally:
        warehouse.execute("ROLLBACK")


def missing_table(error: StatementError) -> str | None:
    return found[1].lower() if (found := _NO_TABLE.search(str(error))) else None
