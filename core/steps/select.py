"""A step whose table is a query's result. An indicator is one with a single figure."""

import math
from contextlib import ExitStack
from decimal import Decimal
from functools import partial

from core.errors import BynineError
from core.model.steps import SelectStep
from core.steps import checks, connect
from core.steps.context import Outcome, StepContext
from core.store import hash_key, hidden_copies
from core.store.hidden_copies import Copy
from core.text import counted
from core.warehouse import history
from core.warehouse.base import Warehouse


def run(context: StepContext, step: SelectStep) -> Outcome:
    table, now = context.name, context.workspace.now()
    with context.workspace.store.read() as session:
        hidden = hidden_copies.due(session, context.definitions, table)
    with connect.warehouse(context) as warehouse, ExitStack() as transaction:
        transaction.enter_context(warehouse.transaction(table))
        checker = checks.TableChecker(context, warehouse, table, step.checks)
        rows = warehouse.replace(table, step.select)
        results = checker.check(rows, step.key)
        columns = {table: list(warehouse.columns(table).items())}
        details: dict[str, object] = {"columns": columns}
        if step.indicator:
            details["value"] = _figure(warehouse, table, rows)
        if name := step.history_of(table):
            if hidden:
                transaction.close()  # a history cannot be scanned inside a transaction
                _erase(context, warehouse, name, hidden)
                transaction.enter_context(warehouse.transaction(table))
            began, ended = history.record(warehouse, table, name, step.key, now)
            context.log(f"{name}: {counted(began, 'version')} began, and {ended:,} ended.")
            columns[name] = list(warehouse.columns(name).items())
    if hidden:
        with context.workspace.store.write() as session:
            hidden_copies.clear(session, table, hidden)
    return checks.reported(Outcome(rows=rows, details=details), results, rows)


def _erase(context: StepContext, warehouse: Warehouse, name: str, copies: list[Copy]) -> None:
    """Erase from the history each of these columns whose source is still hidden."""
    from core.sources import masks
    from core.warehouse import history_erasure

    workspace = context.workspace
    for column, (mask, change) in hidden_copies.masks(context.definitions, copies).items():
        hashed = partial(masks.hashed, hash_key.get(workspace), "") if mask == "hash" else None
        if history_erasure.erase(
            warehouse, context.name, name, column, hashed, change, workspace.home
        ):
            context.log(f"Erased the values of {column} from {name}.")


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
