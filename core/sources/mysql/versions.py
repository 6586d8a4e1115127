"""MySQL keeps no row version that a reader can see, so the server hashes each row."""

import pyarrow as pa

from core.sources.reader import Reader
from core.sources.values import Column
from core.sources.versions import RowVersions

# The table's column definitions. Gives no row unless it is an InnoDB table, whose reads share a
# snapshot. Views are left out, since reading one three times could be costly.
BASIS = """
    SELECT column_name, column_type, character_set_name FROM information_schema.columns
    WHERE table_schema = %s AND table_name = %s AND EXISTS (
        SELECT 1 FROM information_schema.tables
        WHERE table_schema = %s AND table_name = %s AND engine = 'InnoDB'
    ) ORDER BY ordinal_position"""


def row_versions(reader: Reader, basis: str) -> RowVersions | None:
    dataset = reader.source.dataset
    if "hash" in dataset.mask.values():
        return None  # the server's checksum of a clear value would give that value away
    key = [reader.column(name) for name in dataset.own_key]
    # CRC32 is linear, so two rows with the same edit could cancel out in a bucket's sum. Taking it
    # again, of its own decimal digits, prevents that. MD5 would double the server's work.
    digest = f"CRC32({_checksum(reader.columns)})"
    return RowVersions(_checksum(key) if key else "0", digest, basis)


def _checksum(columns: list[Column]) -> str:
    values = (f"IFNULL({_short_text(each.stored or each)}, 'N')" for each in columns)
    return f"CRC32(CONCAT_WS(',', {', '.join(values)}))"


def _short_text(column: Column) -> str:
    """Return SQL for a short form of the value, with no comma, so a row fits the packet limit."""
    if column.type in (pa.string(), pa.binary()):
        return f"CRC32({column.sql})"
    if pa.types.is_floating(column.type):
        return f"{column.sql} + 0e0"  # a FLOAT prints only six digits
    return column.sql
