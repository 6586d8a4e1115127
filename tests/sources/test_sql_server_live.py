"""What only a live SQL Server can show. See tests/support/sql_server.py."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import make_url

from core import sources
from core.errors import BynineError
from core.model.sources import Dataset
from core.sources import Selection, survey
from tests.support.processes import wait_for
from tests.support.sql_server import LIVE, SqlServer

__test__ = bool(LIVE)

GUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


@pytest.mark.parametrize(
    ("declared", "id"),
    [("char(8)", "ACME"), ("nchar(8)", "東京"), ("uniqueidentifier", GUID), ("text", "a\\\nb")],
)
def test_each_kind_of_slice_id(live, declared, id):
    stored = id.replace("\n", "' + CHAR(10) + '")
    live.run(
        f"CREATE TABLE t (id int, tenant {declared})",
        f"INSERT INTO t VALUES (1, '{stored}'), (2, NULL)",
    )
    assert live.ids(Selection([id, "other"]), slice_column="tenant") == [1]


@pytest.mark.parametrize("declared", ["datetime", "smalldatetime", "datetimeoffset"])
def test_each_kind_of_cursor(live, declared):
    offset = " +09:00" * (declared == "datetimeoffset")
    values = ", ".join(f"({n}, '2025-03-01T21:{n}0:00{offset.strip()}')" for n in range(4))
    live.run(f"CREATE TABLE t (id int, at {declared})", f"INSERT INTO t VALUES {values}")
    start = datetime(2025, 3, 1, 12, 10, tzinfo=UTC)
    window = Selection(None, start, start + timedelta(minutes=20))
    assert live.ids(window, cursor="at", zone="Asia/Tokyo") == [1, 2]
    early = Selection(None, start.replace(year=1500), start.replace(year=2500))
    assert live.ids(early, cursor="at") == [0, 1, 2, 3]


def test_decimals_and_money_in_a_query_are_decimals(live):
    live.run("CREATE TABLE t (a decimal(9,2), b money)", "INSERT INTO t VALUES (1.25, 2.5001)")
    query = "SELECT a * 2 AS twice, b, CAST(b AS decimal(9,1)) AS cut FROM t; -- so"
    assert live.read(query=query).to_pylist() == [
        {"twice": Decimal("2.5"), "b": Decimal("2.5001"), "cut": Decimal("2.5")}
    ]


def test_text_asked_for_in_types_loses_nothing(live):
    live.run(
        "CREATE TABLE t (a float, b money, c datetime)",
        "INSERT INTO t VALUES (0.30000000000000004, 1.2345, '2025-03-01T12:00:01.997')",
    )
    (row,) = live.read(types=dict.fromkeys("abc", "text")).to_pylist()
    assert (float(row["a"]), row["b"], row["c"]) == (0.1 + 0.2, "1.2345", "2025-03-01 12:00:01.997")


def test_odd_names_views_and_keys(live):
    with closing(live.connect()) as connection:
        for statement in (
            "CREATE TABLE [o'd d] ([a b] int, [select] int, t date, PRIMARY KEY ([select], [a b]))",
            "CREATE INDEX by_time ON [o'd d] (t)",
            "INSERT INTO [o'd d] VALUES (1, 2, NULL)",
            "CREATE VIEW v AS SELECT [a b] AS id FROM [o'd d]",
        ):
            connection.execute(statement)
    url = make_url(live.url)
    assert survey.table_names(url) == ["o'd d", "v"]
    found = survey.describe(url, "o'd d")
    assert (found.unique, found.indexed) == ([("select", "a b")], {"select", "t"})
    assert survey.describe(url, "v").is_view
    assert live.read(table="dbo.o'd d").to_pylist() == [{"a b": 1, "select": 2, "t": None}]
    assert live.ids(table="v") == [1]


def test_reads_share_the_snapshot_that_the_first_took(live):
    live.fill(3)
    table = Dataset(connection="c", table="t")
    with sources.connect(make_url(live.url).difference_update_query(["snapshot"]), "UTC") as it:
        for _ in range(2):
            with it.read(table) as stream:
                assert sum(map(len, stream)) == 3
            live.run("DELETE FROM t")


def test_with_no_snapshot_a_key_that_is_not_unique_keeps_its_rows(live):
    live.fill(100, "n % 90 AS id")
    url = make_url(live.url).update_query_dict({"snapshot": "no"})
    locking = SqlServer("mssql", url.render_as_string(hide_password=False))
    assert locking.ids(key=["id"]) == sorted(n % 90 for n in range(1, 101))


def test_a_locked_table_is_named_and_given_up(live):
    live.fill(3)
    given = live.source()
    with closing(live.connect()) as locker:
        sessions = "SELECT DISTINCT spid FROM sys.sysprocesses WHERE dbid = DB_ID()"
        locker.execute("BEGIN TRANSACTION; TRUNCATE TABLE t")
        before = set(live.run(sessions))
        with (
            pytest.raises(BynineError, match=r"timed out.*a lock held by session \d"),
            sources.connect(given.url, "UTC", timeout=timedelta(seconds=3)) as source,
            source.read(given.dataset) as stream,
        ):
            list(stream)
        if live.run("SELECT 1 WHERE SERVERPROPERTY('Babelfish') IS NOT NULL"):
            locker.execute("ROLLBACK")  # it sees a cancel only between statements
        wait_for(lambda: set(live.run(sessions)) <= before, "the query to stop", seconds=20)
        locker.execute("IF @@TRANCOUNT > 0 ROLLBACK")


def test_an_error_after_many_rows_fails_the_read(live):
    live.fill(5000)
    with pytest.raises(BynineError, match=r"(?i)by zero"):
        live.read(query="SELECT 1 / (id - 4000) AS id FROM t")


def test_pymssql_gives_the_same_values(live):
    live.run(
        "CREATE TABLE t (a datetimeoffset(6), b datetime, c money, d uuid, e bit, f real, g date)",
        f"INSERT INTO t VALUES ('2025-03-01 12:00:00.000001 -03:30', '2025-03-01T12:00:00.997', "
        f"1.2345, '{GUID}', 1, 19.99, '0001-01-01')",
    )
    url = make_url(live.url).set(
        drivername="mssql+pymssql", query={"TrustServerCertificate": "yes"}
    )
    assert SqlServer("mssql", url.render_as_string(hide_password=False)).read() == live.read()
