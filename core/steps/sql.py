"""A step that runs statements in the warehouse, as one transaction."""

from dataclasses import replace

from core.model.steps import SqlStep
from core.steps import connect, window
from core.steps.context import Outcome, StepContext
from core.store import runs
from core.timing.windows import BEGINNING
from core.warehouse import ownership


def run(context: StepContext, step: SqlStep) -> Outcome:
    """Run the statements once. The transaction records the run, so a resumed run skips them."""
    with context.workspace.store.read() as session:
        # Include the time, since a restored store reuses run numbers.
        run = f"{context.run_id} {runs.get(session, context.run_id).requested_at.timestamp()}"
    sql, outcome = step.sql, Outcome()
    if step.takes_window:
        given = window.of_step(context)
        sql = given.fill(sql, no_start=BEGINNING.isoformat())
        outcome = Outcome(window_start=given.start, window_end=given.end)
        run += given.fill(" {start} {end}")  # a resumed run's window may have grown
    with connect.warehouse(context) as warehouse, warehouse.transaction(context.name, "sql"):
        if not ownership.note_sql_run(warehouse, context.name, context.job, run):
            context.log("Its statements were committed before the run was interrupted.")
            return outcome
        with ownership.keeping_marks(warehouse, sql):
            return replace(outcome, rows=warehouse.run_script(sql))
