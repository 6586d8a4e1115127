"""Bringing one table up to date. The rows land first, and then the ledger advances."""

from functools import partial

import pyarrow as pa

from core.errors import BynineError
from core.model.requests import ExtractKind, ExtractRequest
from core.model.sources import Dataset
from core.steps import connect, reading, scope
from core.steps.context import Outcome, StepContext
from core.steps.reading import Arrival
from core.steps.scope import MOST_OWN_STARTS, Ask, Scope
from core.store import ledger
from core.store.ledger import EVERY, Delivered
from core.timing.windows import Window
from core.transfer.warehouse import columns, heads, merge
from core.transfer.warehouse.base import Warehouse
from core.transfer.warehouse.spool import Spool
from core.transfer.warehouse.target import Target


def run(
    context: StepContext, name: str, table: str, request: ExtractRequest, *, repeated: bool
) -> Outcome:
    dataset = context.definitions.datasets[name]
    target, destination = Target.of(table, dataset), ledger.table_destination(table)
    now = context.workspace.now()
    with connect.warehouse(context) as warehouse:
        exists = bool(warehouse.columns(table))
        reach = heads.read(warehouse, target, now) if request.kind is ExtractKind.CATCH_UP else {}
    ask = Ask(request, dataset, _delivered(context, name, destination, exists), now, repeated)
    seen: set[str] = set()
    while True:
        what = scope.for_table(ask, context.definitions, reach, seen)
        with reading.arrival(context, dataset, what) as arrived:
            # A slice that we meet for the first time may have older rows too: read again.
            strangers = {id for id in arrived.slices - {*reach, *seen} if not what.is_full(id)}
            if ask.kind is ExtractKind.CATCH_UP and strangers and not seen:
                seen = strangers
                continue
            with connect.warehouse(context) as warehouse, warehouse.transaction(table):
                _land(context, warehouse, name, target, request, what, arrived)
            break
    delivered = record(context, name, destination, what, arrived.slices)
    context.log(f"{table}: rows loaded: {arrived.rows.rows:,}.")
    return _outcome(what, delivered, arrived.rows.rows)


def fit(warehouse: Warehouse, name: str, target: Target, rows: Spool) -> pa.Schema:
    """Make the table ready for the dataset's rows, and say how their columns differ."""
    before = warehouse.columns(target.table)
    try:
        schema = columns.fit(warehouse, target.table, rows.schema, rows.empty_columns)
    except columns.ChangedTypeError as error:
        raise BynineError(
            f"{error} If that is meant, run `bynine extract {name} --load --full --rebuild`."
        ) from error
    if gone := [column for column in before if column not in schema.names]:
        warehouse.holder.log(
            f"No longer in the source, so empty in rows loaded from now on: {', '.join(gone)}."
        )
    return schema


def refuse_to_empty(name: str, dataset: Dataset, table: str, *, allowed: bool) -> None:
    if not allowed and not dataset.may_be_empty:
        raise BynineError(
            f"The source has no rows for {name}, but {table} has, so nothing was changed. If the "
            "source really is empty, repeat with --allow-empty, or set may_be_empty on the dataset."
        )


def _delivered(context: StepContext, name: str, destination: str, exists: bool) -> Delivered:
    with context.workspace.store.read() as session:
        delivered = ledger.delivered(session, name, destination)
    if exists or not delivered.by_slice:
        return delivered
    with context.workspace.store.write() as session:  # what was delivered went with the table
        context.confirm_hold(session)
        ledger.forget(session, name, destination, list(delivered.by_slice))
    return Delivered({})


def _land(
    context: StepContext,
    warehouse: Warehouse,
    name: str,
    target: Target,
    request: ExtractRequest,
    what: Scope,
    arrived: Arrival,
) -> None:
    dataset, rows = context.definitions.datasets[name], arrived.rows
    merge.check_keys(target, rows)
    is_whole = what.slices is None and what.is_full(EVERY) and not what.starts
    replaced = [id for id in what.slices or what.starts if what.is_full(id)]
    before = warehouse.columns(target.table)
    if before and not rows.rows:
        which = None if is_whole else replaced
        if merge.has_rows(warehouse, target.spelled_as(before), which):
            refuse_to_empty(name, dataset, target.table, allowed=request.allow_empty)
    if request.rebuild:
        warehouse.execute(f"DROP TABLE IF EXISTS {target.name}")
    schema = fit(warehouse, name, target, rows)
    target = target.spelled_as(schema.names)
    if what.end is None:
        heads.drop_notes(warehouse, target, what.slices)
    else:
        heads.note(warehouse, target, arrived.slices, what.read_at)
    if is_whole:
        merge.replace_all(warehouse, target, schema, rows)
    elif rows.rows or replaced:
        look_up = partial(reading.present_keys, context, dataset)
        with merge.staged(warehouse, schema, rows):
            merge.merge_stage(warehouse, target, schema, look_up, replaced)
    merge.index(warehouse, target)
    if before and not is_whole and set(schema.names) - set(before):
        context.log(f"New columns are empty in earlier rows until `bynine verify {name} --repair`.")


def record(
    context: StepContext, name: str, destination: str, what: Scope, arrived: set[str]
) -> Delivered:
    ids = what.slices or [EVERY, *(what.starts if what.end else ())]
    windows: dict[str, Window] = {id: what.delivered(id) for id in ids}
    declared = context.definitions.slices
    if context.definitions.datasets[name].slice_column and len(arrived) <= MOST_OWN_STARTS:
        # The ledger remembers undeclared slices, so that one deleted from the table comes back.
        windows |= {id: what.delivered(id) for id in arrived - {*declared} if what.is_full(id)}
    ended = [id for id in what.starts if what.is_full(id) and id not in {*declared, *arrived}]
    with context.workspace.store.write() as session:
        context.confirm_hold(session)
        ledger.forget(session, name, destination, ended)
        return ledger.record(session, name, destination, windows)


def _outcome(what: Scope, delivered: Delivered, rows: int) -> Outcome:
    start = min([what.start, *what.starts.values()])
    through = what.data_through(delivered, what.slices or [EVERY])
    return Outcome(
        rows, start if start > scope.ALL_DATES else None, what.end or what.read_at, through
    )
