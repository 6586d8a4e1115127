"""Converting text that an earlier version of bynine stored to the form that is now read.

Otherwise a row whose key is spelt the old way would count as deleted, and added again as new.
"""

from collections.abc import Iterable

from core.model.typed_text import TEXT_TYPES
from core.sources.values import Column
from core.sql import quoted
from core.warehouse.base import Warehouse

_SINGLE_ADDRESS = r"regexp_replace({}, '^([0-9.]+)/32$|/128$', '\1')"


def respell(warehouse: Warehouse, table: str, columns: Iterable[Column]) -> None:
    """Convert the table's values, in a transaction of its own. It is safe to repeat.

    `columns` are the source's.
    """
    stored = {name.lower(): (name, kind) for name, kind in warehouse.columns(table).items()}
    values = {}
    for column in columns:
        name, kind = stored.get(column.name.lower(), ("", ""))
        if kind.upper() in TEXT_TYPES and (sql := _new_spelling(column)):
            values[quoted(name)] = sql.format(quoted(name))
    if values:
        assignments = ", ".join(f"{name} = {value}" for name, value in values.items())
        differs = " OR ".join(f"{name} <> {value}" for name, value in values.items())
        with warehouse.transaction(table):
            warehouse.execute(f"UPDATE {warehouse.name(table)} SET {assignments} WHERE {differs}")


def _new_spelling(column: Column) -> str:
    """Return SQL with {} for the old value, or "" if the column needs no conversion."""
    if column.is_padded:
        return "rtrim({}, ' ')"
    if column.native.lower() == "inet":
        return _SINGLE_ADDRESS
    return "lower({})" if column.warehouse_type == "uuid" else ""
