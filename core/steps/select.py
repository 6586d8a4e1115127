"""A step whose table is a query's result. An indicator is one with a single figure."""

import math
from decimal import Decimal

from core.errors import BynineError
from core.model.steps import SelectStep
from core.steps import checks, connect
from core.steps.context import Outcome, StepContext
from core.text import counted
from core.warehouse import history
from core.warehouse.base import Warehouse


def run(context: StepContext, step: SelectStep) -> Outcome:
    table, now = context.name, context.workspace.now()
    with connect.warehouse(context) as warehouse, warehouse.transaction(table):
        checker = checks.TableChecker(context, warehouse, table, step.checks)
        rows = warehouse.replace(table, step.select)
        results = checker.check(rows, step.key)
        details: dict[str, object] = {"columns": {table: list(warehouse.columns(table).items())}}
        if step.indicator:
            details["value"] = _figure(warehouse, table, rows)
        if name := step.history_of(table):
            began, ended = history.record(warehouse, table, name, step.key, now)
            context.log(f"{name}: {counted(began, 'version')} began, and {ended:,} ended.")
    return checks.reported(Outcome(rows=rows, details=details), results, rows)


def _figure(warehouse: Warehouse, table: str, rows: int) -> float | None:
    """Return the indicator's value, from the table's `value` column or its only column."""
    if rows > 1:
        raise BynineError(f"An indicator is one figure, but its query gave {rows:,} rows.")
    row = next(iter(warehouse.rows(f"SELECT * FROM {warehouse.name(table)}")), (None,))
    value = row[0]
    if len(row) > 1:
        names = [name.lower() for name in warehouse.columns(table)]
        if "value" not in names:
            raise BynineError("This indicator has several columns. Name its figure `value`.")
        value = row[names.index("value")]
    if value is None:
        return None
    if not isinstance(value, int | float | Decimal):
        raise BynineError(f"An indicator is a number, but its query gave '{value}'.")
    return float(value) if math.isfinite(value) else None
