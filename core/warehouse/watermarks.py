"""Places in a table's order of cursors: where a catch-up starts, and a verification stops."""

from datetime import UTC, datetime

import pyarrow as pa

from core.warehouse.base import Warehouse
from core.warehouse.column_types import arrow_type
from core.warehouse.sql import literal
from core.warehouse.target import Target


def newest(warehouse: Warehouse, target: Target, now: datetime) -> datetime | None:
    """The table's newest cursor that is not in the future."""
    return _cursor(warehouse, target, "max({})", None, now)


def has_counter(warehouse: Warehouse, target: Target) -> bool:
    types = _types(warehouse, target)
    return bool(types) and not any(pa.types.is_null(t) or pa.types.is_timestamp(t) for t in types)


def at_share(
    warehouse: Warehouse, target: Target, share: float, start: datetime | None, end: datetime
) -> datetime | None:
    """The cursor up to which this share of the rows between `start` and `end` lies."""
    percentile = f"percentile_disc({share}) WITHIN GROUP (ORDER BY {{}})"
    return _cursor(warehouse, target, percentile, start, end)


def _cursor(
    warehouse: Warehouse, target: Target, aggregate: str, start: datetime | None, end: datetime
) -> datetime | None:
    types = _types(warehouse, target)
    if not (types and all(getattr(each, "tz", None) for each in types)):
        return None  # a counter, or the table was made for another definition of the dataset
    cursor = target.with_column_case(warehouse.columns(target.table)).cursor
    since = f" AND {cursor} >= {literal(start)}" if start else ""
    found: datetime | None = warehouse.value(
        f"SELECT {aggregate.format(cursor)} FROM {warehouse.name(target.table)} "
        f"WHERE {cursor} <= {literal(end)}{since}"
    )
    return found and found.astimezone(UTC)


def _types(warehouse: Warehouse, target: Target) -> list[pa.DataType]:
    columns = warehouse.columns(target.table)
    return [arrow_type(columns.get(name, "")) for name in target.with_column_case(columns).cursors]
