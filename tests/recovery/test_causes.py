"""Real servers fail for each cause, and recovery tries again only if that cause can pass."""

import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import duckdb
import psycopg
import pytest
from sqlalchemy import make_url

from core import errors
from core.engine import liveness, run_state, step_state
from core.services import problems
from core.store import job_state, runs
from core.warehouse.duckdb import file as duckdb_file
from tests.support.databases import Database, database, only  # noqa: F401
from tests.support.engine import python
from tests.support.processes import free_port
from tests.support.servers import running_postgres
from tests.support.steps import queue, run_now

JOB = """
{warehouse}
[connections.shop]
url = "{url}"
zone = "UTC"
[datasets.orders]
connection = "shop"
{dataset}
[steps.orders]
layer = "ods"
extract = "orders"
{extract}
[steps.sales]
layer = "mart"
needs = ["orders"]
{mart}
[jobs.global]
targets = ["sales"]
recover = true
"""


@pytest.fixture(autouse=True)
def no_quick_retries(monkeypatch):
    monkeypatch.setattr(step_state, "TRANSIENT_RETRIES", 0)


@pytest.fixture
def shop(tmp_path):
    made = Database("sqlite", f"sqlite:///{tmp_path / 'shop.db'}")
    made.fill(3)
    return made


@pytest.fixture
def configure(define):
    def apply(url, dataset='table = "t"', extract="", mart='select = "select 1"', warehouse=""):
        warehouse = warehouse and f'[warehouse]\nurl = "{warehouse}"\nlock_timeout = "1s"'
        define(
            JOB.format(url=url, dataset=dataset, extract=extract, mart=mart, warehouse=warehouse)
        )

    return apply


@pytest.fixture
def tries_again(workspace, admin):
    """Runs the job, which must fail with these words, and says whether a try is booked."""

    def run(words):
        failed = run_now(workspace, "global")
        assert failed.status == "failed"
        assert words in failed.error
        with workspace.store.read() as session:
            is_booked = job_state.of_job(session, "global").recover_at is not None
        assert [each.can_pass for each in problems.listing(admin)] == [is_booked]
        return is_booked

    return run


def changed(url, **parts):
    return make_url(url).set(**parts).render_as_string(hide_password=False)


@only("postgresql", "mysql", "postgresql-sqlalchemy")
def test_a_source_that_is_unreachable(database, configure, tries_again):  # noqa: F811
    configure(changed(database.url, port=free_port()))
    assert tries_again("refused")


def test_a_source_that_never_answers(configure, tries_again):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(f"postgresql://u@127.0.0.1:{silent.getsockname()[1]}/shop?connect_timeout=2")
        assert tries_again("timeout")


def test_a_sqlite_file_that_is_out_of_reach(tmp_path, configure, tries_again):
    configure(f"sqlite:///{tmp_path / 'share' / 'shop.db'}")
    assert tries_again("no SQLite file")


@only("postgresql", "mysql")
def test_a_source_with_no_connection_to_spare(database, configure, tries_again):  # noqa: F811
    user = f"u{uuid4().hex[:8]}"
    database.fill(3)
    if database.kind == "postgresql":
        database.run(f"CREATE ROLE {user} LOGIN CONNECTION LIMIT 1")
    else:
        database.run(f"GRANT SELECT ON t TO {user}@localhost WITH MAX_USER_CONNECTIONS 1")
    limited = Database(database.reader, changed(database.address, username=user))
    configure(limited.url)
    with closing(limited.connect()):
        assert tries_again("connections")


@only("postgresql", "mysql")
def test_a_source_table_that_is_locked(database, configure, tries_again):  # noqa: F811
    database.fill(3)
    configure(database.url, extract='timeout = "1s"')
    lock = {"postgresql": "BEGIN; LOCK t", "mysql": "LOCK TABLES t WRITE"}[database.kind]
    with closing(database.connect()) as holder:
        holder.cursor().execute(lock)
        assert tries_again("timed out")


@only("postgresql", "mysql")
def test_a_source_that_ends_a_slow_query(database, configure, tries_again):  # noqa: F811
    slow, words = {
        "postgresql": ("pg_cancel_backend(pg_backend_pid()) AND pg_sleep(5)::text = ''", "cancel"),
        "mysql": ("too_slow()", "max_statement_time"),
    }[database.kind]
    if database.kind == "mysql":
        database.run(
            "CREATE FUNCTION too_slow() RETURNS INT BEGIN SIGNAL SQLSTATE '70100' "
            "SET MYSQL_ERRNO = 1969, MESSAGE_TEXT = 'max_statement_time exceeded'; RETURN 1; END"
        )
    configure(database.url, f'query = "select 1 as id where {slow}"')
    assert tries_again(words)


@only("postgresql", "mysql")
@pytest.mark.parametrize("query", ["select nothing from t", 'select 1 from \\"timed out\\"'])
def test_bad_sql_at_a_source(database, configure, tries_again, query):  # noqa: F811
    database.fill(3)
    configure(database.url, f'query = "{query}"')
    assert not tries_again("could not be read")


def test_a_password_that_mysql_refuses(mariadb_url, configure, tries_again):
    configure(changed(mariadb_url, password="wrong"))
    assert not tries_again("Access denied")


@pytest.fixture(scope="module")
def refusing_postgres():
    with running_postgres() as server:
        with psycopg.connect(server.new_database(), autocommit=True) as connection:
            (server.folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 md5\n")
            connection.execute("SELECT pg_reload_conf(), pg_sleep(0.2)")
        yield server.port


def test_a_password_that_postgresql_refuses(refusing_postgres, configure, tries_again):
    """Beside a standby that is down, whose error comes with the refusal."""
    ports = f"{free_port()},{refusing_postgres}"
    configure(f"postgresql://postgres:wrong@/shop?host=127.0.0.1,127.0.0.1&port={ports}")
    assert not tries_again("authentication failed")


def test_a_password_that_the_warehouse_refuses(refusing_postgres, shop, configure, tries_again):
    configure(shop.url, warehouse=f"postgresql://postgres:wrong@127.0.0.1:{refusing_postgres}/dw")
    assert not tries_again("authentication failed")


def test_a_warehouse_that_is_unreachable(shop, configure, tries_again):
    configure(shop.url, warehouse=f"postgresql://postgres@127.0.0.1:{free_port()}/dw")
    assert tries_again("cannot be reached")


def test_a_warehouse_table_that_is_locked(workspace, postgres_url, shop, configure, tries_again):
    configure(shop.url, warehouse=postgres_url)
    assert run_now(workspace, "global").status == "succeeded"
    workspace.now.advance(hours=1)
    with psycopg.connect(postgres_url) as holder:
        holder.execute("LOCK sales")
        assert tries_again("for a lock")


@pytest.mark.parametrize(
    ("sql", "words", "can_pass"),
    [
        ("select 1 / 0", "division by zero", False),
        ("select 'connection refused'::int", "invalid input", False),
        ("set statement_timeout = 50; select pg_sleep(5)", "statement timeout", True),
        ("select pg_terminate_backend(pg_backend_pid())", "", True),
        ("copy (select repeat('x', 99999)) to '/dev/full'", "No space left", True),
    ],
)
def test_a_statement_in_the_warehouse(
    postgres_url, shop, configure, tries_again, sql, words, can_pass
):
    configure(shop.url, mart=f'sql = "{sql}"', warehouse=postgres_url)
    assert tries_again(words) == can_pass


def test_a_duckdb_file_that_another_program_holds(
    workspace, shop, configure, tries_again, monkeypatch
):
    monkeypatch.setattr(duckdb_file, "MAX_WAIT_SECONDS", 0.2)
    configure(shop.url)
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", hold, workspace.home / "warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert tries_again("still held")
        holder.communicate(b"\n")


def test_a_full_disk():
    with pytest.raises(OSError, match="No space") as of_python:
        Path("/dev/full").write_text("x")
    with pytest.raises(duckdb.Error) as of_duckdb:
        duckdb.connect().execute("COPY (SELECT 1) TO '/dev/full' (FORMAT csv, USE_TMP_FILE false)")
    assert errors.can_pass(of_python.value)
    assert errors.can_pass(of_duckdb.value)


@pytest.mark.parametrize(
    ("mart", "words"),
    [
        ('select = "select nothing from orders"', "nothing"),
        ('select = "select 1 as id from orders"\nchecks = { unique = ["id"] }', "id"),
        (python("raise SystemExit('connection refused')"), "status 1"),
        (python("import time; time.sleep(60)") + '\ntimeout = "1s"', "timed out"),
    ],
    ids=["bad SQL", "a failed check", "a program that fails", "a program that hangs"],
)
def test_a_step_that_needs_a_person(shop, configure, tries_again, mart, words):
    configure(shop.url, mart=mart)
    assert not tries_again(words)


def test_a_guard_needs_a_person(workspace, shop, configure, tries_again):
    configure(shop.url, 'table = "t"\nkey = "id"')
    assert run_now(workspace, "global").status == "succeeded"
    workspace.now.advance(hours=1)
    shop.run("DELETE FROM t")
    assert not tries_again("--allow-drop")


def test_a_lost_worker_costs_no_run_but_a_step_that_keeps_killing_it_needs_a_person(
    workspace, admin, shop, configure
):
    configure(shop.url)
    run, statuses = queue(workspace, "global"), []
    with workspace.store.write() as session:
        run = runs.get(session, run.id)
        run_state.expand(workspace, session, run)
        for _ in range(step_state.MAX_CRASHES):
            run_state.start_step(workspace, session, "doomed", run.id, "orders")
            liveness.remove(workspace, session, "doomed")
            statuses.append(run.status)
        assert job_state.of_job(session, "global").recover_at is None
    assert statuses == ["running"] * 4 + ["crashed"]
    assert [each.can_pass for each in problems.listing(admin)] == [False]
