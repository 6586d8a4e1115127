"""A step that was enqueued must still run when its store arrives without the queue."""

import sqlite3
from contextlib import closing
from importlib import import_module

from alembic import command
from alembic.config import Config
from sqlalchemy import URL

from core.engine import liveness, run_state, step_state, worker
from core.maintenance import backups
from core.services import maintenance
from core.store import runs
from core.store.database import Store
from core.store.workspace import STORE_FILE, Workspace
from tests.support.engine import all_runs, finished, job, step
from tests.support.steps import queue

JOB = step("a", 'sql = "select 1"') + job("j", "a")


def enqueued(workspace):
    run = queue(workspace, "j")
    with workspace.store.write() as session:
        run_state.expand(workspace, session, runs.get(session, run.id))
        [ready] = step_state.ready(session, workspace.now())
        step_state.mark_enqueued(session, ready, "in-another-queue")
    return run


def statuses_after_running(workspace):
    with closing(workspace), worker.running(workspace):
        return [finished(workspace, run).status for run in all_runs(workspace)]


def test_after_a_restore(define, admin, workspace, clock, tmp_path):
    define(JOB)
    enqueued(workspace)
    maintenance.backup(admin, saved := tmp_path / "saved.zip")
    backups.restore(saved, tmp_path / "new", None, by="ops", prepare=liveness.forget_workers)
    assert statuses_after_running(Workspace(tmp_path / "new", clock)) == ["succeeded"]


def test_after_a_move_to_postgresql(define, admin, workspace, clock, postgres_url):
    define(JOB)
    enqueued(workspace)
    maintenance.move_store(admin, postgres_url)
    assert statuses_after_running(Workspace(workspace.home, clock, postgres_url)) == ["succeeded"]


def test_after_an_upgrade_from_the_first_format(clock, tmp_path):
    config, path = Config(), tmp_path / STORE_FILE
    config.set_main_option("script_location", import_module("core.store.migrations").__path__[0])
    with closing(Store(URL.create("sqlite", database=str(path)))) as old, old.write() as session:
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "0001")
    with closing(sqlite3.connect(path)) as store:
        store.executescript("""
            insert into definition values
                ('steps', 'a', 1, '{"layer": "ods", "sql": "select 1"}', '{}'),
                ('steps', 'b', 3, '{"layer": "ods", "select": "from A"}', '{}'),
                ('jobs', 'j', 2, '{"targets": ["a"]}', '{}');
            insert into run (kind, job, status, requested_by, requested_at, due_at, reason, skips)
                select 'job', 'j', 'queued', 'ada', '2025-01-01', '2025-01-01', '', 0
                from (values (1), (2));
            update run set lane = 'job' where id = 1;
            update run set token = 'rerun 7 f00d', reason = 'Rerun of run 7' where id = 2;
            insert into step_run (run_id, step, layer, status, attempts, details, tables, ready_at,
                                  ticket, failures, crashes, waits)
                values (1, 'a', 'ods', 'queued', 0, '{}', '["a"]', '2025-01-01',
                        'in-queue.sqlite', 0, 0, 0);
        """)
    upgraded = Workspace(tmp_path, clock)
    assert upgraded.definitions().parsed_sql["from A"][:2] == (["a"], True)
    assert [run.rerun_of for run in all_runs(upgraded)] == [None, 7]
    assert statuses_after_running(upgraded) == ["succeeded", "succeeded"]
