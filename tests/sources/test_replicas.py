"""A replica is complete only as far as it has replayed. One that is idle is not behind."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from sqlalchemy import make_url

from core import sources
from core.engine.step_state import SHUTDOWN
from core.services import doctor, problems
from core.sources import replicas
from core.steps.extract import delivery
from core.timing.windows import BEGINNING
from tests.support.databases import Database, only
from tests.support.engine import steps
from tests.support.poolers import on_port
from tests.support.processes import wait_for
from tests.support.replicas import postgres_standby
from tests.support.servers import running_mariadb, running_postgres
from tests.support.steps import run_now

WORKSPACE = """
connections.c.url = "{}"
datasets.t = {{ connection = "c", table = "t", key = "id" }}
steps.ods_t = {{ layer = "ods", extract = "t" }}
steps.out = {{ layer = "ods", extract = "t", format = "csv" }}
jobs.load.targets = ["ods_t"]
jobs.deliver.targets = ["out"]
"""


def doctors_word(admin, result):
    (found,) = (each for each in doctor.examine(admin) if each.check == "connection c")
    assert found.result == result
    return found.detail


def state(database, user=None):
    url = make_url(database.url)
    with sources.connect(url.set(username=user or url.username), "UTC") as session:
        return session.replica


def hidden_lag(database, user=None, table="t"):
    source = database.source(table=table)
    with sources.connect(source.url.set(username=user or source.url.username), "UTC") as session:
        session.schema(source.dataset)
        return session.hidden_lag()


def wait_for_rows(replica, count):
    def has_them():
        found = replica.run("SELECT 1 FROM information_schema.tables WHERE table_name = 't'")
        return found and replica.run("SELECT count(*) FROM t") == [(count,)]

    wait_for(has_them, "the replica")


@pytest.fixture
def postgres_pair():
    with running_postgres() as server:
        primary = Database("postgresql", server.new_database())
        primary.run("CREATE USER reader")
        with postgres_standby(server) as standby:
            yield primary, Database("postgresql", on_port(primary.url, standby.port))


@only("postgresql", "mysql", "sqlite")
def test_a_primary_is_no_replica(database):
    assert state(database) is None


def test_a_postgresql_replica(postgres_pair, admin, define, clock):
    primary, replica = postgres_pair
    before = datetime.now(UTC)
    primary.fill(100)
    wait_for_rows(replica, 100)
    assert state(replica).replayed_through is None and not state(replica).unseen
    assert state(replica, "reader").replayed_through is None
    assert "pg_read_all_stats" in state(replica, "reader").unseen

    replica.run("SELECT pg_wal_replay_pause()")
    wait_for(lambda: replica.run("SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
    paused = datetime.now(UTC)
    primary.run("INSERT INTO t SELECT generate_series(101, 150)")
    wait_for(
        lambda: replica.run("SELECT pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn()")[0][0]
    )
    for user in ("postgres", "reader"):
        assert before < state(replica, user).replayed_through < paused

    define(WORKSPACE.format(replica.url))
    clock.set(datetime.now(UTC))
    for job in ("load", "deliver"):
        run = run_now(admin.workspace, job)
        assert before < run.data_through < paused
        assert "The source 'c' is a replica that has replayed only through" in run.warnings[0]
    assert "its replay stands at" in doctors_word(admin, "warning")

    replica.run("SELECT pg_wal_replay_resume()")
    wait_for_rows(replica, 150)
    assert run_now(admin.workspace, "load").data_through == admin.workspace.now()
    assert "is not behind" in doctors_word(admin, "ok")
    assert state(replica).replayed_through is None

    replica.run("ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()")
    wait_for(lambda: not replica.run("SELECT 1 FROM pg_stat_wal_receiver"))
    assert paused < state(replica, "reader").replayed_through < datetime.now(UTC)


def test_a_cascading_standby_that_hears_nothing_is_not_taken_to_be_current(monkeypatch):
    with running_postgres() as server:
        primary = Database("postgresql", server.new_database())
        with postgres_standby(server) as first, postgres_standby(first) as second:
            middle, last = (
                Database("postgresql", on_port(primary.url, each.port)) for each in (first, second)
            )
            primary.fill(100)
            wait_for_rows(last, 100)
            assert not hidden_lag(last)

            middle.run("ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()")
            monkeypatch.setattr(replicas, "QUIET_SECONDS", 0)
            assert "has replayed no commit" in hidden_lag(last)
            assert state(last).replayed_through is None  # it has all that it was sent


def test_a_postgresql_subscriber(admin, define, clock):
    def load(read='table = "t"'):
        define(WORKSPACE.format(url).replace('table = "t"', read))
        clock.set(datetime.now(UTC))
        return run_now(admin.workspace, "load")

    with running_postgres("wal_level=logical", "wal_retrieve_retry_interval=100ms") as server:
        primary, replica = (Database("postgresql", server.new_database()) for _ in range(2))
        primary.run(
            "CREATE TABLE t AS SELECT generate_series(1, 100) AS id",
            "CREATE PUBLICATION feed FOR TABLE t",
        )
        primary.run("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
        replica.run(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE VIEW v AS SELECT * FROM t",
            "CREATE TABLE own AS SELECT 1 AS id",
            "CREATE USER reader; GRANT SELECT ON t, v, own TO reader",
            f"CREATE SUBSCRIPTION feed CONNECTION '{primary.url}' PUBLICATION feed "
            "WITH (create_slot = false, enabled = false)",
        )
        url = replica.url.replace("postgres@", "reader@")
        assert state(replica, "reader").replayed_through == BEGINNING  # before its first copy

        replica.run("ALTER SUBSCRIPTION feed ENABLE")
        wait_for(lambda: state(replica, "reader").replayed_through is None, "the first copy")
        assert load().data_through is None  # no cursor shows how far it has got
        newest = "select id, timestamptz '2025-03-01 10:00Z' as at from t"
        run = load(f'query = "{newest}", cursor = "at"')
        assert run.data_through == datetime(2025, 3, 1, 10, tzinfo=UTC)
        assert "not its backlog" in hidden_lag(replica, "reader", "v")
        assert not hidden_lag(replica, "reader", "own")
        assert "not its backlog" in doctors_word(admin, "warning")

        with closing(psycopg.connect(replica.url)) as blocker:
            blocker.execute("LOCK t IN SHARE MODE")
            primary.run("INSERT INTO t VALUES (101)")
            wait_for(lambda: replica.run("SELECT 1 FROM pg_locks WHERE NOT granted"))
            blocked = datetime.now(UTC)
            replica.run("ALTER SYSTEM SET wal_receiver_timeout = 1000", "SELECT pg_reload_conf()")
            wait_for(lambda: state(replica).replayed_through, "the worker to seem stuck")
            assert state(replica).replayed_through < blocked
            assert "has replayed only through" in load().warnings[0]

        replica.run("ALTER SUBSCRIPTION feed DISABLE")
        wait_for(lambda: state(replica).replayed_through == BEGINNING, "the worker to stop")
        for read in ('table = "t"', 'table = "v"', 'query = "select * from v"'):
            run = load(read)
            assert run.data_through is None and "a replica that has stopped" in run.warnings[0]
        assert "its replay is stopped" in doctors_word(admin, "warning")
        assert load('table = "own"').data_through == admin.workspace.now()


def test_a_mariadb_replica(admin, define):
    with (
        running_mariadb("--log-bin", "--server-id=1") as first,
        running_mariadb("--server-id=2") as second,
    ):
        primary = Database("mysql", first.new_database())
        server = Database("mysql", f"mysql://root@127.0.0.1:{second.port}")
        server.run(
            f"CHANGE MASTER TO master_host = '127.0.0.1', master_port = {first.port}, "
            "master_user = 'root'",
            "START SLAVE",
        )
        primary.fill(100)
        wait_for(lambda: server.run("SHOW DATABASES LIKE 'db%'"))
        replica = Database("mysql", on_port(primary.url, second.port))
        wait_for_rows(replica, 100)
        assert state(replica).replayed_through is None

        replica.run(
            "DELETE FROM mysql.global_priv WHERE user = ''",
            "FLUSH PRIVILEGES",
            "GRANT SELECT ON t TO reader",
        )
        assert "SLAVE MONITOR" in hidden_lag(replica, "reader") and not hidden_lag(replica)
        primary.run(
            "SET sql_log_bin = 0",
            "DELETE FROM mysql.global_priv WHERE user = ''",
            "FLUSH PRIVILEGES",
            "GRANT SELECT ON t TO reader",
        )
        assert not hidden_lag(primary, "reader")

        # As a replica upstream would pass on the write of a third server.
        primary.run("SET server_id = 3", "UPDATE t SET slice_id = 9")
        assert "a replica of another replica" in wait_for(lambda: hidden_lag(replica))

        define(WORKSPACE.format(replica.url.replace("root", "reader")))
        assert "cannot see" in doctors_word(admin, "warning")

        replica.run("STOP SLAVE")
        define(WORKSPACE.format(replica.url))
        run = run_now(admin.workspace, "load")
        assert run.data_through is None and "a replica that has stopped" in run.warnings[0]
        assert state(replica).replayed_through == BEGINNING

        replica.run("CHANGE MASTER TO master_delay = 86400", "START SLAVE")
        written = datetime.now(UTC) - timedelta(hours=1)
        primary.run(f"SET timestamp = {written.timestamp():.0f}", "INSERT INTO t VALUES (101, 1)")
        through = wait_for(lambda: (at := state(replica).replayed_through) != BEGINNING and at)
        assert abs(through - written) < timedelta(minutes=1)


@pytest.mark.parametrize("mishap", [SHUTDOWN, "It timed out."])
def test_a_delivery_that_starts_again_is_still_held_back(
    admin, define, workspace, clock, tmp_path, monkeypatch, mishap
):
    """The packages are made, and the step is stopped while it sends them."""
    database = Database("sqlite", f"sqlite:///{(tmp_path / 's.db').as_posix()}")
    database.run("CREATE TABLE t (id integer PRIMARY KEY)")
    define(WORKSPACE.format(database.url).replace('"csv"', '"csv", retries = 1'))
    replayed = clock() - timedelta(hours=20)
    monkeypatch.setattr(sources.Session, "replayed_through", lambda _: replayed)

    def stop_once(context, _):
        monkeypatch.setattr(delivery, "send_now", lambda *_: ())
        context.stop.request(mishap)
        context.stop.check()

    monkeypatch.setattr(delivery, "send_now", stop_once)
    run = run_now(workspace, "deliver")
    assert (run.status, steps(workspace, run)["out"].attempts) == ("succeeded", 2)
    assert run.data_through == replayed
    assert [(each.kind, each.subject) for each in problems.listing(admin)] == [("replica", "c")]
