"""Names and values as SQL that both databases read alike."""

from collections.abc import Iterable
from datetime import datetime

from core.sql import quoted


def name_list(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def slice_id(column: str, alias: str = "") -> str:
    """A row's slice as text, in which NULL and '' are the same slice."""
    return f"coalesce(CAST({alias and f'{alias}.'}{quoted(column)} AS TEXT), '')"


def literal(value: str | datetime) -> str:
    if isinstance(value, datetime):
        return f"TIMESTAMPTZ '{value.isoformat()}'"
    return quoted(value, "'")


def one_of(expression: str, values: Iterable[str]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{expression} IN ({listed})" if listed else "FALSE"
