"""A step that runs statements in the warehouse, as one transaction."""

from core.model.steps import SqlStep
from core.steps import connect
from core.steps.context import Outcome, StepContext
from core.store import runs
from core.warehouse.base import LAST_RUNS


def run(context: StepContext, step: SqlStep) -> Outcome:
    """The transaction names its run, so one that is resumed after the commit does not repeat it."""
    with context.workspace.store.read() as session:
        # Its time too, since a restored store gives out the same numbers again.
        run = f"{context.run_id} {runs.get(session, context.run_id).requested_at.timestamp()}"
    names = [context.name, context.job]
    with connect.warehouse(context) as warehouse, warehouse.transaction(context.name):
        last_runs = warehouse.name(LAST_RUNS)
        mine = f"FROM {last_runs} WHERE step = ? AND job = ?"
        if warehouse.value(f"SELECT run {mine}", names) == run:
            context.log("Its statements were committed before the run was interrupted.")
            return Outcome()
        warehouse.execute(f"DELETE {mine}", names)
        warehouse.execute(f"INSERT INTO {last_runs} VALUES (?, ?, ?)", [*names, run])
        warehouse.allow_more_memory()
        return Outcome(rows=warehouse.execute(step.sql))
