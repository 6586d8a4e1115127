"""A read leaves nothing behind on its source, never waits in silence, and survives the network."""

from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import pairwise

import pytest
from sqlalchemy import make_url

from core import sources, warehouse
from core.errors import BynineError, TransientError
from core.model.requests import ExtractRequest
from core.sources import survey, waiting
from core.store import runs
from core.store.workspace import Workspace
from core.warehouse.base import WriterLease
from tests.sources.test_failures import sessions
from tests.support.databases import Database, only
from tests.support.poolers import FlakyProxy, pgbouncer
from tests.support.processes import is_listening, wait_for
from tests.support.steps import queue

SETTINGS = """SELECT pg_backend_pid(), (SELECT count(*) FROM pg_prepared_statements),
    array_agg(name || '=' || setting ORDER BY name) FROM pg_settings"""


@only("postgresql", "postgresql-sqlalchemy")
def test_a_pool_of_one_connection_is_left_as_it_was(database):
    database.fill(50_000)
    database.run(*(f"CREATE SCHEMA s{n}" for n in range(8)))  # enough for a driver to prepare
    with pgbouncer(database.address) as url:
        pooled = Database(database.reader, url)
        before = pooled.run(SETTINGS)
        assert survey.table_names(make_url(pooled.url)) == ["t"]
        assert survey.describe(make_url(pooled.url), "t").unique == []
        assert len(pooled.ids()) == 50_000
        with pytest.raises(BynineError, match="division by zero"):
            pooled.read(query="SELECT 1 / (id - 9) AS id FROM t")
        assert pooled.run(SETTINGS) == before
        pooled.run("DELETE FROM t")


@pytest.mark.parametrize("what", ["warehouse", "store"])
def test_a_warehouse_or_store_needs_a_pool_in_session_mode(postgres_url, tmp_path, clock, what):
    def use(url):
        if what == "store":
            Workspace(tmp_path / "pooled", clock, url).close()
            return
        with warehouse.opened(make_url(url), WriterLease()) as opened:
            assert opened.value("SHOW timezone") == "UTC"

    with pgbouncer(postgres_url, size=2) as url:
        before = Database("postgresql", url).run(SETTINGS)[0][1:]
        with pytest.raises(BynineError, match=f"The {what} is behind .* pool_mode = session"):
            use(url)
        assert Database("postgresql", url).run(SETTINGS)[0][1:] == before
    with pgbouncer(postgres_url, "session", size=9) as url:
        use(url)


@only("postgresql", "mysql")
def test_a_read_of_a_locked_table_says_so_times_out_and_stops_waiting(database, monkeypatch):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.2)
    database.fill(1)
    source, said = database.source(), []
    with closing(database.connect()) as locker:
        is_mysql = database.kind == "mysql"
        locker.cursor().execute("LOCK TABLES t WRITE" if is_mysql else "BEGIN; LOCK TABLE t")
        cause = "a table metadata lock" if is_mysql else f"process {locker.info.backend_pid} "
        with (
            pytest.raises(BynineError, match=f"timed out after 3s .*{cause}.*`timeout`"),
            sources.connect(source.url, "UTC", timeout=timedelta(seconds=3), log=said.append) as s,
        ):
            s.schema(source.dataset)
        assert said[-1].startswith("Waiting for") and cause in said[-1]
        wait_for(lambda: len(sessions(database)) == 1, "the query to stop", seconds=20)


@only("postgresql")
def test_rows_that_never_come_time_out_behind_a_pooler_too(database, monkeypatch):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.2)
    database.fill(1)
    dataset = database.source(query="SELECT id FROM t WHERE pg_sleep(id * 99) IS NULL").dataset
    with pgbouncer(database.url) as url:
        with (
            pytest.raises(BynineError, match="waiting for the source's next rows"),
            sources.connect(make_url(url), "UTC", timeout=timedelta(seconds=2)) as session,
            session.read(dataset) as stream,
        ):
            list(stream)
        asleep = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        wait_for(lambda: not database.run(asleep), "the query to stop", seconds=20)


@only("postgresql")
@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE t; INSERT INTO t VALUES (1)",
        "ALTER TABLE t ALTER id TYPE int",
        "CREATE TABLE u AS TABLE t; DROP TABLE t; ALTER TABLE u RENAME TO t",
    ],
)
@pytest.mark.parametrize("dataset", [{"table": "t"}, {"query": "SELECT * FROM t"}], ids=str)
def test_a_table_rebuilt_after_the_snapshot_is_not_taken_for_empty(database, change, dataset):
    database.fill(3)
    source = database.source(**dataset)
    with sources.connect(source.url, "UTC") as session:
        database.run(change)
        with pytest.raises(TransientError, match="emptied or rebuilt t "):
            session.schema(source.dataset)


@only("postgresql", "mysql", "postgresql-sqlalchemy", "mysql-sqlalchemy")
def test_a_connection_lost_at_any_stage_is_an_error_worth_retrying(database):
    database.fill(2000)
    with closing(FlakyProxy(database.address)) as proxy:
        flaky = Database(database.reader, proxy.url)
        flaky.read()
        stages = sorted(set(proxy.replies))
        for limit in [*stages[:-1], stages[-1] - 5000]:
            proxy.drop_after(limit)
            try:
                assert len(flaky.ids()) == 2000  # as when only the goodbye is lost
            except TransientError as error:
                assert "could not be read" in str(error)
        assert proxy.drops >= len(stages) - 1 > 5


@only("postgresql")
def test_a_running_server_outlives_a_lost_connection_and_retries(database, define, admin, serve):
    database.fill(2000)
    with closing(FlakyProxy(database.url)) as proxy:
        define(f'[connections.c]\nurl = "{proxy.url}"\n[datasets.t]\nconnection = "c"\ntable = "t"')
        Database("postgresql", proxy.url).read()
        # Logging in, the rows' start and their middle. Another test tries every stage.
        before_rows, after_rows = max(pairwise(proxy.replies), key=lambda at: at[1] - at[0])
        limits = [0, before_rows, (before_rows + after_rows) // 2]
        address = serve()
        others = (
            "SELECT 1 FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )

        def finished(id):
            with admin.workspace.store.read() as session:
                return (run := runs.get(session, id)).status.is_over and run

        for number, limit in enumerate(limits, 1):
            wait_for(lambda: not database.run(others), "the idle connection to be closed")
            proxy.drop_after(limit)
            queued = queue(admin.workspace, ExtractRequest(datasets="t", kind="full"))
            run = wait_for(partial(finished, queued.id), "the run")
            assert (run.status, run.error, proxy.drops) == ("succeeded", None, number)
        assert is_listening(make_url(address).port)
