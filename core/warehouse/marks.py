"""Marks that tell a table which bynine made from a later table of the same name.

Somebody may drop one of our tables and create their own in its place. So `_bynine_marks` has a
mark for each table, which only that very table matches. Each warehouse has its own kind of mark,
and both kinds survive a backup and a restore.
"""

from enum import Enum, auto
from typing import TYPE_CHECKING

from core.warehouse.sql import literal

if TYPE_CHECKING:
    from core.warehouse.base import Warehouse

MARKS = "_bynine_marks"
COLUMNS = "name TEXT PRIMARY KEY, mark {mark_type} NOT NULL"


class MarkState(Enum):
    MATCHES = auto()
    # The table does not exist, or bynine 0.1 wrote it last. It is marked when it is next written.
    UNMARKED = auto()
    REPLACED = auto()  # another table has taken the name


def state(recorded: str | None, present: str | None) -> MarkState:
    """`recorded` is the mark in `_bynine_marks`. `present` is the table's, if there is a table."""
    if recorded is None or present is None:
        return MarkState.UNMARKED
    return MarkState.MATCHES if recorded == present else MarkState.REPLACED


def renew(warehouse: "Warehouse", table: str) -> None:
    """Inside a transaction, record that the table which now has this name is ours."""
    if mark := warehouse.apply_mark(table):
        warehouse.execute(
            f"INSERT INTO {warehouse.name(MARKS)} VALUES ({literal(table.lower())}, {mark}) "
            "ON CONFLICT (name) DO UPDATE SET mark = excluded.mark"
        )
