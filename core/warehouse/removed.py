"""Rows and columns that leave a table are kept for 30 days, in a table beside it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from zlib import crc32

from core.model.typed_text import is_typed_text
from core.sql import quoted
from core.text import counted
from core.warehouse.base import TEMPORARY, Warehouse
from core.warehouse.sql import literal, name_list

KEPT = timedelta(days=30)
_MAX_NAME = 63
# `_removed_column` names a dropped column, and is NULL for a row that was removed whole.
_OWN_COLUMNS = {"_removed_at": "TIMESTAMPTZ", "_removed_column": "TEXT"}
_BEFORE, _LOST = f"{TEMPORARY}before", f"{TEMPORARY}lost"


def table_for(table: str) -> str:
    name = f"_bynine_removed_{table.lower()}"
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 9]}_{crc32(name.encode()):08x}"


def kept_columns(warehouse: Warehouse, table: str) -> dict[str, str]:
    """The columns that are kept aside, each with the name that it had in the table."""
    names = [name for name in warehouse.columns(table_for(table)) if name not in _OWN_COLUMNS]
    return {name: name[:-1] if name[:-1].lower() in _OWN_COLUMNS else name for name in names}


def keep_rows(warehouse: Warehouse, table: str, condition: str, now: datetime) -> None:
    """Copy the rows of `table AS t` that meet the condition."""
    rows = f"{warehouse.name(table)} AS t WHERE {condition}"
    _copy(warehouse, table, warehouse.columns(table), rows, now, "NULL")


@contextmanager
def keeping_unmatched(
    warehouse: Warehouse, table: str, condition: str, now: datetime, ignored: Collection[str] = ()
) -> Iterator[None]:
    """Save the rows that meet the condition, unless the block puts them back unchanged.

    With no key, an edited row cannot be told from a deleted one, so both are saved.
    """
    types, rows = warehouse.columns(table), f"{warehouse.name(table)} WHERE {condition}"
    compared = {name: kind for name, kind in types.items() if name not in ignored}
    row = warehouse.fingerprint([*map(quoted, compared)] or ["1"])
    warehouse.execute(f"CREATE TEMP TABLE {_BEFORE} AS SELECT *, {row} AS _bynine_row FROM {rows}")
    yield
    # Hashes of different types say nothing about each other.
    is_comparable = compared and compared.items() <= warehouse.columns(table).items()
    after = f"UNION ALL SELECT {row}, -1 FROM {rows}" if is_comparable else ""
    warehouse.execute(
        f"CREATE TEMP TABLE {_LOST} AS SELECT _bynine_row "
        f"FROM (SELECT _bynine_row, 1 AS n FROM {_BEFORE} {after}) AS both_sides "
        "GROUP BY _bynine_row HAVING sum(n) > 0"
    )
    if warehouse.rows(f"SELECT 1 FROM {_LOST} LIMIT 1"):
        warehouse.analyze(_LOST)
        lost = f"{_BEFORE} AS t WHERE _bynine_row IN (SELECT _bynine_row FROM {_LOST})"
        count = _copy(warehouse, table, types, lost, now, "NULL")
        warehouse.lease.log(
            f"Kept {counted(count, 'removed or changed row')} in {table_for(table)} for 30 days."
        )
    warehouse.execute(f"DROP TABLE {_BEFORE}; DROP TABLE {_LOST}")


def keep_column(
    warehouse: Warehouse, table: str, column: str, identity: Iterable[str], now: datetime
) -> None:
    """Save a column's values, with the `identity` columns that say which row each is from."""
    types = warehouse.columns(table)
    copied = {name: types[name] for name in (*identity, column)}
    rows = f"{warehouse.name(table)} AS t WHERE t.{quoted(column)} IS NOT NULL"
    _copy(warehouse, table, copied, rows, now, literal(column))


def prune(warehouse: Warehouse, table: str, now: datetime) -> None:
    if warehouse.columns(aside := table_for(table)):
        expired = f"_removed_at < {literal(now - KEPT)}"
        warehouse.execute(f"DELETE FROM {warehouse.name(aside)} WHERE {expired}")


def _copy(
    warehouse: Warehouse,
    table: str,
    types: Mapping[str, str],
    rows: str,
    now: datetime,
    column: str,
) -> int:
    aside = table_for(table)
    # A source column that has one of our own names gets a trailing underscore.
    names = {name: f"{name}_" if name.lower() in _OWN_COLUMNS else name for name in types}
    kept = _make_room(warehouse, aside, {names[name]: kind for name, kind in types.items()})
    values = [
        _cast(warehouse, f"t.{quoted(name)}", kind, kept[names[name].lower()][1])
        for name, kind in types.items()
    ]
    spelt = (kept[name.lower()][0] for name in names.values())
    count = warehouse.execute(
        f"INSERT INTO {warehouse.name(aside)} ({name_list([*_OWN_COLUMNS, *spelt])}) "
        f"SELECT {literal(now)}, {column}, {', '.join(values)} FROM {rows}"
    )
    warehouse.index(aside, ["_removed_at"])
    return count or 0


def _cast(warehouse: Warehouse, value: str, kind: str, wanted: str) -> str:
    if is_typed_text(kind) and not is_typed_text(wanted):
        return warehouse.text_forms.printed(value, kind)
    return f"CAST({value} AS {wanted})"


def _make_room(
    warehouse: Warehouse, aside: str, types: Mapping[str, str]
) -> dict[str, tuple[str, str]]:
    """Create or widen the table of removed rows. A column with two types becomes text.

    Returns each column's name and type, by its name in lower case.
    """
    name, own = warehouse.name(aside), ", ".join(f"{n} {kind}" for n, kind in _OWN_COLUMNS.items())
    if not warehouse.columns(aside):
        warehouse.execute(f"CREATE TABLE {name} ({own})")
        warehouse.make_private(aside)  # the table itself may be closed to the usual readers
    kept = {column.lower(): (column, kind) for column, kind in warehouse.columns(aside).items()}
    for column, kind in types.items():
        if column.lower() not in kept:
            warehouse.execute(f"ALTER TABLE {name} ADD COLUMN {quoted(column)} {kind}")
            kept[column.lower()] = (column, kind)
        elif (was := kept[column.lower()])[1].upper() not in (kind.upper(), "TEXT", "VARCHAR"):
            text = _cast(warehouse, quoted(was[0]), was[1], "TEXT")
            warehouse.execute(f"ALTER TABLE {name} ALTER {quoted(was[0])} TYPE TEXT USING {text}")
            kept[column.lower()] = (was[0], "TEXT")
    return kept
