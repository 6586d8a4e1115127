"""Rebuilding a `select` step's table without losing what its users have added to it."""

from core.sql import quoted
from core.warehouse.base import TEMPORARY, StatementError, Warehouse
from core.warehouse.sql import literal

_NEW = f"{TEMPORARY}new"


def has_additions(warehouse: Warehouse, table: str) -> bool:
    """Whether a user has added a default, a column constraint or an index to an existing table."""
    name = literal(table.lower())
    return bool(
        warehouse.rows(
            f"""SELECT 1 FROM (DESCRIBE {warehouse.name(table)})
            WHERE "null" = 'NO' OR "key" IS NOT NULL OR "default" IS NOT NULL
            UNION ALL SELECT 1 FROM duckdb_indexes()
            WHERE lower(table_name) = {name} AND schema_name = {literal(warehouse.schema)}"""
        )
    )


def refill(warehouse: Warehouse, table: str, select: str) -> int:
    """Keep the table, and give it the query's columns and rows. New columns go last."""
    name = warehouse.name(table)
    count = warehouse.execute(f"CREATE TEMP TABLE {_NEW} AS\n{select}") or 0
    old = {column.lower(): kind for column, kind in warehouse.columns(table).items()}
    new = warehouse.columns(_NEW)
    try:
        warehouse.execute(f"DELETE FROM {name}")
        for column, kind in new.items():
            if column.lower() not in old:
                warehouse.execute(f"ALTER TABLE {name} ADD COLUMN {quoted(column)} {kind}")
            elif old[column.lower()] != kind:
                warehouse.retype(table, column, kind, "NULL")
        for column in old.keys() - map(str.lower, new):
            warehouse.execute(f"ALTER TABLE {name} DROP COLUMN {quoted(column)}")
        warehouse.execute(f"INSERT INTO {name} BY NAME FROM {warehouse.name(_NEW)}")
    except StatementError as error:
        raise StatementError(
            f"{table} is unchanged, because an index or constraint that was added to it does not "
            f"suit the query's rows or columns. Drop that, or change the query. {error}"
        ) from error
    warehouse.execute(f"DROP TABLE {warehouse.name(_NEW)}")
    return count
