"""MySQL keeps no row version that a reader can see, so the server hashes each row."""

import pyarrow as pa

from core.sources.reader import Reader
from core.sources.values import Column
from core.sources.versions import DIGEST_BITS, RowVersions

# The table's column definitions. Gives no row unless it is an InnoDB table, whose reads share a
# snapshot. Views are left out, since reading one three times could be costly.
BASIS = """
    SELECT column_name, column_type, character_set_name FROM information_schema.columns
    WHERE table_schema = %s AND table_name = %s AND EXISTS (
        SELECT 1 FROM information_schema.tables
        WHERE table_schema = %s AND table_name = %s AND engine = 'InnoDB'
    ) ORDER BY ordinal_position"""

_HEX_DIGITS = 12
_SHORT_TEXTS = ("STRING", "VAR_STRING")  # a row's CHARs and VARCHARs have at most 64 KB in all


def row_versions(reader: Reader, basis: str) -> RowVersions | None:
    dataset = reader.source.dataset
    if "hash" in dataset.mask.values():
        return None  # the server's hash of a clear value would give that value away
    key = [reader.column(name) for name in dataset.own_key]
    # CRC32 spreads keys over buckets, but as a digest it would miss some edits. Where the processor
    # has instructions for SHA-256, that costs little more, and far less than MD5.
    first_digits = f"CONV(LEFT(SHA2({_joined(reader.columns)}, 256), {_HEX_DIGITS}), 16, 10)"
    digest = f"CAST({first_digits} AS SIGNED) >> {4 * _HEX_DIGITS - DIGEST_BITS}"
    return RowVersions(f"CRC32({_joined(key)})" if key else "0", digest, basis)


def _joined(columns: list[Column]) -> str:
    """Return SQL for bytes that differ whenever the values do, and that fit the packet limit."""
    return f"CONCAT_WS(',', {', '.join(_parts(each.stored or each) for each in columns)})"


def _parts(column: Column) -> str:
    value = column.sql
    if column.native in _SHORT_TEXTS:  # the length shows which commas are the text's own
        return f"IFNULL(LENGTH({value}), 'N'), CONVERT({value} USING binary)"
    if column.type in (pa.string(), pa.binary()):
        value = f"SHA2({value}, 256)"
    elif pa.types.is_floating(column.type):
        value = f"{value} + 0e0"  # a FLOAT prints only six digits
    return f"IFNULL({value}, 'N')"
