"""Every version of each of a table's rows, in a table beside it: a type 2 dimension."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from core.errors import BynineError
from core.model.typed_text import TEXT_TYPES, is_typed_text
from core.sql import quoted
from core.warehouse.base import StatementError, Warehouse
from core.warehouse.sql import literal, name_list

VALID_FROM, VALID_TO = "_valid_from", "_valid_to"


def record(
    warehouse: Warehouse, table: str, history: str, key: Sequence[str], now: datetime
) -> tuple[int, int]:
    """Add the table's changes to its history, inside the table's transaction.

    Returns how many versions began, and how many ended.
    """
    warehouse.claim(history)
    columns, name = warehouse.columns(table), warehouse.name(history)
    spelt = _adapt_columns(warehouse, columns, history)
    by_lower = {column.lower(): column for column in columns}
    keys = [by_lower[column.lower()] for column in key]
    values = _values(warehouse, columns, history, spelt)
    same_key = " AND ".join(f"{values[c]} = h.{quoted(spelt[c])}" for c in keys)
    old = warehouse.fingerprint([f"h.{quoted(spelt[c])}" for c in columns])
    new = warehouse.fingerprint(list(values.values()))
    # Versions must follow each other even if the clock has been set back.
    last = warehouse.value(f"SELECT max(coalesce({VALID_TO}, {VALID_FROM})) FROM {name}")
    at = literal(max(now, last + timedelta(microseconds=1)) if last else now)
    end = f"UPDATE {name} AS h SET {VALID_TO} = {at} WHERE h.{VALID_TO} IS NULL AND"
    ended = warehouse.execute(
        f"{end} NOT EXISTS "
        f"(SELECT 1 FROM {warehouse.name(table)} AS t WHERE {same_key} AND {old} = {new})"
    )
    if len(warehouse.columns(history)) > len(columns) + 2:
        # After a key column is dropped, several open versions may share a key. End them, so that
        # one new version replaces them.
        listed = name_list(spelt[column] for column in keys)
        shared = f"SELECT {listed} FROM {name} WHERE {VALID_TO} IS NULL GROUP BY {listed}"
        more = warehouse.execute(f"{end} ({listed}) IN ({shared} HAVING count(*) > 1)")
        ended = (ended or 0) + (more or 0)
    began = warehouse.execute(
        f"INSERT INTO {name} ({name_list(spelt.values())}, {VALID_FROM}) "
        f"SELECT {', '.join(values.values())}, {at} FROM {warehouse.name(table)} AS t "
        f"WHERE NOT EXISTS (SELECT 1 FROM {name} AS h WHERE {same_key} AND h.{VALID_TO} IS NULL)"
    )
    warehouse.index(history, [quoted(spelt[column]) for column in keys])
    if began:
        warehouse.analyze(history)
    return began or 0, ended or 0


def _values(
    warehouse: Warehouse, columns: Mapping[str, str], history: str, spelt: Mapping[str, str]
) -> dict[str, str]:
    """Each column of the table `t`, in the type that the history has for it."""
    history_types = warehouse.columns(history)
    return {
        column: warehouse.text_forms.printed(f"t.{quoted(column)}", kind)
        if is_typed_text(kind) and history_types[spelt[column]].upper() in TEXT_TYPES
        else f"t.{quoted(column)}"
        for column, kind in columns.items()
    }


def _adapt_columns(
    warehouse: Warehouse, columns: Mapping[str, str], history: str
) -> dict[str, str]:
    """Create or alter the history to fit the table. Return its spelling of each column.

    A column that the table has dropped stays in the history.
    """
    name, existing = warehouse.name(history), warehouse.columns(history)
    for column in {VALID_FROM, VALID_TO} & {each.lower() for each in columns}:
        raise BynineError(f"The query has a column {column}, which {history} needs. Rename it.")
    if not existing:
        declared = ", ".join(f"{quoted(column)} {kind}" for column, kind in columns.items())
        times = f"{VALID_FROM} TIMESTAMPTZ NOT NULL, {VALID_TO} TIMESTAMPTZ"
        warehouse.execute(f"CREATE TABLE {name} ({declared}, {times})")
        return {column: column for column in columns}
    if not {VALID_FROM, VALID_TO} <= existing.keys():
        raise BynineError(f"There is already a table {history}, which is no history. Rename it.")
    by_lower = {column.lower(): column for column in existing}
    for column, kind in columns.items():
        if (old := by_lower.get(column.lower())) is None:
            continue  # it is added last, since nothing may be altered before `altering`
        if existing[old].upper() in TEXT_TYPES and is_typed_text(kind):
            _from_text(warehouse, history, old, kind)
        elif is_typed_text(existing[old]) and kind.upper() in TEXT_TYPES:
            with warehouse.altering(history, [old]):
                text = warehouse.text_forms.printed(quoted(old), existing[old])
                warehouse.retype(history, old, kind, text)
        elif existing[old] != kind:
            _retype(warehouse, history, old, existing[old], kind)
    for column, kind in columns.items():
        if column.lower() not in by_lower:
            warehouse.execute(f"ALTER TABLE {name} ADD COLUMN {quoted(column)} {kind}")
    return {column: by_lower.get(column.lower(), column) for column in columns}


def _from_text(warehouse: Warehouse, history: str, column: str, kind: str) -> None:
    """Convert a text column, unless a view reads it or an old value does not fit the type."""
    forms, text = warehouse.text_forms, quoted(column)
    if not forms.dependents(history, column) and forms.all_parse(history, text, kind):
        warehouse.retype(history, column, kind, forms.parsed(text, kind))


def _retype(warehouse: Warehouse, history: str, column: str, old: str, new: str) -> None:
    name, cast = warehouse.name(history), f"CAST({quoted(column)} AS {new})"
    refusal = BynineError(
        f"Column {column} is now {new.upper()}, which cannot hold its {old.upper()} values in "
        f"{history}. Nothing was changed. Cast it back in the query, or give it a new name."
    )
    try:
        changed = f"CAST({cast} AS {old}) IS DISTINCT FROM {quoted(column)}"
        if warehouse.rows(f"SELECT 1 FROM {name} WHERE {changed} LIMIT 1"):
            raise refusal
    except StatementError as error:
        raise refusal from error
    with warehouse.altering(history, [column]):
        warehouse.retype(history, column, new)
