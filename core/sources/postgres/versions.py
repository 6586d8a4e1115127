"""PostgreSQL's row version is `xmin`, the transaction that wrote the row.

It is only ever tested for equality, since its order breaks when the numbers wrap around.
"""

from typing import Any

import psycopg

from core.sources.reader import Reader
from core.sources.versions import DIGEST_BITS, RowVersions
from core.sql import quoted

_FIRST_SERVER = 140_000  # older ones search a long IN list from end to end, for every row
_INTEGERS = ("int2", "int4", "int8")
# Wraps the query that is grouped by bucket. The planner would expect one group for each key, and so
# sort or spill on one core. It has no statistics for a union, and assumes few groups.
FEW_GROUPS = "{} UNION ALL SELECT 0::int8, 0::int8 FROM pg_catalog.pg_am WHERE oid = 0"

# The basis of a table's row versions: a hash of everything that can change a value without writing
# its row. It includes the server's start time, because a restored server reuses transaction ids.
# The query gives no row if `xmin` cannot be trusted to follow every change. Views lack it, foreign
# tables fake it, and extensions keep rows in children that have none. A row policy can show other
# rows, and a composite or reg* column other values, with no write.
_BASIS = """
    WITH tables AS (
        SELECT oid, relkind, relam, relrowsecurity, relhassubclass FROM pg_class
        WHERE oid = ANY ({table}::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree({table})))
    )
    SELECT md5(concat_ws(' ', pg_postmaster_start_time(), current_setting('lc_monetary'),
        (SELECT string_agg(attrelid || ':' || a.xmin, ',' ORDER BY attrelid, attnum)
            FROM pg_attribute a WHERE attrelid = ANY (ARRAY(SELECT oid FROM tables))),
        (SELECT sum(xmin::text::int8) FROM pg_attrdef WHERE adrelid = {table}),
        (SELECT sum(xmin::text::int8) FROM pg_enum)))
    WHERE has_table_privilege({table}, 'SELECT')
    AND NOT EXISTS (
        SELECT FROM tables WHERE relrowsecurity OR NOT (relkind = 'p' OR (
            relkind IN ('r', 'm') AND NOT relhassubclass
            AND relam = (SELECT oid FROM pg_am WHERE amname = 'heap')))
    )
    AND NOT EXISTS (
        SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = {table} AND (t.typcategory = 'C' OR t.typname ~ '^_?reg'
            OR (SELECT typcategory FROM pg_type WHERE oid = t.typelem) = 'C')
    )"""


def row_versions(
    reader: Reader, connection: psycopg.Connection[Any], table: str
) -> RowVersions | None:
    """Return the table's row versions, or None if they cannot be used. `table` is quoted SQL."""
    dataset = reader.source.dataset
    is_key_masked = any(name in dataset.mask for name in dataset.key)  # its hash would give it away
    if is_key_masked or connection.info.server_version < _FIRST_SERVER:
        return None
    literal = quoted(table, "'")
    found = connection.execute(_BASIS.format(table=f"{literal}::regclass")).fetchone()
    if not found:
        return None
    # Neighbouring ids share a bucket, which nearly halves the server's work on the sums.
    key_hash = _hash_of(reader, dataset.own_key, dropped_bits=4)
    # Tenants may share an id, and a slice that comes from a parent changes with no write.
    identity = _hash_of(reader, dataset.identity_columns)
    digest = f"hashtextextended(src.xmin::text, {identity}) & {2**DIGEST_BITS - 1}"
    return RowVersions(key_hash, digest, found[0])


def _hash_of(reader: Reader, names: list[str], dropped_bits: int = 0) -> str:
    """Return SQL that hashes these columns, each hash being the seed of the next."""
    seed = "0::int8"
    for name in names:
        value, native = reader.reference(name), reader.column(name).native
        if native in _INTEGERS:
            value = f"{value} >> {dropped_bits}" if dropped_bits else value
            hashed = f"hashint8extended({value}, {seed})"
        elif native == "uuid":
            hashed = f"uuid_hash_extended({value}, {seed})"
        else:
            hashed = f'hashtextextended({value}::text COLLATE "C", {seed})'
        seed = f"coalesce({hashed}, 0)"
    return seed
