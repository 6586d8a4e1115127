"""PostgreSQL's row version is `xmin`, the transaction that wrote the row.

It is only ever tested for equality, since its order breaks when the numbers wrap around.
"""

from typing import Any

import psycopg

from core.sources.reader import Reader
from core.sources.versions import DIGEST_BITS, RowVersions
from core.sql import quoted

_FIRST_SERVER = 140_000  # older ones search a long IN list from end to end, for every row
_SEEDED_HASHES = {
    **dict.fromkeys(("int2", "int4", "int8"), "hashint8extended({}, {})"),
    "uuid": "uuid_hash_extended({}, {})",
}
_HASH_OF_TEXT = 'hashtextextended({}::text COLLATE "C", {})'

# No row if `xmin` cannot be trusted to follow every change. Views lack it, foreign tables fake it,
# and extensions keep rows in children that have none. A policy can show other rows, and a
# composite or reg* column other values, while no row is written.
# Otherwise, all that can change a value without writing its row. A restored server reuses its
# transactions' numbers, which the start time shows.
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
    """`table` is its name as SQL."""
    if connection.info.server_version < _FIRST_SERVER:
        return None
    literal = quoted(table, "'")
    found = connection.execute(_BASIS.format(table=f"{literal}::regclass")).fetchone()
    if not found:
        return None
    dataset, key_hash = reader.source.dataset, "0"
    for name in dataset.own_key:
        key_hash = _hashed(reader, name, key_hash)
    # Tenants may share an id, and a slice that comes from a parent changes with no write.
    seed = _hashed(reader, dataset.slice_column, key_hash) if dataset.slice_column else key_hash
    digest = f"hashint8extended(src.xmin::text::int8, {seed}) & {2**DIGEST_BITS - 1}"
    return RowVersions(f"{key_hash}::int8", digest, found[0])


def _hashed(reader: Reader, name: str, seed: str) -> str:
    function = _SEEDED_HASHES.get(reader.column(name).native, _HASH_OF_TEXT)
    return f"coalesce({function.format(reader.reference(name), seed)}, 0)"
