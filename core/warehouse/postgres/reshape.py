"""Giving a table other columns in place, so that all that is attached to it stays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from core.sql import quoted
from core.warehouse.base import StatementError, Warehouse
from core.warehouse.sql import literal, one_of

_SPARE_NAME = "_bynine_moving"

# The constraints, indexes, defaults, grants and comments of some columns, each with the statements
# that remove and restore it. Both are NULL for an object that this query does not know, or that
# belongs to another table. Such a column cannot be moved.
_ATTACHED = """
WITH col AS (
    SELECT * FROM pg_attribute WHERE attrelid = to_regclass({table}) AND {chosen}
), part AS (
    SELECT DISTINCT classid::regclass::text AS catalog, objid FROM pg_depend
    JOIN col ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
    WHERE classid::regclass::text NOT IN ('pg_rewrite', 'pg_policy', 'pg_trigger', 'pg_attrdef')
), known (catalog, objid, remove, restore) AS (
    SELECT 'pg_constraint', oid, format('ALTER TABLE %s DROP CONSTRAINT %I', {table}, conname),
        format('ALTER TABLE %s ADD CONSTRAINT %I %s', {table}, conname, pg_get_constraintdef(oid))
    FROM pg_constraint AS own
    WHERE conrelid = to_regclass({table}) AND confrelid <> conrelid AND NOT EXISTS (
        SELECT FROM pg_index WHERE indexrelid = conindid AND indisreplident AND contype <> 'f'
    )
    UNION ALL
    SELECT 'pg_class', indexrelid, format('DROP INDEX %s', indexrelid::regclass),
        pg_get_indexdef(indexrelid)
    FROM pg_index WHERE indrelid = to_regclass({table}) AND NOT indisreplident
)
SELECT 1, remove, restore FROM part LEFT JOIN known USING (catalog, objid)
UNION ALL
SELECT 2, format('ALTER TABLE %s ALTER %I DROP NOT NULL', {table}, attname),
    format('ALTER TABLE %s ALTER %I SET NOT NULL', {table}, attname)
FROM col WHERE attnotnull
UNION ALL
SELECT 2, format('ALTER TABLE %s ALTER %I DROP DEFAULT', {table}, attname),
    format('ALTER TABLE %s ALTER %I SET DEFAULT %s', {table}, attname, pg_get_expr(adbin, adrelid))
FROM col JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
UNION ALL
SELECT 2, format('REVOKE %s (%I) ON %s FROM %s CASCADE', privilege_type, attname, {table}, role),
    format('GRANT %s (%I) ON %s TO %s %s', privilege_type, attname, {table}, role,
        CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
FROM col, aclexplode(attacl),
    LATERAL (SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) AS r (role)
UNION ALL
SELECT 2, format('COMMENT ON COLUMN %s.%I IS NULL', {table}, attname),
    format('COMMENT ON COLUMN %s.%I IS %L', {table}, attname, col_description(attrelid, attnum))
FROM col WHERE col_description(attrelid, attnum) IS NOT NULL
ORDER BY 1
"""


@contextmanager
def to_columns(warehouse: Warehouse, table: str, wanted: Mapping[str, str]) -> Iterator[None]:
    """Give the table these columns and types, in this order. Replace its rows inside the block."""
    existing = warehouse.columns(table)
    dropped = [name for name in existing if name not in wanted]
    added = [name for name in wanted if name not in existing]
    retyped = {name: kind for name, kind in wanted.items() if existing.get(name, kind) != kind}
    order = [*(name for name in existing if name in wanted), *added]
    moves = {here: name for here, name in zip(order, wanted, strict=True) if here != name}
    if moves and not all(remove for remove, _ in _attached(warehouse, table, list(moves))):
        warehouse.lease.log(
            f"The columns of {table} are not in the query's order, since a foreign key or another "
            "object depends on one that would have to move."
        )
        moves = {}
    if not (dropped or added or retyped or moves):  # so no reader is held up
        yield
        return
    with warehouse.altering(table, [*dropped, *retyped, *moves]):
        changes = [f"DROP COLUMN {quoted(name)}" for name in dropped]
        changes += [f"ADD COLUMN {quoted(name)} {wanted[name]}" for name in added]
        if changes:
            warehouse.execute(f"ALTER TABLE {warehouse.name(table)} {', '.join(changes)}")
        if retyped or moves:
            retype_overwritten(warehouse, table, retyped)
        with _moved(warehouse, table, moves, wanted) if moves else nullcontext():
            yield


def retype_overwritten(warehouse: Warehouse, table: str, types: Mapping[str, str]) -> None:
    """Change the types of columns that are about to be overwritten.

    The table is emptied first, unless a foreign key refers to it. Then values are cast if possible,
    and otherwise become NULL.
    """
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


@contextmanager
def _moved(
    warehouse: Warehouse, table: str, moves: Mapping[str, str], types: Mapping[str, str]
) -> Iterator[None]:
    """Each column in `moves` takes the type and name of the one that belongs in its place.

    Their values are then wrong, so what is attached to them comes back after the block.
    Dropping columns to add them last would be simpler, but PostgreSQL counts dropped columns
    towards its limit of 1,600 for as long as the table exists.
    """
    alter, attached = f"ALTER TABLE {warehouse.name(table)}", _attached(warehouse, table, [*moves])
    statements = [remove for remove, _ in attached]
    statements += [f"{alter} RENAME {quoted(old)} TO {quoted(new)}" for old, new in _renames(moves)]
    if retyped := [name for here, name in moves.items() if types[here] != types[name]]:
        changes = (f"ALTER {quoted(name)} TYPE {types[name]} USING NULL" for name in retyped)
        statements.append(f"{alter} {', '.join(changes)}")
    warehouse.execute("; ".join(statements))
    yield
    for _, restore in attached:
        warehouse.execute(restore)


def _renames(moves: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the renames in an order in which each new name is free. The moves form cycles."""
    taker = {new: old for old, new in moves.items()}
    while taker:
        first = free = next(iter(taker))
        yield first, _SPARE_NAME
        while (old := taker.pop(free)) != first:
            yield old, free
            free = old
        yield _SPARE_NAME, free


def _attached(warehouse: Warehouse, table: str, columns: Sequence[str]) -> list[tuple[str, str]]:
    name, chosen = literal(warehouse.name(table)), one_of("attname", columns)
    return [row[1:] for row in warehouse.rows(_ATTACHED.format(table=name, chosen=chosen))]
