"""Writing a load into a dataset's table. Everything here runs inside its transaction.

The rows' keys must be unique, which `core.sync` has seen to.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from core.sql import quoted
from core.warehouse import columns, removed
from core.warehouse.base import TEMPORARY, Warehouse
from core.warehouse.spool import Spool
from core.warehouse.sql import literal
from core.warehouse.target import DELETED_AT, Target

STAGE = f"{TEMPORARY}stage"
_LEAVING = f"{TEMPORARY}leaving"


@dataclass(frozen=True)
class Changes:
    """What a load writes. `deleted` and `moved` have the old key and slice of rows that left."""

    rows: Spool
    is_whole: bool  # `rows` is the whole source, so the table also takes its columns
    deleted: Spool | None = None  # None if the table was not compared with the source
    moved: Spool | None = None


def replace(warehouse: Warehouse, target: Target, changes: Changes, now: datetime) -> None:
    """Make the table hold these rows and columns, and no others."""
    rows = changes.rows
    existing = warehouse.columns(target.table)
    old = target.with_column_case(existing)
    if changes.deleted is not None:
        for keys in filter(None, (changes.deleted, changes.moved)):
            for condition in _matching(warehouse, old, keys):
                removed.keep_rows(warehouse, target.table, condition, now)
    dropped = _keep_dropped(warehouse, old, rows.schema, now)
    keeping = removed.keeping_unmatched(warehouse, target.table, "TRUE", now, dropped)
    with keeping if existing and changes.deleted is None else nullcontext():
        schema = columns.exact(warehouse, target.table, rows.schema)
        target = target.with_column_case(schema.names)
        reshaped = columns.reshaped(warehouse, target.table, schema, dropped, overwritten=True)
        if existing and warehouse.updates_in_place:
            with staged(warehouse, schema, rows, like=target.table), reshaped:
                _add_mark_column(warehouse, target)
                warehouse.match(target, STAGE)
        else:
            if existing:
                warehouse.remove(target, "TRUE")
            with reshaped:
                _add_mark_column(warehouse, target)
                warehouse.insert(target.table, schema, columns.converted(rows, schema))
        _index(warehouse, target)


def merge(warehouse: Warehouse, target: Target, changes: Changes, now: datetime) -> None:
    """Upsert the rows, and remove, mark or keep those that have left the source."""
    rows = changes.rows
    old = target.with_column_case(warehouse.columns(target.table))
    deleted = changes.deleted if target.deletes == "remove" else None
    leaving = [keys for keys in (changes.moved, deleted) if keys and keys.rows]
    # A row that a foreign key refers to may be moving to another slice, so remove it only once the
    # new rows are staged.
    removes_later = bool(leaving and rows.rows) and warehouse.is_referenced(target.table)
    for keys in leaving:
        for condition in _matching(warehouse, old, keys):
            removed.keep_rows(warehouse, target.table, condition, now)
            if not removes_later:
                warehouse.remove(old, condition)
    dropped = _keep_dropped(warehouse, old, rows.schema, now) if changes.is_whole else []
    schema = columns.fitting(warehouse, target.table, rows.schema, rows.empty_columns)
    target = target.with_column_case(schema.names)
    with columns.reshaped(warehouse, target.table, schema, dropped):
        _add_mark_column(warehouse, target)
        # Before the upsert, so that no row that has just been read is left marked.
        if target.deletes == "mark" and changes.deleted:
            for condition in _matching(warehouse, target, changes.deleted):
                warehouse.execute(
                    f"UPDATE {warehouse.name(target.table)} AS t "
                    f"SET {DELETED_AT} = {literal(now)} WHERE {condition}"
                )
        if rows.rows:
            with staged(warehouse, schema, rows, like=target.table):
                for keys in leaving if removes_later else ():
                    for condition in _matching(warehouse, target, keys):
                        warehouse.remove(target, condition, STAGE)
                warehouse.upsert(target, STAGE)
        _index(warehouse, target)


@contextmanager
def staged(
    warehouse: Warehouse,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    name: str = STAGE,
    *,
    like: str | None = None,
) -> Iterator[int]:
    """Load the rows into a temporary table for the block, and yield their number.

    `like` is the table that they are bound for. After an error, the temporary table lasts until the
    connection closes.
    """
    columns.create_temporary(warehouse, name, schema, like)
    count = warehouse.insert(name, schema, columns.converted(batches, schema))
    warehouse.analyze(name)
    yield count
    warehouse.execute(f"DROP TABLE {warehouse.name(name)}")


def _matching(warehouse: Warehouse, target: Target, keys: Spool) -> Iterator[str]:
    """Yield conditions that together match each row of `table AS t` with one of these keys."""
    if not keys.rows:
        return
    types = {f.name.lower(): f for f in columns.schema_of(warehouse, target.table) or ()}
    schema = pa.schema(types[name.lower()] for name in keys.schema.names)
    with staged(warehouse, schema, keys, _LEAVING):
        yield f"EXISTS (SELECT 1 FROM {_LEAVING} AS s WHERE {warehouse.same_row(target, _LEAVING)})"
    own_key = {name.lower() for name in target.own_key}
    if any(nulls and name.lower() in own_key for name, nulls in keys.nulls.items()):
        # A null key equals nothing, so match it apart. No load writes such a row.
        yield " OR ".join(f"t.{quoted(name)} IS NULL" for name in target.own_key)


def _keep_dropped(
    warehouse: Warehouse, target: Target, arriving: pa.Schema, now: datetime
) -> list[str]:
    """Save the values of the columns that the source no longer has, and return their names."""
    existing, wanted = warehouse.columns(target.table), target.table_columns(arriving.names)
    dropped = [name for name in existing if name.lower() not in wanted]
    identity = [name for name in target.identity_columns if name in existing]
    if not target.key or len(identity) < len(target.identity_columns):
        identity = list(existing)
    for name in dropped:
        removed.keep_column(warehouse, target.table, name, identity, now)
        aside = removed.table_for(target.table)
        warehouse.lease.log(f"Removed column {name} from {target.table}. {aside} has its values.")
    return dropped


def _add_mark_column(warehouse: Warehouse, target: Target) -> None:
    if target.deletes == "mark" and DELETED_AT not in warehouse.columns(target.table):
        warehouse.execute(
            f"ALTER TABLE {warehouse.name(target.table)} ADD COLUMN {DELETED_AT} TIMESTAMPTZ"
        )


def _index(warehouse: Warehouse, target: Target) -> None:
    if target.key:  # so that later merges do not read the whole table
        warehouse.index(target.table, target.identity())
