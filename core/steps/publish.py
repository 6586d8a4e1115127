"""A step that writes tables as Delta or Parquet, for tools that cannot wait for the warehouse."""

from contextlib import ExitStack

import pyarrow as pa

from core import scratch
from core.errors import BynineError
from core.model.steps import PublishStep
from core.packages import lake
from core.steps import connect
from core.steps.context import Outcome, StepContext
from core.store import destination_owners
from core.text import counted, listed
from core.warehouse import columns
from core.warehouse.column_types import stored_type
from core.warehouse.spool import spool


def run(context: StepContext, step: PublishStep) -> Outcome:
    address, published = step.to.address(), {}
    destination_owners.claim(context.workspace, [str(address)], take_over=context.take_over)
    home = context.workspace.home
    scratch.clear_published_copies(home)
    for table in context.definitions.graph.published[context.name]:
        with ExitStack() as stack:
            # The rows wait on disk, so that a slow upload does not hold the warehouse.
            with connect.warehouse(context) as warehouse:
                if not (names := list(warehouse.columns(table))):
                    if table in step.publish:
                        raise BynineError(f"The warehouse has no table {table} to publish.")
                    continue  # a pattern may match steps that make no table
                warehouse.allow_more_memory()
                with warehouse.scan(table, names, keep_lists=True) as (given, batches):
                    schema = pa.schema(_portable(table, field) for field in given)
                    rows = stack.enter_context(spool(home, schema))
                    for batch in columns.converted(batches, schema):
                        context.stop.check()
                        rows.add(batch)
            with context.workspace.store.read() as session:
                context.confirm_lock(session)
            lake.replace(
                step.format, address, table.lower(), schema, rows, home, context.stop.check
            )
        published[table] = rows.rows
        context.log(f"Published {table} to {address}/{table.lower()}: {counted(rows.rows, 'row')}.")
        context.progress(sum(published.values()), None)
    if not published:
        raise BynineError(f"The warehouse has no table that matches {listed(step.publish)}.")
    return Outcome(sum(published.values()), details={"published": published})


def _portable(table: str, field: pa.Field) -> pa.Field:
    """Return the field with a type that every reader of Delta and Parquet supports."""
    kind = field.type if pa.types.is_nested(field.type) else stored_type(field.type, 38)
    if kind is None or pa.types.is_duration(kind):
        raise columns.ColumnError(
            f"Column {field.name} of {table} is a {field.type}, which cannot be published. "
            "Cast it to text or a number in its query."
        )
    if pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", "UTC")
    return pa.field(field.name, pa.string() if pa.types.is_time(kind) else kind)
