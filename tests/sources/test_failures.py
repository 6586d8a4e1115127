"""A read ends with every row or with an error, and never changes its source."""

import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from sqlalchemy import make_url

from core import sources
from core.errors import BynineError, InputError
from core.model.sources import Dataset
from core.sources import sqlite_file, survey
from tests.support.databases import Database, only
from tests.support.processes import free_port, wait_for
from tests.support.servers import program, running_mariadb

SERVERS = ("postgresql", "mysql", "postgresql-sqlalchemy", "mysql-sqlalchemy")
ENDLESS = {
    "postgresql": "SELECT generate_series(1, 2000000000) AS id",
    "mysql": "SELECT CAST(seq AS SIGNED) AS id FROM seq_1_to_2000000000",
    "sqlite": "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s) "
    "SELECT CAST(n AS INT) AS id FROM s",
}


def sessions(database):
    """The ids of the other sessions in the test's own database."""
    if database.kind == "mysql":
        others = "information_schema.processlist WHERE db = database() AND id <> connection_id()"
        return [id for (id,) in database.run(f"SELECT id FROM {others}")]
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    return [id for (id,) in database.run(f"SELECT pid FROM {others}")]


def drop(database):
    end = "KILL {}" if database.kind == "mysql" else "SELECT pg_terminate_backend({})"
    database.run(*map(end.format, sessions(database)))


def test_a_missing_sqlite_file_is_an_error_and_is_not_created(tmp_path):
    with pytest.raises(InputError, match=r"There is no SQLite file at .*gone.db"):
        Database("sqlite", f"sqlite:///{tmp_path / 'gone.db'}").read()
    assert not (tmp_path / "gone.db").exists()


@only("sqlite")
@pytest.mark.parametrize("damaged_from", [0, 0.9])
def test_a_damaged_sqlite_file_fails_the_read(database, damaged_from):
    database.fill(100_000, "CAST(n AS INT) AS id")
    path = Path(make_url(database.url).database)
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * damaged_from)].ljust(len(content), b"x"))
    with pytest.raises(BynineError, match="could not be read"):
        database.read(query="SELECT * FROM t")


@only(*SERVERS)
def test_a_source_that_drops_mid_read_fails_the_read(database):
    with sources.read(database.source(query=ENDLESS[database.kind])) as stream:
        batches = iter(stream)
        next(batches)
        drop(database)
        with pytest.raises(BynineError, match="could not be read"):
            list(batches)


@only("mysql")
@pytest.mark.parametrize("what", ["CONNECTION", "QUERY"])
def test_a_result_cut_short_is_not_taken_for_the_whole(database, what):
    with sources.read(database.source(query=ENDLESS["mysql"])) as stream:
        batches = iter(stream)
        next(batches)
        database.run(*(f"KILL {what} {id}" for id in sessions(database)))
        with pytest.raises(BynineError, match="could not be read"):
            list(batches)


@only("mysql")
def test_an_error_after_many_rows_fails_the_read_with_its_cause(database):
    overflow = "SELECT CAST(seq AS SIGNED) * 100000000000000 AS id FROM seq_1_to_99999"
    with pytest.raises(BynineError, match="out of range"):
        database.read(query=overflow)


@only("mysql")
def test_mysql_is_read_as_of_one_moment(database):
    database.fill(300_000, f"n AS id, '{'x' * 100}' AS filler")
    with sources.read(database.source()) as stream:
        batches = iter(stream)
        rows = next(batches).num_rows
        database.run("UPDATE t SET id = 0 WHERE id = 300000")
        assert rows + sum(batch.num_rows for batch in batches) == 300_000


def test_a_read_can_be_interrupted_from_another_thread(database):
    with sources.read(database.source(query=ENDLESS[database.kind])) as stream:
        batches = iter(stream)
        next(batches)
        threading.Thread(target=stream.interrupt).start()
        with pytest.raises(sources.ReadInterruptedError):
            list(batches)
    wait_for(lambda: not any(thread.is_alive() for thread in stream.threads), seconds=20)
    if database.kind != "sqlite":
        wait_for(lambda: not sessions(database), "the server to stop", seconds=20)


@only("postgresql", "mysql")
def test_a_query_that_has_sent_nothing_yet_is_stopped_on_the_server(database):
    is_mysql = database.kind == "mysql"
    database.fill(2)
    slow = "sleep(id * 99) = 0" if is_mysql else "pg_sleep(id * 99) IS NULL"
    query = f"SELECT id FROM t WHERE {slow}"
    asleep = (
        "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'"
        if is_mysql
        else "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    )
    with sources.read(database.source(query=query)) as stream:
        threading.Thread(
            target=lambda: wait_for(lambda: database.run(asleep)) and stream.interrupt()
        ).start()
        with pytest.raises(sources.ReadInterruptedError):
            list(stream)
    wait_for(lambda: not sessions(database), "the server to stop", seconds=20)


@only("postgresql")
def test_a_read_that_waits_for_a_locked_table_can_be_given_up(database):
    def give_up_once_waiting():
        if database.run("SELECT 1 FROM pg_locks WHERE NOT granted"):
            raise TimeoutError

    database.fill(1)
    with database.connect() as locker:
        locker.execute("BEGIN; LOCK TABLE t")
        with (
            pytest.raises(TimeoutError),
            sources.read(database.source(), check=give_up_once_waiting),
        ):
            pass
    wait_for(lambda: not sessions(database), "the connection to close", seconds=20)


@only("postgresql")
def test_postgresql_takes_any_password_and_its_own_options(database):
    database.fill(1)
    url = make_url(database.url).set(password="a b+'%@", query={"options": "-c search_path=none"})
    other = Database("postgresql", url.render_as_string(hide_password=False))
    assert other.ids(table="public.t") == [1]
    with pytest.raises(InputError, match="There is no table 't'"):
        other.read()


@only(*SERVERS)
def test_leaving_early_lets_go_of_the_source(database):
    with sources.read(database.source(query=ENDLESS[database.kind])) as stream:
        next(iter(stream))
    wait_for(lambda: not sessions(database), "the server to stop", seconds=20)


@only(*SERVERS)
def test_a_query_cannot_write(database):
    database.fill(1)
    body = {
        "postgresql": "LANGUAGE sql AS 'DELETE FROM t; SELECT 1'",
        "mysql": "BEGIN DELETE FROM t; RETURN 1; END",
    }
    database.run(f"CREATE FUNCTION wipe() RETURNS integer {body[database.kind]}")
    with pytest.raises(BynineError, match=r"(?i)read.only"):
        database.read(query="SELECT wipe() AS id")
    assert database.ids() == [1]


@only("postgresql")
def test_postgresql_is_read_as_of_one_moment(database):
    database.fill(3)
    with sources.read(database.source()) as stream:
        database.run("DELETE FROM t")
        assert sum(batch.num_rows for batch in stream) == 3


@only("mysql")
def test_a_password_may_hold_any_character(database):
    url, user = make_url(database.url), f"u{database.address[-8:]}"
    database.fill(2)
    database.run(
        "DELETE FROM mysql.global_priv WHERE user = ''",
        "FLUSH PRIVILEGES",
        f"GRANT SELECT ON t TO {user} IDENTIFIED BY 'p@ss w/rd+%41#?é'",
    )
    given = url.set(username=user, password="p@ss w/rd+%41#?é")
    assert Database("mysql", given.render_as_string(hide_password=False)).ids() == [1, 2]


def test_a_mysql_server_that_insists_on_tls_is_read(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=elsewhere"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = [f"--ssl-key={key}", f"--ssl-cert={certificate}", "--require-secure-transport"]
    with running_mariadb(*tls) as server:
        database = Database("mysql", server.new_database())
        database.fill(50_000)
        for url in (database.url, f"{database.url}?ssl-mode=REQUIRED"):
            assert Database("mysql", url).ids() == list(range(1, 50_001))
        with pytest.raises(BynineError, match="certificate"):
            Database("mysql", f"{database.url}?ssl_ca={certificate}&ssl_check_hostname=true").read()


@only("sqlite")
def test_sqlite_is_read_on_one_connection_if_a_writer_comes_between_two(database, monkeypatch):
    database.fill(100_010, "CAST(n AS INT) AS id")
    database.run("PRAGMA journal_mode = WAL")
    hold = sqlite_file.Database.hold_snapshot

    def hold_then_move_a_row(self):
        hold(self)
        move = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
        sql = "UPDATE t SET rowid = 200000 WHERE id = 1"
        subprocess.run(
            [sys.executable, "-c", move, make_url(database.url).database, sql], check=True
        )

    monkeypatch.setattr(sqlite_file.Database, "hold_snapshot", hold_then_move_a_row)
    assert database.ids() == list(range(1, 100_011))


@only("mysql")
def test_tls_that_is_required_is_never_dropped(database):
    database.fill(1)
    url = f"{database.url}?ssl-mode=REQUIRED"
    for attempt in (Database("mysql", url).read, lambda: survey.table_names(make_url(url))):
        with pytest.raises(BynineError, match="SSL"):
            attempt()


def open_table(url):
    source = sources.Source(make_url(url), "UTC", Dataset(connection="c", table="t"))
    with ExitStack() as stack:
        stack.enter_context(sources.read(source))


@pytest.mark.parametrize(
    "scheme", ["postgresql", "postgresql+psycopg2", "mysql", "mssql", "oracle"]
)
def test_a_server_that_is_down_is_named_without_its_password(scheme):
    port = free_port()
    with pytest.raises(
        BynineError, match=f"'sales' on 127.0.0.1:{port} could not be read"
    ) as caught:
        open_table(f"{scheme}://me:hunter2@127.0.0.1:{port}/sales")
    assert "hunter2" not in str(caught.value) and "\\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("scheme", "module"), [("mysql", "pymysql"), ("mssql", "mssql_python"), ("oracle", "oracledb")]
)
def test_a_missing_driver_names_its_extra(scheme, module, monkeypatch):
    for name in ("mysql", "mysql.reader"):
        monkeypatch.delitem(sys.modules, f"core.sources.{name}", raising=False)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install 'bynine\[{scheme}\]'"):
        open_table(f"{scheme}://127.0.0.1:{free_port()}/sales")


def test_an_unknown_kind_of_database_is_refused():
    with pytest.raises(InputError, match="'postgress' is not a kind of database"):
        open_table(f"postgress://127.0.0.1:{free_port()}/sales")
