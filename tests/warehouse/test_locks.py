"""On PostgreSQL, bynine waits for a lock briefly and aloud, and needs one connection at a time."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from core import libpq, steps
from core.errors import BynineError
from core.warehouse.postgres.locks import LockTimeoutError
from tests.support.helpdesk import DATASET, Helpdesk, on_postgres
from tests.support.poolers import pgbouncer
from tests.support.processes import wait_for
from tests.support.steps import queue, run_now, step_context


@pytest.fixture
def client(helpdesk):
    """Opens a connection to the warehouse, which holds one ticket."""
    helpdesk.put(1)
    helpdesk.step()
    address = libpq.address(helpdesk.workspace.warehouse_url, application_name="reports")
    return lambda: psycopg.connect(address)


def waits(log):
    return [line for line in log if line.startswith("Waiting for a lock on ods_tickets")]


@on_postgres
def test_a_new_column_waits_for_an_open_reader_and_holds_up_no_other(helpdesk, client):
    helpdesk.run("ALTER TABLE tickets ADD COLUMN rank INT DEFAULT 1")
    with ThreadPoolExecutor() as threads, client() as idle, client() as reader:
        idle.execute("SELECT * FROM ods_tickets")
        load = threads.submit(helpdesk.step)
        wait_for(lambda: waits(helpdesk.log))
        reader.execute("SET lock_timeout = '20s'")
        assert len(reader.execute("SELECT * FROM ods_tickets").description) == 4
        assert f"process {idle.info.backend_pid} (user postgres, reports" in waits(helpdesk.log)[0]
    load.result()
    assert helpdesk.loaded("id, rank") == [(1, 1)]


@on_postgres
@pytest.mark.parametrize("held", ["LOCK ods_tickets", "UPDATE ods_tickets SET subject = 'mine'"])
def test_the_wait_ends_at_the_timeout_and_names_the_blocker(helpdesk, client, define, held):
    url = helpdesk.workspace.definitions().warehouse.url.reveal()
    define(f'[warehouse]\nurl = "{url}"\nlock_timeout = "1s"')
    helpdesk.put(1, "2025-03-12 12:00:01", subject="changed")
    with client() as blocker:
        blocker.execute(held)
        with pytest.raises(BynineError, match=f"process {blocker.info.backend_pid}"):
            helpdesk.load("full")
        blocker.rollback()
    assert helpdesk.loaded("id, subject") == [(1, "new")]


@on_postgres
def test_a_sql_step_that_is_tried_again_takes_effect_once(helpdesk, client, define, workspace):
    script = "insert into ods_tickets (id) values (2); alter table ods_tickets add extra int"
    step = define(f'[steps.alter]\nlayer = "mart"\nsql = "{script}"').steps["alter"]
    log, run = [], queue(workspace, "nightly")
    with ThreadPoolExecutor() as threads, client() as idle:
        idle.execute("SELECT * FROM ods_tickets")
        done = threads.submit(
            steps.run, step_context(workspace, "alter", lines=log, run_id=run.id), step
        )
        wait_for(lambda: waits(log))
    done.result()
    assert helpdesk.loaded("id, extra") == [(1, None), (2, None)]


@on_postgres
def test_a_step_gives_up_rather_than_keep_readers_waiting(helpdesk, client):
    """It has altered one table, and cannot get the next."""
    helpdesk.warehouse("CREATE TABLE other (n int)")
    with ThreadPoolExecutor() as threads, client() as idle, client() as reader:
        idle.execute("TABLE other")
        with (
            pytest.raises(LockTimeoutError, match="readers were queuing"),
            steps.connect.warehouse(helpdesk.context()) as warehouse,
            warehouse.transaction("ods_tickets"),
        ):
            warehouse.execute("ALTER TABLE ods_tickets ADD extra int")
            read = threads.submit(reader.execute, "TABLE ods_tickets")
            warehouse.execute("ALTER TABLE other ADD extra int")
        assert len(read.result().description) == 4


def test_a_pool_of_one_connection_is_enough(workspace, define, tmp_path, postgres_url):
    with pgbouncer(postgres_url, "session", size=1) as url:
        helpdesk = Helpdesk(workspace, define, tmp_path / "helpdesk.db", f'warehouse.url = "{url}"')
        for id in (1, 2):
            helpdesk.put(id)
            helpdesk.step()
        helpdesk.define(f'{DATASET}\nmask = {{ subject = "blank" }}')
        helpdesk.step()
        assert helpdesk.loaded() == [1, 2]


def test_the_source_may_share_that_pool(workspace, define, postgres_url):
    with psycopg.connect(postgres_url) as source:
        source.execute("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS TABLE a")
    with pgbouncer(postgres_url, "session", size=1) as url:
        loads = "".join(
            f'datasets.{n} = {{ connection = "db", table = "public.{n}", key = ["id"] }}\n'
            f'steps.{n} = {{ layer = "ods", extract = "{n}" }}\n'
            for n in "ab"
        )
        define(
            f'warehouse = {{ url = "{url}", schema = "dw" }}\nconnections.db.url = "{url}"\n'
            f'{loads}jobs.load.targets = ["a", "b"]'
        )
        assert [run_now(workspace, "load").error for _ in range(2)] == [None, None]
