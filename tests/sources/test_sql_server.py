"""Microsoft's real driver against a stand-in server: what we send, and what we make of answers.

Whether a server gives the right rows for that SQL is for test_sql_server_live.py.
"""

import json
import threading
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import cycle

import pyarrow as pa
import pymssql
import pytest
from sqlalchemy import make_url

from core import sources
from core.engine import step_state
from core.errors import BynineError, InputError, TransientError
from core.model.requests import ExtractRequest
from core.services import packages, requests, warehouse
from core.sources import Selection, survey
from core.store import runs
from tests.sources.test_kept_types import as_before_the_upgrade
from tests.support.databases import Database
from tests.support.processes import wait_for
from tests.support.tds import PASSWORD, self_signed, sql_server  # noqa: F401

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
GUID = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"
NINES = "9" * 28 + "." + "9" * 10
TABLE_AND_QUERY = [{"table": "t"}, {"query": "SELECT * FROM t"}]
KEYLESS = """
connections.shop.url = "{}"
datasets.t = {{ connection = "shop", table = "t" }}
steps.ods_t = {{ layer = "ods", extract = "t" }}
"""

# The declared type, the value, and what arrives from a connection in Tokyo.
VALUES = [
    ("bit", True, True),
    ("tinyint", 255, 255),
    ("bigint", -(2**63), -(2**63)),
    ("real", 1.25, 1.25),
    ("float", 0.1 + 0.2, 0.1 + 0.2),
    ("money", "-922337203685477.5808", Decimal("-922337203685477.5808")),
    ("decimal(38,10)", f"-{NINES}", Decimal(f"-{NINES}")),
    ("decimal(9,4)", "0.0500", Decimal("0.05")),
    ("uniqueidentifier", GUID, GUID),
    ("date", "0001-01-01", date.min),
    ("datetime", "2025-03-01 21:00:00.997", NOON.replace(microsecond=997_000)),
    ("datetime2", "2025-03-01 21:00:00.9999999", NOON.replace(microsecond=999_999)),
    ("datetime2", "9999-12-31 23:59:59.9999999", datetime.max.replace(tzinfo=UTC)),
    ("datetimeoffset", ("2025-03-01 12:00:00.0000019", -210), NOON.replace(microsecond=1)),
    ("char", " a      ", " a"),
    ("varchar", "café €", "café €"),
    ("nvarchar", "日本語 😀 a\0b", "日本語 😀 a\0b"),
    ("nvarchar", "", ""),
    ("varbinary", b"\0\xff", b"\0\xff"),
    ("timestamp", bytes(7) + b"\x07", bytes(7) + b"\x07"),
]


@pytest.fixture
def server(sql_server):  # noqa: F811
    return sql_server


def source(server, query=""):
    return Database("mssql", server.url + query.replace("?", "&"))


def logged(server, **options):
    lines, given = [], source(server).source()
    with (
        sources.connect(given.url, "UTC", log=lines.append, **options) as session,
        session.read(given.dataset) as stream,
    ):
        list(stream)
    return lines


@pytest.mark.parametrize("dataset", TABLE_AND_QUERY, ids=str)
def test_values_arrive_exactly(server, dataset):
    server.columns = {f"v{n}": case[0] for n, case in enumerate(VALUES)}
    server.rows = [[case[1] for case in VALUES], [None] * len(VALUES)]
    full, empty = source(server).read(zone="Asia/Tokyo", **dataset).to_pylist()
    assert list(full.values()) == [case[2] for case in VALUES]
    assert set(empty.values()) == {None}


def test_what_the_driver_changes_is_reported(server):
    server.columns = {"at": "datetime2", "old": "datetime", "cut": "nvarchar", "whole": "nvarchar"}
    server.rows = [("2025-03-01 12:00:00.0000001", "2025-03-01 12:00:00", "a\ud83d", "😀")]
    seventh, half = logged(server)
    assert "'at'" in seventh and "past the sixth are cut" in seventh
    assert "'cut'" in half and "half of a character" in half


def test_a_window_is_asked_for_as_it_is_on_a_bare_column(server):
    server.columns = {"at": "datetime2"}
    window = Selection(None, NOON, NOON + timedelta(minutes=15))
    source(server).read(window, zone="Asia/Tokyo", cursor="at")
    assert server.selects[0].endswith(
        "WHERE (src.[at] >= CAST('2025-03-01T21:00:00' AS datetime2) "
        "AND src.[at] <= CAST('2025-03-01T21:15:01' AS datetime2))"
    )


@pytest.mark.parametrize(
    ("kind", "stored", "wanted", "listed"),
    [
        ("char", "ACME    ", "ACME", "'ACME', 'o''b', N'東京'"),
        ("varchar", "ACME", "ACME", "'ACME', 'o''b', N'東京'"),
        ("uniqueidentifier", GUID, GUID, f"'{GUID.lower()}'"),
        ("uniqueidentifier", GUID, GUID.lower(), f"'{GUID.lower()}'"),
    ],
)
def test_a_slice_is_asked_for_on_a_bare_column(server, kind, stored, wanted, listed):
    server.columns, server.rows = {"id": "int", "tenant": kind}, [(1, stored), (2, None)]
    assert source(server).ids(Selection([wanted, "o'b", "東京"]), slice_column="tenant") == [1]
    assert f"WHERE (src.[tenant] IN ({listed}" in server.selects[0]


def test_more_keys_than_the_planner_takes_are_found_by_a_scan(server):
    server.rows = [(5,), (-5,)]
    assert source(server).ids(Selection(keys=pa.array(range(10_001))), key=["id"]) == [5]
    assert "WHERE" not in server.selects[0]


@pytest.mark.parametrize(
    ("allowed", "row_versions", "query", "setting"),
    [
        (1, 0, "", ["SET TRANSACTION ISOLATION LEVEL SNAPSHOT"]),
        (0, 1, "", []),
        (0, 0, "", ["SET DEADLOCK_PRIORITY LOW"]),
        (1, 1, "?snapshot=no", ["SET DEADLOCK_PRIORITY LOW"]),
    ],
)
def test_a_snapshot_is_taken_where_it_is_allowed(server, allowed, row_versions, query, setting):
    server.snapshot, server.row_versions = allowed, row_versions
    source(server, query).read(key=["id"])
    assert [each for each in server.statements if each.startswith("SET")] == setting
    assert ("ORDER BY c0" in server.selects[0]) == ("DEADLOCK" in str(setting))


@pytest.mark.parametrize("twice", [0, 63, 64, 199])  # the first batch has 64 rows
@pytest.mark.parametrize("is_real", [False, True])
def test_with_no_snapshot_a_row_that_a_scan_met_twice_arrives_once(server, twice, is_real):
    server.snapshot, server.has_duplicates = 0, is_real
    ids = sorted([*range(200), twice])
    server.columns, server.rows = {"id": "int", "tenant": "int"}, [(id, None) for id in ids]
    found = source(server).ids(key=["id"], slice_column="tenant")
    assert found == (ids if is_real else list(range(200)))
    assert f"src.[id] IN ({twice})" in server.selects[-1]


def test_with_no_snapshot_tenants_may_share_an_id_and_a_wrong_key_loses_nothing(server):
    server.snapshot, server.columns = 0, {"id": "int", "tenant": "int"}
    server.rows = [(1, n) for n in range(3000)]
    assert source(server).ids(key=["id"], slice_column="tenant") == [1] * 3000
    assert source(server).ids(key=["id"]) == [1] * 3000


def test_what_a_snapshot_cannot_hold_is_refused_with_the_remedy(server):
    server.trouble = {"start": 3952}
    with pytest.raises(BynineError, match="Add snapshot=no"):
        source(server).read()


def test_rows_are_encrypted_unless_the_url_says_otherwise(server):
    source(server).read()
    source(server, "?Encrypt=no").read()
    assert [vars(each) for each in server.logins] == [
        {"user": "reader", "app": server.logins[0].app, "database": "shop", "is_encrypted": each}
        for each in (True, False)
    ]
    assert "bynine" in server.logins[0].app
    server.has_tls = False
    with pytest.raises(BynineError, match="Encryption not supported"):
        source(server).read()
    assert len(server.logins) == 2


@pytest.mark.parametrize("query", ["", "?Encrypt=yes"])
def test_the_certificate_is_verified_unless_the_url_says_to_trust_it(server, query):
    with pytest.raises(BynineError, match=r"could not be verified.*TrustServerCertificate=yes"):
        Database("mssql", server.plain_url + query).read()
    assert not server.logins
    source(server, query).read()


@pytest.mark.parametrize(
    ("scheme", "user"), [("mssql", "CORP\\reader"), ("mssql+pymssql", "reader")]
)
def test_pymssql_sends_no_password_until_the_url_says_to_trust_the_server(
    server, monkeypatch, scheme, user
):
    url, asked = make_url(server.plain_url).set(drivername=scheme, username=user), []

    def connect(**options):
        asked.append(options)
        raise pymssql.OperationalError("refused")

    def error(query):
        with pytest.raises(BynineError) as raised:
            Database("mssql", url.render_as_string(hide_password=False) + query).read()
        return str(raised.value)

    monkeypatch.setattr(pymssql, "connect", connect)
    for query in ("", "?Encrypt=yes", "?encryption=require", "?TrustServerCertificate=no"):
        assert "Add TrustServerCertificate=yes" in error(query) and not asked
    for query, encryption in (
        ("?trustServerCertificate=true", "require"),
        ("?Encrypt=no", "request"),
    ):
        assert "refused" in error(query)
        assert asked[-1].keys() == {
            "host",
            "database",
            "user",
            "password",
            "login_timeout",
            "encryption",
        }
        assert asked[-1]["encryption"] == encryption


def test_a_wrong_password_is_said_plainly_and_not_retried(server):
    url = make_url(server.url).set(password="wrong").render_as_string(hide_password=False)
    with pytest.raises(BynineError, match=r"read: Login failed for user 'reader'\.$") as raised:
        Database("mssql", url).read()
    assert not isinstance(raised.value, TransientError)


@pytest.mark.parametrize("stage", ["login", "catalog", "start", "middle"])
@pytest.mark.parametrize("trouble", ["drop", 1205, 8134])
def test_a_read_that_is_cut_short_fails(server, stage, trouble):
    server.rows, server.trouble = [(n,) for n in range(5000)], {stage: trouble}
    with pytest.raises(BynineError, match="could not be read") as raised:
        source(server).read()
    if stage != "login" or trouble == "drop":  # a deadlock is worth another try
        assert isinstance(raised.value, TransientError) == (trouble != 8134)


def test_a_cancelled_read_is_stopped_on_the_server(server):
    server.trouble = {"start": "hang"}
    with sources.read(source(server).source()) as stream:
        threading.Thread(
            target=lambda: wait_for(lambda: server.selects) and stream.interrupt()
        ).start()
        with pytest.raises(sources.ReadInterruptedError):
            list(stream)
    wait_for(lambda: not server.open_sessions, "the connection to close", seconds=20)
    assert server.cancels


def test_a_read_that_stalls_part_way_says_what_for_and_times_out(server):
    server.rows, server.trouble = [(n,) for n in range(5000)], {"middle": "hang"}
    with pytest.raises(BynineError, match="a lock held by session 53"):
        logged(server, timeout=timedelta(seconds=2))
    wait_for(lambda: server.cancels, "the query to be stopped", seconds=20)


def test_a_server_that_is_not_on_utc_needs_a_zone(server):
    server.columns = {"at": "datetime2"}
    source(server).read(zone=None)
    server.zone = "(UTC+00:00) Dublin, Edinburgh, Lisbon, London"
    with pytest.raises(InputError, match="London"):
        source(server).read(zone=None)


def test_a_server_that_does_not_name_its_zone_needs_one_even_at_utc(server):
    server.columns, server.version = {"at": "datetime2"}, 14
    with pytest.raises(InputError, match=r"does not name, now at UTC\+00:00"):
        source(server).read(zone=None)


@pytest.mark.parametrize("dataset", TABLE_AND_QUERY, ids=str)
def test_period_columns_are_in_utc_whatever_the_zone(server, dataset):
    server.columns, server.facts = {"at": "datetime2", "since": "datetime2"}, {"since": "period"}
    server.rows = [("2025-03-01 21:00:00", "2025-03-01 12:00:00")]
    window = Selection(None, NOON, NOON + timedelta(minutes=1))
    found = source(server).read(window, zone="Asia/Tokyo", cursor="since", **dataset)
    assert found.to_pylist() == [{"at": NOON, "since": NOON}]
    assert "src.[since] >= CAST('2025-03-01T12:00:00'" in server.selects[0]


def test_a_graph_tables_internal_columns_are_not_asked_for(server):
    server.columns, server.facts = {"graph_id_1": "bigint", "id": "int"}, {"graph_id_1": "internal"}
    server.rows = [(0, 7)]
    assert source(server).read().to_pylist() == [{"id": 7}]


def rows_if_filtered(server, **dataset):
    with sources.read(replace(source(server).source(**dataset), filtered=True)) as stream:
        return sum(map(len, stream))


@pytest.mark.parametrize("dataset", TABLE_AND_QUERY, ids=str)
def test_a_masked_column_is_refused_unless_it_is_not_read_or_filtered(server, dataset):
    server.columns, server.rows = {"id": "int", "ssn": "varchar"}, [(1, "xxxx")]
    server.facts = {"ssn": "masked"}
    with pytest.raises(InputError, match=r"mask column 'ssn'.*UNMASK.*filtered = true"):
        source(server).read(**dataset)
    assert source(server).ids(exclude="ssn", **dataset) == [1]
    assert rows_if_filtered(server, **dataset) == 1

    server.facts["id"] = "computed"
    with pytest.raises(InputError, match="mask column 'id'"):
        source(server).read(exclude="ssn", **dataset)


def test_a_column_of_a_query_that_cannot_be_traced_may_be_masked(server):
    server.rows, server.untraced = [(1,)], ["id"]
    assert source(server).ids(query="SELECT 1 AS id") == [1]
    server.facts = {"ssn": "masked"}
    with pytest.raises(InputError, match="may mask column 'id' of the query"):
        source(server).read(query="SELECT LEN(ssn) AS id FROM t")


@pytest.mark.parametrize("dataset", TABLE_AND_QUERY, ids=str)
def test_a_security_policy_is_refused_unless_filtered(server, dataset):
    server.rows, server.has_policy = [(1,)], True
    with pytest.raises(InputError, match=r"security policy may hide rows.*filtered = true"):
        source(server).read(**dataset)
    assert rows_if_filtered(server, **dataset) == 1


def test_with_no_row_versions_a_query_needs_a_key_a_lock_or_consent(server):
    server.snapshot, server.rows, query = 0, [(1,)], "SELECT * FROM t"
    with pytest.raises(InputError, match=r"miss or repeat.*`key`.*TABLOCK.*snapshot=no"):
        source(server).read(query=query)
    assert source(server).ids(query=query, key="id") == [1]
    assert source(server).ids(query=f"{query} WITH (TABLOCK)") == [1]
    assert source(server, "?snapshot=no").ids(query=query) == [1]
    server.row_versions = 1
    assert source(server).ids(query=query) == [1]


def test_tables_and_keys_are_listed(server):
    assert survey.table_names(make_url(server.url)) == ["t", "sales.a"]
    server.columns = {"id": "int", "at": "datetime2", "since": "datetime2"}
    server.facts = {"since": "period"}
    found = survey.describe(make_url(server.url), "t")
    assert (found.key, found.naive) == (("id",), ["at"])
    missing = survey.missing_indexes(make_url(server.url), "t", ["id", "at"])
    assert missing == ["CREATE INDEX [t_at_idx] ON [t] ([at]);"]
    with pytest.raises(InputError, match=r"no table 'sales.b'. Did you mean 'sales.a'"):
        source(server).read(table="sales.b")


@pytest.fixture
def shop(server, define, monkeypatch):
    """A workspace whose tenant is declared in lower case, behind a pasted connection string."""
    server.columns = {"id": "int", "tenant": "uniqueidentifier", "at": "datetime2"}
    server.rows = [row(1), row(2), row(3, tenant=None)]
    login = f'UID=me;Password="{PASSWORD}";TrustServerCertificate=True'
    monkeypatch.setenv("SHOP", f"Server=tcp:127.0.0.1,{server.port};{login}")
    define(
        f"""
        connections.shop = {{ url = "env:SHOP", timeout = "1s" }}
        slices.{GUID.lower()} = {{}}
        steps.ods_t = {{ layer = "ods", extract = "t" }}
        [datasets.t]
        connection = "shop"
        table = "t"
        key = ["id"]
        cursor = "at"
        slice_column = "tenant"
        """
    )


def row(id, at="2025-03-01", tenant=GUID):
    return id, tenant, f"{at} 12:00:00.1234567"


def catch_up(admin):
    """The rows and the deleted keys in the tenant's next package."""
    run = requests.run_here(admin, ExtractRequest(datasets=["t"]))
    assert run.error is None
    ((_, folder),) = packages.folders(admin, run.id)
    listed = json.loads((folder / "manifest.json").read_text())["datasets"]["t"]
    return listed["rows"], listed["deleted"]


@pytest.mark.parametrize("has_view", [False, True])
def test_a_guid_key_becomes_a_uuid_and_still_merges(server, define, admin, has_view):
    def load(keys=""):
        define(KEYLESS.format(server.url).replace('"t" }', f'"t", key = "id"{keys} }}', 1))
        assert requests.run_here(admin, ExtractRequest(datasets="t", load=True)).error is None
        return warehouse.query(admin, "select id::text, n, typeof(id) from ods_t").rows

    other = GUID.replace("A0", "B0")
    server.columns, server.rows = {"id": "uniqueidentifier", "n": "int"}, [(GUID, 1), (other, 1)]
    assert (GUID, 1, "VARCHAR") in load(', types = { id = "text" }')
    as_before_the_upgrade(admin.workspace, *["CREATE VIEW v AS FROM ods_t"] if has_view else [])
    assert len(load()) == 2
    server.rows = [(GUID, 2)]
    assert load() == [(GUID.lower(), 2, "VARCHAR" if has_view else "UUID")]


def test_a_guid_in_lower_case_gets_its_rows(server, shop, admin):
    assert catch_up(admin) == (2, 0)
    server.rows = [row(1), row(4, "2020-01-01")]  # late, so that only reconciling finds it
    assert catch_up(admin) == (1, 1)
    for expected in (2, 3):
        wanted = ExtractRequest(datasets=["t"], slices=[GUID.lower()], load=True)
        assert requests.run_here(admin, wanted).error is None
        assert len(warehouse.query(admin, "select * from ods_t").rows) == expected
        server.rows.append(row(5, "2020-01-01"))


def test_with_no_snapshot_a_row_that_the_scan_missed_is_not_deleted(server, shop, admin):
    server.snapshot, answers = 0, iter([[row(1)], [row(1), row(2)]])
    server.rows.append(row(4))
    catch_up(admin)
    server.before_read = lambda sql: setattr(server, "rows", next(answers))
    assert catch_up(admin) == (0, 1)  # 4 is really gone


@pytest.mark.parametrize("snapshot", [0, 1])
def test_a_run_with_no_snapshot_says_what_it_could_not_check(server, shop, admin, snapshot):
    server.snapshot = snapshot
    run = requests.run_here(admin, ExtractRequest(datasets=["t"]))
    with admin.workspace.store.read() as session:
        [step] = runs.steps_of(session, run.id)
    assert ("a new row may have been missed" in step.details["proofs"]["t"]) == (not snapshot)


def test_with_no_snapshot_a_missed_row_arrives_with_its_new_values(server, shop, admin):
    server.snapshot, answers = 0, iter([[row(1)], [row(1), row(2, "2020-01-01")]])
    catch_up(admin)
    server.before_read = lambda sql: setattr(server, "rows", next(answers))
    assert catch_up(admin) == (1, 0)


@pytest.mark.parametrize("to", ["warehouse", "series", "one-off"])
@pytest.mark.parametrize(
    ("scans", "arrives"),
    [
        ([[1, 1, 2], [2, 1, 1]], 3),
        ([[1, 2], [1, 2, 3], [1, 2, 3, 4]], 3),  # a log that only grows
        ([[1, 2], [1]], None),  # 2 moved behind the scan
        ([[1, 1, 2], [1, 2, 2]], None),
        ([[1, 2], [1, 2, 9], [1, 9]], None),  # 2 became 9, and moved ahead of it
    ],
)
def test_with_no_snapshot_and_no_key_a_scan_is_proved_by_others(
    server, define, admin, monkeypatch, to, scans, arrives
):
    monkeypatch.setattr(step_state, "MAX_BACK_OFF", timedelta())
    define(KEYLESS.format(server.url))
    server.snapshot, answers = 0, cycle(scans)
    server.before_read = lambda sql: setattr(server, "rows", [(n,) for n in next(answers)])
    kind = "full" if to == "one-off" else "catch_up"
    run = requests.run_here(
        admin, ExtractRequest(datasets=["t"], kind=kind, load=to == "warehouse")
    )
    if arrives:
        assert (run.rows, len(server.selects)) == (arrives, len(scans))
    else:
        assert "Rows of t changed while it was read" in run.error and "`key`" in run.error
        assert len(server.selects) == 4 * len(scans)  # it was tried again
        assert not packages.folders(admin, run.id) and run.data_through is None


def test_with_row_versions_a_table_with_no_key_is_scanned_once(server, define, admin):
    define(KEYLESS.format(server.url))
    server.snapshot, server.row_versions, server.rows = 0, 1, [(1,)]
    assert requests.run_here(admin, ExtractRequest(datasets=["t"], load=True)).rows == 1
    assert len(server.selects) == 1


def test_a_server_that_falls_silent_does_not_hold_up_the_command(server, shop, bynine):
    server.trouble = {"start": "deaf"}
    assert "timed out" in bynine("extract", "t", status=1)
