"""Staged source rows against a table's, by slice and GMT day.

Both sides are hashed by the warehouse itself, in the same types, so equal rows hash alike. What is
kept in `_bynine_unequal` is each version of a row that one side has more often than the other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa

from core.sql import quoted
from core.timing.windows import Window
from core.warehouse import columns
from core.warehouse.base import TEMPORARY, Warehouse
from core.warehouse.merge import STAGE
from core.warehouse.sql import literal
from core.warehouse.target import DELETED_AT, Target

_UNEQUAL, _SUSPECTS = f"{TEMPORARY}unequal", f"{TEMPORARY}suspects"


@dataclass(frozen=True)
class Difference:
    """Rows that the table lacks, holds in another version, and holds though the source does not."""

    slice: str
    day: date | None
    missing: int
    changed: int
    extra: int


@contextmanager
def compared(
    warehouse: Warehouse, target: Target, schema: pa.Schema, window: Window | None = None
) -> Iterator[list[Difference]]:
    """The differences, newest day first. A window limits the table's side to its rows."""
    sides = [f"{_versions(warehouse, target, schema)}, 1 AS side FROM {STAGE}"]
    if existing := warehouse.columns(target.table):
        values = (f"{columns.read_as(warehouse, f, existing)} AS {quoted(f.name)}" for f in schema)
        is_marked = target.deletes == "mark" and DELETED_AT in existing
        conditions = [f"{DELETED_AT} IS NULL"] if is_marked else ["TRUE"]
        if window and (cursor := _time_cursor(target, schema)):
            conditions.append(
                f"{cursor} >= {literal(window.start)} AND {cursor} < {literal(window.end)}"
            )
        name = warehouse.name(target.table)
        table = f"(SELECT {', '.join(values)} FROM {name} WHERE {' AND '.join(conditions)}) AS t"
        sides.append(f"{_versions(warehouse, target, schema)}, -1 FROM {table}")
    version = ", ".join(["slice", "day", "hashed", *_key_names(target)])
    both, bucket = f"({' UNION ALL '.join(sides)}) AS sides", "(hashed & 65535)"
    # Summing the rows into buckets first keeps the grouping small.
    suspects = warehouse.execute(
        f"CREATE TEMP TABLE {_SUSPECTS} AS SELECT {bucket} AS bucket FROM {both} GROUP BY 1 "
        "HAVING sum(side) <> 0 OR sum(side * (hashed >> 16)) <> 0"
    )
    warehouse.execute(
        f"CREATE TEMP TABLE {_UNEQUAL} AS SELECT {version}, CAST(sum(side) AS BIGINT) AS surplus "
        f"FROM {both} WHERE {suspects != 0} AND {bucket} IN (SELECT bucket FROM {_SUSPECTS}) "
        f"GROUP BY {version} HAVING sum(side) <> 0; DROP TABLE {_SUSPECTS}"
    )
    warehouse.analyze(_UNEQUAL)
    found = [Difference(*row) for row in warehouse.rows(_by_day(target))]
    if target.deletes == "keep":  # it is meant to have rows that the source has not
        found = [replace(each, extra=0) for each in found if each.missing or each.changed]
    yield found
    warehouse.execute(f"DROP TABLE {_UNEQUAL}")


def keep_unequal_in_stage(warehouse: Warehouse, target: Target) -> None:
    warehouse.execute(f"DELETE FROM {STAGE} AS t WHERE NOT {_is_unequal(target)}")
    warehouse.analyze(STAGE)


def _time_cursor(target: Target, schema: pa.Schema) -> str:
    is_time = all(pa.types.is_timestamp(schema.field(name).type) for name in target.cursors)
    return target.cursor if is_time else ""


def _key_names(target: Target) -> list[str]:
    return [f"key{n}" for n in range(len(target.own_key))]


def _versions(warehouse: Warehouse, target: Target, schema: pa.Schema) -> str:
    cursor = _time_cursor(target, schema)
    day = f"{cursor} AT TIME ZONE 'UTC'" if cursor else "NULL"
    key = zip(target.own_key, _key_names(target), strict=True)
    expressions = [
        f"{target.slice_id()} AS slice",
        f"CAST({day} AS DATE) AS day",
        f"{warehouse.fingerprint([quoted(name) for name in schema.names])} AS hashed",
        *(f"{quoted(name)} AS {alias}" for name, alias in key),
    ]
    return f"SELECT {', '.join(expressions)}"


def _by_day(target: Target) -> str:
    """A changed row counts once, on the day that the source gives it."""
    row = ", ".join(["slice", *(_key_names(target) if target.key else ["hashed"])])
    return f"""
        SELECT slice, day, CAST(sum(theirs - changed) AS BIGINT), CAST(sum(changed) AS BIGINT),
            CAST(sum(ours - changed) AS BIGINT)
        FROM (
            SELECT slice, day, theirs, ours, least(theirs, ours) AS changed FROM (
                SELECT slice, coalesce(max(day) FILTER (WHERE surplus > 0), max(day)) AS day,
                    sum(greatest(surplus, 0)) AS theirs, sum(greatest(-surplus, 0)) AS ours
                FROM {_UNEQUAL} GROUP BY {row}
            ) AS by_row
        ) AS paired
        GROUP BY slice, day ORDER BY day DESC NULLS FIRST, length(slice), slice
    """


def _is_unequal(target: Target) -> str:
    key = zip(target.own_key, _key_names(target), strict=True)
    same = [f"u.slice = {target.slice_id('t')}", *(f"u.{n} = t.{quoted(name)}" for name, n in key)]
    return f"EXISTS (SELECT 1 FROM {_UNEQUAL} AS u WHERE {' AND '.join(same)})"
