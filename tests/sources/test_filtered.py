"""A read is whole or refused, whatever the server sets for this user."""

from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import pytest
from sqlalchemy import make_url

from core import sources
from core.errors import InputError
from core.services import connections, warehouse
from tests.support.databases import only
from tests.support.processes import wait_for
from tests.support.steps import run_now

POSTGRES = only("postgresql", "postgresql-sqlalchemy")
WORKSPACE = """
connections.c = {{ url = "{}", filtered = {} }}
datasets.t = {{ connection = "c", table = "t", key = "id" }}
steps.ods_t = {{ layer = "ods", extract = "t" }}
jobs.load.targets = ["ods_t"]
"""


def new_user(database, right="SELECT"):
    """The user's name, and the database as that user."""
    user = f"u{uuid4().hex[:12]}"
    password = "PASSWORD" if database.kind == "postgresql" else "IDENTIFIED BY"
    database.run(f"CREATE USER {user} {password} 'pw'", f"GRANT {right} ON t TO {user}")
    url = make_url(database.address).set(username=user, password="pw")
    return user, replace(database, address=url.render_as_string(hide_password=False))


def filtered_rows(database, **dataset):
    with sources.read(replace(database.source(**dataset), filtered=True)) as stream:
        return sum(map(len, stream))


@POSTGRES
def test_row_level_security_is_refused_unless_the_connection_is_filtered(database):
    database.fill(50)
    user, limited = new_user(database)
    database.run(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE VIEW v AS SELECT * FROM t",
        f"ALTER VIEW v OWNER TO {user}",
    )
    reads = ({}, {"table": "v"}, {"query": "SELECT id FROM t"})
    for read in reads:
        with pytest.raises(InputError, match=r'Row-level.*"t".*BYPASSRLS.*filtered = true'):
            limited.read(**read)
    database.run("CREATE POLICY few ON t USING (id <= 10)")
    assert [filtered_rows(limited, **read) for read in reads] == [10, 10, 10]
    database.run(f"ALTER USER {user} BYPASSRLS")
    assert len(limited.ids()) == 50


@only("postgresql")
def test_a_policy_that_is_added_later_removes_no_row(database, define, admin):
    def load(filtered):
        dataset = define(WORKSPACE.format(limited.url, filtered)).datasets["t"]
        run = run_now(admin.workspace, "load")
        return run, dataset, len(warehouse.query(admin, "select * from ods_t").rows)

    database.fill(30)
    _, limited = new_user(database)
    assert load("false")[2] == 30
    database.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY p ON t USING (id > 10)")
    run, _, rows = load("false")
    assert "filtered = true" in run.error and rows == 30
    run, dataset, rows = load("true")
    assert (run.error, rows) == (None, 20)
    assert connections.preview(admin, dataset)


@only("postgresql", "postgresql-sqlalchemy", "mysql", "mysql-sqlalchemy")
def test_the_users_statement_timeout_is_lifted(database):
    database.fill(1)
    user, limited = new_user(database)
    if database.kind == "postgresql":
        database.run(f"ALTER USER {user} SET statement_timeout = 500")
        slow = "SELECT id FROM t WHERE pg_sleep(id * 0.6)::text = ''"
    else:
        database.run(f"ALTER USER {user} WITH MAX_STATEMENT_TIME 0.5")
        slow = "SELECT id FROM t WHERE sleep(id * 0.6) = 0"
    assert limited.ids(query=slow) == [1]


@only("mysql", "mysql-sqlalchemy")
def test_the_servers_row_limit_and_padding_are_lifted(database):
    database.fill(50)
    database.run("ALTER TABLE t ADD name char(9) DEFAULT 'ab'")
    with closing(database.connect()) as root, root.cursor() as cursor:
        cursor.execute(
            "SET GLOBAL sql_select_limit = 10, GLOBAL sql_mode = PAD_CHAR_TO_FULL_LENGTH"
        )
        try:
            assert database.read()["name"].to_pylist() == ["ab"] * 50
        finally:
            cursor.execute("SET GLOBAL sql_select_limit = DEFAULT, GLOBAL sql_mode = DEFAULT")


@only("mysql")
@pytest.mark.parametrize(
    "query",
    [
        "WITH RECURSIVE r(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM r WHERE id < 5000) "
        "SELECT id FROM r",
        "SELECT group_concat(repeat('x', 1000)) AS id FROM seq_1_to_2000",
        "SELECT repeat('x', 20000000 + seq) AS id FROM seq_1_to_2",
    ],
)
def test_a_result_that_the_server_cuts_short_is_refused(database, query):
    with pytest.raises(InputError, match=r"cut the result short.*filtered = true"):
        database.read(query=query)
    assert filtered_rows(database, query=query)


@only("mysql")
def test_another_warning_does_not_stop_a_read(database):
    assert database.ids(query="SELECT CAST(concat(seq, 'x') AS SIGNED) AS id FROM seq_1_to_2") == [
        1,
        2,
    ]


@only("mysql")
def test_a_column_whose_right_is_revoked_is_not_taken_for_dropped(database, define, admin):
    def load(exclude):
        text = WORKSPACE.format(limited.url, "false")
        define(text.replace('key = "id"', f'key = "id", exclude = {exclude}'))
        error = run_now(admin.workspace, "load").error
        return error, warehouse.query(admin, "select * from ods_t").rows

    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, password text, amount int)",
        "INSERT INTO t VALUES (1, 'x', 5)",
    )
    user, limited = new_user(database, "SELECT (id, amount)")
    assert load(["password"]) == (None, [(1, 5)])
    database.run(f"REVOKE SELECT (amount) ON t FROM {user}")

    error, rows = load(["password"])
    assert "Grant it SELECT (amount)" in error and rows == [(1, 5)]
    with pytest.raises(InputError, match=r"Grant it SELECT \(amount\)"):
        limited.read(columns=["id", "amount"])
    assert load(["password", "amount"]) == (None, [(1,)])


@POSTGRES
@pytest.mark.parametrize("by", ["PGTZ", "role"])
@pytest.mark.parametrize("zone", ["America/New_York", "Etc/UTC"])
def test_a_zone_that_is_set_for_us_alone_does_not_hide_the_servers(database, monkeypatch, by, zone):
    database.run(
        "CREATE TABLE t (id int, at timestamp, seen timestamptz[])",
        """INSERT INTO t VALUES (1, NULL, '{"2025-03-01 12:00Z"}')""",
        f"ALTER DATABASE {make_url(database.url).database} SET timezone = '{zone}'",
    )
    user, limited = new_user(database)
    if by == "role":
        database.run(f"ALTER USER {user} SET timezone = 'UTC'")
    else:
        monkeypatch.setenv("PGTZ", "UTC")
    if zone == "Etc/UTC":
        assert limited.read(zone=None)["seen"].to_pylist() == ['{"2025-03-01 12:00:00+00"}']
    else:
        with pytest.raises(InputError, match=zone):
            limited.read(zone=None)


@only("postgresql")
def test_the_logs_zone_shows_the_servers(database, monkeypatch):
    database.run("CREATE TABLE t (id int, at timestamp)")
    monkeypatch.setenv("PGTZ", "UTC")
    database.run("ALTER SYSTEM SET log_timezone = 'America/New_York'", "SELECT pg_reload_conf()")
    try:
        wait_for(lambda: database.run("SHOW log_timezone") == [("America/New_York",)])
        with pytest.raises(InputError, match="America/New_York"):
            database.read(zone=None)
    finally:
        database.run("ALTER SYSTEM RESET log_timezone", "SELECT pg_reload_conf()")
