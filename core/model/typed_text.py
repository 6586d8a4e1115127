"""Text that stands for a value of a richer type: JSON, a UUID or an array.

Such a column travels as plain strings, as its source prints them. Arrays are in PostgreSQL's text
form. The real type is in the Arrow field's metadata, and only a warehouse uses it.
"""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

TEXT_TYPES = ("TEXT", "VARCHAR")  # plain text, as PostgreSQL and DuckDB name it
_KEY = b"warehouse_type"


def metadata(sql_type: str) -> dict[bytes, bytes] | None:
    """Return the metadata that marks a field's strings as, say, `jsonb` or `integer[]`."""
    return {_KEY: sql_type.encode()} if sql_type else None


def type_of(field: "pa.Field") -> str:
    """The SQL type that the field's strings are values of. Empty for any other field."""
    return str((field.metadata or {}).get(_KEY, b"").decode())


def is_typed_text(sql_type: str) -> bool:
    """Whether values of this SQL type travel as strings."""
    return re.fullmatch(r"jsonb?|uuid|[\w ,()]+\[\]", sql_type, re.I) is not None
