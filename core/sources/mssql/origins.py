"""Finding what SQL Server does to a dataset's rows that the column types do not show.

The server may mask columns, hide rows by a security policy, and keep a temporal table's periods in
UTC. The catalogue records those only for tables, so the columns of a view or query are traced back
to their tables.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from core.sources.mssql import catalog
from core.sources.mssql.connection import Connection

Origin = tuple[int, str]  # a table's id, and the name of its column

# UNMASK can be granted on a column since SQL Server 2022. Before that, asking for it gives NULL.
# A history table does not mark its period columns, but has those of the table that it belongs to.
_NOTABLE = """
    SELECT * FROM (
        SELECT c.object_id AS id, c.name, 'masked' AS fact FROM sys.columns c
        WHERE c.is_masked = 1 AND 0 = COALESCE(
            HAS_PERMS_BY_NAME(
                QUOTENAME(OBJECT_SCHEMA_NAME(c.object_id)) + '.'
                    + QUOTENAME(OBJECT_NAME(c.object_id)),
                'OBJECT', 'UNMASK', QUOTENAME(c.name), 'COLUMN'),
            HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'), 0)
        UNION ALL SELECT c.object_id, c.name, 'computed' FROM sys.columns c WHERE c.is_computed = 1
        UNION ALL SELECT o.object_id, c.name, 'period' FROM sys.columns c
            JOIN sys.tables t ON t.object_id = c.object_id
            JOIN sys.tables o ON o.object_id IN (t.object_id, t.history_table_id)
        WHERE c.generated_always_type IN (1, 2)
        UNION ALL SELECT {table}, name, 'policy' FROM sys.objects WHERE type = 'SP'
    ) facts WHERE {table} IN (0, id)"""
_FILTERED_TABLES = """
    SELECT f.target_object_id FROM sys.security_predicates f
    JOIN sys.security_policies p ON p.object_id = f.object_id
    WHERE p.is_enabled = 1 AND f.predicate_type = 0"""
# This mode looks through views, and adds each table's key as hidden columns.
_TRACED = """
    SELECT name, is_hidden, source_column, CASE WHEN source_database = DB_NAME()
        THEN OBJECT_ID(QUOTENAME(source_schema) + '.' + QUOTENAME(source_table)) END
    FROM sys.dm_exec_describe_first_result_set(N'{}', NULL, 1)"""


@dataclass(frozen=True)
class Treatment:
    """What the server does to one dataset.

    A column that cannot be traced is assumed to be masked or filtered, if any table is.
    """

    masked: set[str] = field(default_factory=set)
    periods: set[str] = field(default_factory=set)
    is_filtered: bool = False


def treatment(
    connection: Connection, table: catalog.TableEntry | None, relation: str, names: Collection[str]
) -> Treatment:
    table_id = table.id if table and not table.is_view else 0
    facts: dict[str, set[Origin]] = {}
    for id, name, fact in connection.ask(_NOTABLE.format(table=table_id)):
        facts.setdefault(fact, set()).add((id, name))
    masked, periods = facts.get("masked", set()), facts.get("period", set())
    # A column that is computed from a masked one is masked too.
    with_masks = {id for id, _ in masked}
    masked |= {(id, name) for id, name in facts.get("computed", ()) if id in with_masks}
    filtered = {id for (id,) in connection.ask(_FILTERED_TABLES)} if "policy" in facts else set()
    if not (masked or periods or filtered):
        return Treatment()

    if table_id:
        origins, tables = {name: (table_id, name) for name in names}, {table_id}
    else:
        origins, tables = _traced(connection, relation)
    untraced = set(names) - origins.keys()
    masked_names = {name for name, origin in origins.items() if origin in masked}
    return Treatment(
        masked=masked_names | untraced if masked else set(),
        periods={name for name, origin in origins.items() if origin in periods},
        is_filtered=bool(filtered & tables or (filtered and untraced)),
    )


def _traced(connection: Connection, relation: str) -> tuple[dict[str, Origin], set[int]]:
    """Return the origin of each column that comes straight from a table, and the tables seen."""
    sql = f"SELECT * FROM {relation}".replace("'", "''")
    found = [row for row in connection.ask(_TRACED.format(sql)) if row[-1] is not None]
    origins = {name: (id, column) for name, is_hidden, column, id in found if not is_hidden}
    return origins, {id for *_, id in found}
