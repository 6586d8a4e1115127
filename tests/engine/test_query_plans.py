"""The engine's work must not grow with its history."""

import re

from sqlalchemy import event

from core.engine import liveness, scheduler, worker
from core.engine.in_process import finish
from core.engine.run_state import next_up
from core.engine.shared_steps import runs_waiting_for
from tests.support.engine import job, step

# An index narrows a search to the work in hand if it is led by one of these.
NARROW = re.compile(r"\((rowid|run_id)=|\(status=|\(job=\? AND status=|\(step=\? AND status=")
LAST_RUN = "ORDER BY run.id DESC"


def test_no_query_walks_finished_runs(define, workspace, clock):
    define(step("a", 'sql = "select 1"') + job("j", "a", trigger='{ every = "1s" }'))
    asked = {}

    @event.listens_for(workspace.store.engine, "before_cursor_execute")
    def note(connection, cursor, sql, parameters, context, many):
        if not many and sql.startswith(("SELECT", "UPDATE", "DELETE")) and LAST_RUN not in sql:
            asked[sql] = parameters

    [run] = scheduler.tick(workspace)
    worker.pending_work(workspace)
    with workspace.store.write() as session:
        next_up(session, clock.now)
        runs_waiting_for(session, "a")
        liveness.remove(workspace, session, "nobody")
    finish(workspace, run.id)

    with workspace.store.engine.connect() as connection:
        plans = [
            (row.detail, sql[-150:])
            for sql, parameters in asked.items()
            for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", parameters)
            if re.match(r"(SCAN|SEARCH) (run|step_run)\b", row.detail)
        ]
    assert len(plans) > 10
    assert [plan for plan in plans if not NARROW.search(plan[0])] == []
