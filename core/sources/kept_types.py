"""Which of PostgreSQL's types a warehouse keeps, though their values arrive as text."""

import re

_KEPT = ("json", "jsonb", "uuid")
# An array of any other type, such as an enum, becomes an array of text.
_KEPT_ELEMENTS = (
    *_KEPT,
    *("smallint", "integer", "bigint", "real", "double precision", "boolean", "date"),
    *("character varying", "timestamp with time zone", "timestamp without time zone"),
)


def warehouse_type(declared: str) -> str:
    """Return the warehouse type for a type that `format_type` names, or "" if it is not kept."""
    if not declared.endswith("[]"):
        return declared if declared in _KEPT else ""
    element = declared.removesuffix("[]")
    if element == "box":  # whose elements are not separated by commas
        return ""
    if size := re.fullmatch(r"numeric(?:\((\d+),(-?\d+)\))?", element):
        is_sized = size[1] and 0 <= int(size[2]) <= int(size[1]) <= 38
        return declared if is_sized else "numeric[]"
    element = re.sub(r"\(\d+\)", "", element)
    return f"{element}[]" if element in _KEPT_ELEMENTS else "text[]"
