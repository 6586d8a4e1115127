"""Giving an emptied table other columns in place, so that all that is attached to it stays."""

from collections.abc import Mapping

from core.sql import quoted
from core.warehouse.base import StatementError, Warehouse
from core.warehouse.sql import literal, one_of

# The statements that make again what goes with the `again` columns, unless it needs a `gone` one.
_ATTACHED = """
WITH col AS (
    SELECT *, {again} AS again, {gone} AS gone FROM pg_attribute
    WHERE attrelid = to_regclass({table}) AND attnum > 0 AND NOT attisdropped
), part AS (
    SELECT classid, objid FROM pg_depend
    JOIN col ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
    WHERE deptype = 'a' GROUP BY 1, 2 HAVING bool_or(again) AND NOT bool_or(gone)
)
SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', {table}, conname, pg_get_constraintdef(oid))
FROM part JOIN pg_constraint ON classid = 'pg_constraint'::regclass AND oid = objid
WHERE contype <> 'n'
UNION ALL
SELECT pg_get_indexdef(indexrelid)
FROM part JOIN pg_index ON classid = 'pg_class'::regclass AND indexrelid = objid
UNION ALL
SELECT format('ALTER TABLE %s ALTER %I SET NOT NULL', {table}, attname)
FROM col WHERE again AND attnotnull
UNION ALL
SELECT format('GRANT %s (%I) ON %s TO %s %s', privilege_type, attname, {table},
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
FROM col, aclexplode(attacl) WHERE again
UNION ALL
SELECT format('COMMENT ON COLUMN %s.%I IS %L', {table}, attname, col_description(attrelid, attnum))
FROM col WHERE again
"""


def retype_overwritten(warehouse: Warehouse, table: str, types: Mapping[str, str]) -> None:
    """The rows stay if a foreign key refers to them, with their values wherever a cast allows."""
    if not warehouse.is_referenced(table):
        warehouse.execute(f"DELETE FROM {warehouse.name(table)}")
    for column, kind in types.items():
        warehouse.execute("SAVEPOINT bynine_cast")
        try:
            warehouse.retype(table, column, kind)
        except StatementError:
            warehouse.execute("ROLLBACK TO bynine_cast")
            warehouse.retype(table, column, kind, "NULL")
        warehouse.execute("RELEASE bynine_cast")


def to_columns(warehouse: Warehouse, table: str, wanted: Mapping[str, str]) -> None:
    """A column can only be added last, so all from the first misplaced one are made again."""
    existing, name = warehouse.columns(table), warehouse.name(table)
    remaining, kept = iter(existing.items()), []
    for column in wanted.items():
        if column not in remaining:
            break
        kept.append(column[0])
    dropped = [column for column in existing if column not in kept]
    attached = warehouse.rows(
        _ATTACHED.format(
            table=literal(name),
            again=one_of("attname", (column for column in dropped if column in wanted)),
            gone=one_of("attname", (column for column in dropped if column not in wanted)),
        )
    )
    changes = [f"DROP COLUMN {quoted(column)}" for column in dropped]
    changes += [f"ADD COLUMN {quoted(c)} {kind}" for c, kind in wanted.items() if c not in kept]
    warehouse.execute(f"ALTER TABLE {name} {', '.join(changes)}")
    for (statement,) in attached:
        warehouse.execute(statement)
