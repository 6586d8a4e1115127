"""Dropping and recreating the views, policies and triggers that block a change of columns."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from core.warehouse.base import StatementError, Warehouse, WarehouseError
from core.warehouse.sql import literal, one_of

# Each view on the table, however indirectly, after those that it reads. With it come the
# statements that make it again: owner, grants, comments, defaults, indexes, triggers and rules.
_VIEWS = """
WITH RECURSIVE reader (oid, depth) AS (
    SELECT to_regclass({table})::oid, 0
    UNION
    SELECT ev_class, depth + 1 FROM reader
    JOIN pg_depend ON refobjid = reader.oid AND classid = 'pg_rewrite'::regclass
    JOIN pg_rewrite ON pg_rewrite.oid = objid AND ev_class <> reader.oid AND ev_type = '1'
    WHERE depth < 100
), view AS (
    SELECT c.*, c.oid::regclass::text AS name, depth,
        CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind
    FROM (SELECT oid, max(depth) AS depth FROM reader WHERE depth > 0 GROUP BY oid) AS deepest
    JOIN pg_class AS c USING (oid)
)
SELECT name, kind,
    (SELECT lower(nspname || '.' || relname) FROM pg_namespace AS n WHERE n.oid = relnamespace),
    format('CREATE %s %s %s AS %s %s', kind, name,
        'WITH (' || array_to_string(reloptions, ', ') || ')', rtrim(pg_get_viewdef(oid), ';'),
        CASE WHEN relkind = 'm' THEN 'WITH NO DATA' END),
    relkind = 'm' AND relispopulated,
    ARRAY(
        SELECT format('ALTER %s %s OWNER TO %s', kind, name, relowner::regrole)
        UNION ALL
        SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, name,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM (
            SELECT '', relacl
            UNION ALL
            SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = view.oid
        ) AS rights (columns, acl), aclexplode(acl)
        UNION ALL
        SELECT format('COMMENT ON %s IS %L', CASE objsubid WHEN 0 THEN kind || ' ' || name
            ELSE format('COLUMN %s.%I', name, attname) END, description)
        FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
        WHERE objoid = view.oid AND classoid = 'pg_class'::regclass
        UNION ALL
        SELECT format('ALTER VIEW %s ALTER %I SET DEFAULT %s', name, attname,
            pg_get_expr(adbin, adrelid))
        FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
        WHERE adrelid = view.oid
        UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = view.oid
        UNION ALL SELECT pg_get_triggerdef(t.oid) FROM pg_trigger AS t WHERE tgrelid = view.oid
        UNION ALL
        SELECT pg_get_ruledef(r.oid) FROM pg_rewrite AS r
        WHERE ev_class = view.oid AND ev_type <> '1'
    )
FROM view ORDER BY depth
"""
# Policies and triggers that use some columns, with the statements that drop and make each.
_RULES = """
WITH part AS (
    SELECT classid, objid FROM pg_depend
    JOIN pg_attribute ON refobjid = attrelid AND refobjsubid = attnum
    WHERE refclassid = 'pg_class'::regclass AND attrelid = to_regclass({table}) AND {chosen}
), rule (catalog, oid, kind, name, relation, definition) AS (
    SELECT 'pg_policy', p.oid, 'POLICY', polname, polrelid::regclass, format(
        'CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', polname, polrelid::regclass,
        CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
            WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
        (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ')
            FROM unnest(polroles) AS role),
        'USING (' || pg_get_expr(polqual, polrelid) || ')',
        'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM pg_policy AS p WHERE ('pg_policy'::regclass, p.oid) IN (TABLE part)
    UNION ALL
    SELECT 'pg_trigger', t.oid, 'TRIGGER', tgname, tgrelid::regclass, format(
        '%s; ALTER TABLE %s %s TRIGGER %I', pg_get_triggerdef(t.oid), tgrelid::regclass,
        CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
            WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE' END, tgname)
    FROM pg_trigger AS t WHERE ('pg_trigger'::regclass, t.oid) IN (TABLE part)
)
SELECT format('%s %s', lower(kind), name), format('DROP %s %I ON %s', kind, name, relation),
    format('%s; COMMENT ON %s %I ON %s IS %L', definition, kind, name, relation,
        obj_description(oid, catalog))
FROM rule
"""
_READERS = """
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass({name}) AND grantee <> relowner
"""


@contextmanager
def set_aside(warehouse: Warehouse, table: str, columns: Collection[str]) -> Iterator[None]:
    """Drop what depends on the columns, and recreate it after the block.

    Use it inside a transaction, so that nobody sees them gone. If one cannot be recreated, the
    change fails, unless it is a view that dbt will make again.
    """
    name, chosen = literal(warehouse.name(table)), one_of("attname", columns)
    views = warehouse.rows(_VIEWS.format(table=name))
    rules = warehouse.rows(_RULES.format(table=name, chosen=chosen))
    # All in one attempt, so that no lock is held while another is waited for.
    drops = [f"DROP {kind} {view}" for view, kind, *_ in reversed(views)]
    drops += [f"LOCK {warehouse.name(table)}", *(drop for _, drop, _ in rules)]
    with _naming("view or policy on it", table):
        warehouse.execute("; ".join(drops))
    yield
    for rule, _, create in rules:
        with _naming(rule, table):
            warehouse.execute(create)
    for name, _, qualified, create, is_filled, statements in views:
        with _naming(f"view {name}", table):
            if qualified not in warehouse.lease.dbt_views:
                warehouse.execute(create)
            elif not _try_to_create(warehouse, create):
                warehouse.lease.log(f"Dropped dbt's view {name}, which read the old columns.")
                continue
            revoke_all(warehouse, name)  # default privileges may have given it new readers
            refresh = [f"REFRESH MATERIALIZED VIEW {name}"] if is_filled else []
            warehouse.execute("; ".join([*statements, *refresh]))


def _try_to_create(warehouse: Warehouse, statement: str) -> bool:
    warehouse.execute("SAVEPOINT bynine_view")
    try:
        warehouse.execute(statement)
    except StatementError:
        warehouse.execute("ROLLBACK TO bynine_view")
        return False
    return True


def revoke_all(warehouse: Warehouse, name: str) -> None:
    """Revoke every privilege on this view or table from all but its owner."""
    for (reader,) in warehouse.rows(_READERS.format(name=literal(name))):
        warehouse.execute(f"REVOKE ALL ON {name} FROM {reader}")


@contextmanager
def _naming(what: str, table: str) -> Iterator[None]:
    try:
        yield
    except StatementError as error:
        raise WarehouseError(
            f"The columns of {table} are changing, and the {what} cannot follow: "
            f"{str(error).splitlines()[0]}. Nothing was changed. "
            "Alter or drop it, and run again."
        ) from error
