"""The types that a warehouse column can have, in Arrow's terms and in SQL's."""

import re

import pyarrow as pa
from pyarrow import types

from core.model import typed_text

# Both databases accept the first spelling. The others are names that they report.
_SPELLINGS = {
    pa.bool_(): ("BOOLEAN",),
    pa.int64(): ("BIGINT", "INTEGER", "SMALLINT"),
    pa.float32(): ("REAL", "FLOAT"),
    pa.float64(): ("DOUBLE PRECISION", "DOUBLE"),
    pa.string(): ("TEXT", "VARCHAR", "CHARACTER VARYING"),
    pa.binary(): ("BYTEA", "BLOB"),
    pa.date32(): ("DATE",),
    pa.time64("us"): ("TIME", "TIME WITHOUT TIME ZONE"),
    pa.timestamp("us", "UTC"): ("TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"),
    pa.timestamp("us"): ("TIMESTAMP", "TIMESTAMP WITHOUT TIME ZONE"),
    pa.duration("us"): ("INTERVAL",),
}
_BY_SPELLING = {name: kind for kind, names in _SPELLINGS.items() for name in names}
_FAMILIES = (
    (types.is_integer, pa.int64()),
    (types.is_float16, pa.float32()),
    (types.is_date, pa.date32()),
    (types.is_time, pa.time64("us")),
    (types.is_duration, pa.duration("us")),
    (types.is_null, pa.string()),
    (types.is_large_string, pa.string()),
    (types.is_string_view, pa.string()),
    (types.is_large_binary, pa.binary()),
    (types.is_binary_view, pa.binary()),
    (types.is_fixed_size_binary, pa.binary()),
)
_INT64_DIGITS = 19


def stored_type(kind: pa.DataType, widest_decimal: int) -> pa.DataType | None:
    """Return the warehouse type that holds every value of this Arrow type, or None."""
    if types.is_dictionary(kind):
        return stored_type(kind.value_type, widest_decimal)
    if isinstance(kind, pa.BaseExtensionType):
        return stored_type(kind.storage_type, widest_decimal)
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_uint64(kind):
        return pa.decimal128(20)
    if types.is_decimal(kind):
        whole, scale = max(kind.precision - kind.scale, 0), max(kind.scale, 0)
        return _decimal(whole + scale, scale) if whole + scale <= widest_decimal else pa.string()
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        inner = stored_type(kind.value_type, widest_decimal)
        return None if inner is None or types.is_list(inner) else pa.list_(inner)
    kind = next((stored for is_member, stored in _FAMILIES if is_member(kind)), kind)
    return kind if kind in _SPELLINGS else None


def sql_type(kind: pa.DataType) -> str:
    """The SQL name of a type that `stored_type` gave."""
    if types.is_decimal(kind):
        return f"NUMERIC({kind.precision},{kind.scale})"
    if types.is_list(kind):
        return f"{sql_type(kind.value_type)}[]"
    return _SPELLINGS[kind][0]


def arrow_type(name: str) -> pa.DataType:
    """Return the Arrow type of an SQL type, or the null type for one that bynine never makes."""
    if name.endswith("[]"):
        return pa.list_(arrow_type(name[:-2]))
    if found := re.fullmatch(r"(?:NUMERIC|DECIMAL)\((\d+), ?(\d+)\)", name.upper()):
        return _decimal(int(found[1]), int(found[2])) if int(found[1]) <= 76 else pa.null()
    return _BY_SPELLING.get(name.upper(), pa.null())


def declared_type(field: pa.Field) -> str:
    """The SQL type of a field that the warehouse can store."""
    return typed_text.type_of(field) or sql_type(field.type)


def field_of(name: str, declared: str) -> pa.Field:
    """The field for a column of this SQL type. JSON, UUIDs and arrays travel as text."""
    if typed_text.is_typed_text(declared):
        return pa.field(name, pa.string(), metadata=typed_text.metadata(declared))
    return pa.field(name, arrow_type(declared))


def is_declared_as(field: pa.Field, declared: str) -> bool:
    """Whether a column of that SQL type takes the field as it is."""
    if wanted := typed_text.type_of(field):
        return wanted.upper() == declared.upper()
    return bool(arrow_type(declared) == field.type)


def common_type(old: pa.DataType, new: pa.DataType, widest_decimal: int) -> pa.DataType | None:
    """The narrowest type that holds every value of both, with no change of meaning."""
    if old == new:
        return old
    if types.is_floating(old) and types.is_floating(new):
        return pa.float64()
    if not all(types.is_decimal(each) or types.is_integer(each) for each in (old, new)):
        return None
    both = [pa.decimal128(_INT64_DIGITS) if types.is_integer(k) else k for k in (old, new)]
    scale = max(each.scale for each in both)
    precision = max(each.precision - each.scale for each in both) + scale
    if all(each.precision == 38 for each in both) and precision > widest_decimal:
        precision = 38  # such columns are sized by their values, and one that overflows fails
    return _decimal(precision, scale) if precision <= widest_decimal else None


def _decimal(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
