"""PostgreSQL changes no column that a view reads, so views are dropped and then made again."""

from collections.abc import Iterator
from contextlib import contextmanager

from core.warehouse.base import StatementError, Warehouse, WarehouseError
from core.warehouse.sql import literal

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
_READERS = """
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass({name}) AND grantee <> relowner
"""


@contextmanager
def set_aside(warehouse: Warehouse, table: str) -> Iterator[None]:
    """Inside a transaction, so nobody sees them gone. A view that cannot come back is named."""
    views = warehouse.rows(_VIEWS.format(table=literal(warehouse.name(table))))
    for name, kind, *_ in reversed(views):
        with _naming(name, table):
            warehouse.execute(f"DROP {kind} {name}")
    yield
    for name, _, create, is_filled, statements in views:
        with _naming(name, table):
            warehouse.execute(create)
            revoke_all(warehouse, name)  # default privileges may have given it new readers
            refresh = [f"REFRESH MATERIALIZED VIEW {name}"] if is_filled else []
            warehouse.execute("; ".join([*statements, *refresh]))


def revoke_all(warehouse: Warehouse, name: str) -> None:
    """From all but the owner of this view or table."""
    for (reader,) in warehouse.rows(_READERS.format(name=literal(name))):
        warehouse.execute(f"REVOKE ALL ON {name} FROM {reader}")


@contextmanager
def _naming(view: str, table: str) -> Iterator[None]:
    try:
        yield
    except StatementError as error:
        raise WarehouseError(
            f"The columns of {table} are changing, and the view {view} cannot follow: "
            f"{str(error).splitlines()[0]}. Nothing was changed. "
            "Alter or drop the view, and run again."
        ) from error
