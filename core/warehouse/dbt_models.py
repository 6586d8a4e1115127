"""dbt's models in the warehouse. They may be in any schema."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from core.model.dbt_project import Model, qualified
from core.sql import quoted
from core.warehouse.base import Warehouse
from core.warehouse.ownership import TABLES
from core.warehouse.sql import literal, one_of

Columns = list[tuple[str, str]]  # each one's name and type

# PostgreSQL's information schema leaves out materialized views.
_POSTGRES_COLUMNS = """
SELECT nspname, relname, attname, format_type(atttypid, atttypmod)
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {chosen} ORDER BY attnum
"""
_DUCKDB_COLUMNS = """
SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
WHERE database_name = current_database() AND {chosen} ORDER BY column_index
"""
_COUNTED = ("table", "incremental", "seed", "snapshot")  # counting a view would run its query
_AT_ONCE = 100


def columns(warehouse: Warehouse, models: Mapping[str, Model]) -> dict[str, Columns]:
    """Return the columns of each model that exists in the warehouse."""
    if not models:
        return {}
    schemas = {model.relation[0].lower() for model in models.values()}
    if warehouse.has_schemas:
        query = _POSTGRES_COLUMNS.format(chosen=one_of("lower(nspname)", schemas))
    else:
        query = _DUCKDB_COLUMNS.format(chosen=one_of("lower(schema_name)", schemas))
    found = defaultdict(list)
    for schema, table, name, kind in warehouse.rows(query):
        found[qualified((schema, table))].append((name, kind))
    names = {table: qualified(model.relation) for table, model in models.items()}
    return {table: found[name] for table, name in names.items() if name in found}


def count_rows(warehouse: Warehouse, models: Mapping[str, Model]) -> dict[str, int]:
    queries = [
        f"SELECT {literal(table)}, count(*) FROM {'.'.join(map(quoted, model.relation))}"
        for table, model in models.items()
        if model.materialized in _COUNTED
    ]
    return {
        table: count
        for first in range(0, len(queries), _AT_ONCE)
        for table, count in warehouse.rows(" UNION ALL ".join(queries[first : first + _AT_ONCE]))
    }


def claim(warehouse: Warehouse, step: str, models: Collection[str]) -> None:
    """Give each model that the step has built a row in `_bynine_tables`."""
    lease, names = warehouse.lease, sorted(name.lower() for name in models)
    owner = f"{literal(lease.owner.text)}, {literal(lease.owner.home)}"
    shared = f"{owner}, {lease.fence}, {lease.run}"
    rows = ", ".join(f"({literal(name)}, 'dbt', {shared})" for name in names)
    with warehouse.transaction(step, "sql"):
        warehouse.execute(
            f"INSERT INTO {warehouse.name(TABLES)} "
            "(name, kind, owner, owner_home, fence, last_run) "
            f"VALUES {rows} ON CONFLICT (name) DO UPDATE SET kind = excluded.kind, "
            "owner = excluded.owner, owner_home = excluded.owner_home, fence = excluded.fence, "
            "last_run = excluded.last_run"
        )
    for name in names:
        lease.committed(name)
