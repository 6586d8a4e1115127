"""Every reader gives a value exactly, or fails naming its column and a remedy."""

import math
import re
import struct
import tomllib
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from core.errors import BynineError
from core.sources import Selection
from tests.support.databases import READERS, only

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
FIRST, LAST = (each.replace(tzinfo=UTC) for each in (datetime.min, datetime.max))
WIDE = "123456789012345678901234567890.123456789012345678901234567890"
TEXT = "naïve \\ \t 日本語 😀 \n'"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
SINGLE = struct.unpack("f", struct.pack("f", 1.2345678))[0]

# Declared type, the value in SQL, and what arrives.
EVERYWHERE = [
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("bigint", "-9223372036854775807", -(2**63) + 1),
    ("smallint", "-3", -3),
    ("double precision", "0.30000000000000004", 0.1 + 0.2),
    ("double precision", "1.7976931348623157e308", 1.7976931348623157e308),
    ("text", "'" + TEXT.replace("'", "''") + "'", TEXT),
    ("varchar(9)", "''", ""),
    ("varchar(9)", "'007 '", "007 "),
    ("date", "'1000-01-01'", date(1000, 1, 1)),
    ("date", "'9999-12-31'", date(9999, 12, 31)),
]
DECIMALS = [
    ("decimal(12,2)", "-1234567890.05", Decimal("-1234567890.05")),
    ("decimal(36,20)", "1.00000000000000000001", Decimal("1.00000000000000000001")),
    ("decimal(65,30)", "123456789012.5", Decimal("123456789012.5")),
]
EXACT = {
    "mssql": [
        *DECIMALS[:2],
        ("decimal(38,0)", "9" * 38, Decimal("9" * 38)),
        ("money", "'-922337203685477.5807'", Decimal("-922337203685477.5807")),
        ("smallmoney", "'214748.3647'", Decimal("214748.3647")),
        ("tinyint", "255", 255),
        ("bit", "1", True),
        ("real", "1.2345678", SINGLE),
        ("char(4)", "' a'", " a"),
        ("varchar(9)", "'café €'", "café €"),
        ("nvarchar(max)", "REPLICATE(CAST('é' AS nvarchar(max)), 9000)", "é" * 9000),
        ("ntext", "'日本語'", "日本語"),
        ("xml", "'<a>é</a>'", "<a>é</a>"),
        ("sql_variant", "5", "5"),
        ("varbinary(max)", "x'00ff'", b"\x00\xff"),
        ("binary(3)", "x'ff'", b"\xff\x00\x00"),
        ("uniqueidentifier", f"'{UUID}'", UUID.upper()),
        ("time(6)", "'23:59:59.999999'", "23:59:59.999999"),
        ("smalldatetime", "'2025-03-01T21:00:00'", NOON),
        ("datetime", "'2025-03-01T21:00:00.997'", NOON.replace(microsecond=997_000)),
        ("datetime2", "'2025-03-01 21:00:00.9999991'", NOON.replace(microsecond=999_999)),
        ("datetime2(6)", "'9999-12-31 23:59:59.999999'", LAST),
        ("datetime2", "'0001-01-01'", FIRST),
        ("datetimeoffset", "'2025-03-01 08:30:00.000001 -03:30'", NOON.replace(microsecond=1)),
    ],
    "postgresql": [
        *DECIMALS,
        ("numeric", "100.25", Decimal("100.25")),
        ("numeric", "1 / 3.0", Decimal("0." + "3" * 20)),
        ("numeric", "1e37", Decimal(10**37)),
        ("timestamptz", "'infinity'", LAST),
        ("timestamp", "'-infinity'", FIRST),
        ("timestamptz", "'9999-12-31 23:59:59-05'", LAST),
        ("timestamptz", "'0001-01-01 00:00+01'", FIRST),
        ("timestamp", "'0001-01-01'", FIRST),
        ("timestamp", "'9999-12-31 23:59:59'", LAST.replace(microsecond=0)),
        ("date", "'infinity'", date.max),
        ("date", "'-infinity'", date.min),
        ("float8", "'-Infinity'", -math.inf),
        ("float4", "1.2345678", SINGLE),
        ("boolean", "true", True),
        ("bytea", r"'\x00ff'", b"\x00\xff"),
        ("uuid", f"'{UUID}'", UUID),
        ("interval", "'1 mon 2 days 0.000003 s'", "1 mon 2 days 00:00:00.000003"),
        ("json", """'{"a":  1.10000000000000000001}'""", '{"a":  1.10000000000000000001}'),
        ("jsonb", "'null'", "null"),
        ("int[][]", "'{{1,2},{3,NULL}}'", "{{1,2},{3,NULL}}"),
        ("text[]", """'{"a,b",c}'""", '{"a,b",c}'),
        ("mood", "'sad'", "sad"),
        ("timetz", "'12:00:00+05:45'", "12:00:00+05:45"),
        ("bit(3)", "'101'", "101"),
        ("tstzrange", "'[2025-03-01 13:00+01,)'", '["2025-03-01 12:00:00+00",)'),
        ("char(4)", "' a'", " a"),
        ("timestamptz", "'2025-03-01 17:45:00.000001+05:45'", NOON.replace(microsecond=1)),
        ("timestamp", "'2025-03-01 21:00:00.999999'", NOON.replace(microsecond=999_999)),
    ],
    "mysql": [
        *DECIMALS,
        ("datetime", "'0000-00-00 00:00:00'", None),
        ("timestamp null", "'0000-00-00 00:00:00'", None),
        ("date", "'0000-00-00'", None),
        ("datetime", "'9999-12-31 23:59:59'", LAST.replace(microsecond=0)),
        ("int unsigned", "4294967295", 2**32 - 1),
        ("tinyint(1)", "7", 7),
        ("int(5) zerofill", "42", 42),
        ("decimal(6,2) unsigned", "9999.99", Decimal("9999.99")),
        ("float", "1.2345678", SINGLE),
        ("blob", "x'00ff'", b"\x00\xff"),
        ("binary(3)", "x'ff'", b"\xff\x00\x00"),
        ("text character set latin1", "'café €'", "café €"),
        ("varchar(9) collate utf8mb4_bin", "'é'", "é"),
        ("enum('ok','sad')", "'sad'", "sad"),
        ("set('a','b')", "'b,a'", "a,b"),
        ("json", """'{"a": 1.10000000000000000001}'""", '{"a": 1.10000000000000000001}'),
        ("time(6)", "'-838:59:58.000001'", "-838:59:58.000001"),
        ("uuid", f"'{UUID}'", UUID),
        ("timestamp(6) null", "'2025-03-01 17:45:00.000001'", NOON.replace(microsecond=1)),
        ("datetime(6)", "'2025-03-01 21:00:00.999999'", NOON.replace(microsecond=999_999)),
    ],
    "sqlite": [
        ("datetime", "'0001-01-01 00:00:00'", FIRST),
        ("datetime", "'0000-00-00 00:00:00'", None),
        ("datetime", "1740830400000000001", NOON),
        ("datetime", "'2025-03-01 21:00:00.1234567'", NOON.replace(microsecond=123_456)),
        ("real", "-9e999", -math.inf),
        ("decimal(12,2)", "19.99", 19.99),
        ("numeric", "3", 3.0),
        ("boolean", "1", True),
        ("boolean", "'f'", False),
        ("blob", "x'00ff'", b"\x00\xff"),
        ("json", "0.1 + 0.2", "0.30000000000000004"),
        ("text", "'a' || char(0) || 'b'", "a\0b"),
        ("date", "'2025-03-01 00:00:00'", date(2025, 3, 1)),
        ("datetime", "'2025-03-01 21:00:00.999999'", NOON.replace(microsecond=999_999)),
        ("datetime", "'2025-03-01T17:45:00+05:45'", NOON),
        ("timestamp", "1740830400.1234567", NOON.replace(microsecond=123_457)),
        ("blob", "0.1 + 0.2", b"0.30000000000000004"),
        ("timestamp", "1740830400.000001", NOON.replace(microsecond=1)),
    ],
}
TUNED_ONLY = {
    "postgresql": [
        ("money", "'-92233720368547758.08'", Decimal("-92233720368547758.08")),
        ("time", "'23:59:59.999999'", time.max),
        ("decimal(38,0)", "9" * 38, Decimal("9" * 38)),
        ("price", "1.5", Decimal("1.50")),
    ],
    "mysql": [
        ("bit(64)", "x'ffffffffffffffff'", Decimal(2**64 - 1)),
        ("bigint unsigned", "18446744073709551615", Decimal(2**64 - 1)),
        ("bit(1)", "1", 1),
        ("decimal(38,0)", "9" * 38, Decimal("9" * 38)),
        ("year", "2025", 2025),
        ("double(8,2)", "1.25", 1.25),
    ],
}
REFUSED = {
    "postgresql": [
        ("timestamp", "'294276-12-31'"),
        ("timestamp", "'0044-03-15 BC'"),
        ("date", "'5874897-12-31'"),
        ("numeric(9,2)", "'NaN'"),
        ("numeric", "'NaN'"),
        ("numeric", "'Infinity'"),
        ("numeric", "1e-42"),
        ("numeric", "1e38"),
        ("numeric", "1e200"),
        ("decimal(60,30)", WIDE),
    ],
    "mysql": [
        ("date", "'2025-00-10'"),
        ("decimal(60,30)", WIDE),
    ],
    "sqlite": [
        ("integer", "1.5"),
        ("integer", "'n/a'"),
        ("real", "'n/a'"),
        ("numeric", "9007199254740993"),
        ("boolean", "2"),
        ("text", "x'ff'"),
        ("date", "'2025-03-01 10:00'"),
        ("datetime", "'03/01/2025'"),
        ("datetime", "20250301"),
        ("datetime", "20250301120000"),
        ("datetime", "45717.5"),
        ("datetime", "'2025-02-30 00:00:00'"),
    ],
}


def create(database, cases, key="PRIMARY KEY"):
    if database.kind == "postgresql":
        database.run("CREATE TYPE mood AS ENUM ('sad')", "CREATE DOMAIN price AS numeric(5,2)")
    columns = ", ".join(f"v{n} {case[0]}" for n, case in enumerate(cases))
    database.run(f"CREATE TABLE t (id integer {key}, {columns})")


def insert(database, cases):
    values = ", ".join(case[1] for case in cases)
    database.run("INSERT INTO t (id) VALUES (1)", f"INSERT INTO t VALUES (2, {values})")


@pytest.mark.parametrize("dataset", [{"table": "t"}, {"query": "SELECT * FROM t"}], ids=str)
def test_values_arrive_exactly(database, dataset, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Chatham")
    monkeypatch.setenv("PGTZ", "America/St_Johns")
    monkeypatch.setenv("PGDATESTYLE", "German")
    cases = [*EVERYWHERE, *EXACT[database.kind], *TUNED_ONLY.get(database.reader, [])]
    if "query" in dataset and database.reader != database.kind:
        # The SQLAlchemy reader types a query by its first values, which Python must then hold.
        cases = [each for each in cases if each[2] not in (FIRST, LAST, date.min, date.max, None)]
    create(database, cases)
    insert(database, cases)

    empty, full = database.read(zone="Asia/Tokyo", **dataset).sort_by("id").to_pylist()

    assert set(empty.values()) == {1, None}
    assert [(c[0], full[f"v{n}"]) for n, c in enumerate(cases)] == [(c[0], c[2]) for c in cases]


def test_a_tables_schema_does_not_depend_on_the_rows_read(database):
    cases = [*EVERYWHERE, *EXACT[database.kind]]
    cases = [each for each in cases if each[0] not in ("numeric", "decimal(65,30)")]
    create(database, cases)
    before = database.read().schema
    insert(database, cases)

    for ids in (["1"], ["2"], ["3"], None):
        assert database.read(Selection(ids), slice_column="id").schema == before


@pytest.mark.parametrize(
    ("database", "declared", "value"),
    [(reader, *case) for reader in READERS for case in REFUSED[reader.partition("-")[0]]],
    indirect=["database"],
)
def test_what_cannot_arrive_exactly_fails_naming_the_column_and_its_remedy(
    database, declared, value
):
    database.run(
        f"CREATE TABLE t (id integer PRIMARY KEY, odd {declared})",
        f"INSERT INTO t VALUES (1, NULL), (2, {value}), (3, NULL)",
    )
    with pytest.raises(BynineError, match="Column 'odd' cannot be read exactly") as caught:
        database.read()
    remedy = tomllib.loads(re.search(r"types = \{.*\}", str(caught.value))[0])
    assert database.read(**remedy)["odd"].null_count == 2


@only("mysql")
@pytest.mark.parametrize("declared", ["datetime(6)", "datetime NOT NULL"])
@pytest.mark.parametrize(
    "day", ["0000-01-01", "2024-00-15", "2024-02-00", "2023-02-29", "2024-04-31"]
)
def test_a_day_that_does_not_exist_is_refused_and_never_moved(database, declared, day):
    database.run(
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        f"CREATE TABLE t (id integer PRIMARY KEY, odd {declared})",
        f"INSERT INTO t VALUES (1, '2024-02-29'), (2, '{day} 00:00:00')",
    )
    said = "years 1 to 9999" if day == "0000-01-01" else f"'{day}' is not a real date"
    with pytest.raises(BynineError, match=f"Column 'odd' cannot be read exactly: .*{said}"):
        database.read()


@only("mysql")
def test_times_from_the_first_year_to_the_last_are_exact(database):
    first, last = (each.replace(tzinfo=UTC) for each in (datetime.min, datetime.max))
    times = [*(first + (last - first) // 2000 * n for n in range(2000)), last]
    values = ", ".join(f"({n}, '{at.replace(tzinfo=None)}')" for n, at in enumerate(times))
    database.run(
        "CREATE TABLE t (id integer PRIMARY KEY, at datetime(6))", f"INSERT INTO t VALUES {values}"
    )
    assert database.read().sort_by("id")["at"].to_pylist() == times


@only("mysql-sqlalchemy")
def test_an_unsigned_bigint_through_sqlalchemy_is_exact_in_a_table_and_refused_in_a_query(database):
    database.run("CREATE TABLE t (odd bigint unsigned)", f"INSERT INTO t VALUES ({2**64 - 1})")
    assert database.read()["odd"].to_pylist() == [2**64 - 1]
    with pytest.raises(BynineError, match="Column 'odd'"):
        database.read(query="SELECT * FROM t")


@only("postgresql")
@pytest.mark.parametrize("scale", [0, 1, 2, 4, 5, 9, 18, 33, 38])
def test_decimals_of_every_size_match_the_servers_own_text(database, scale):
    database.run(
        f"CREATE TABLE t AS SELECT v::numeric(38, {scale}), v::numeric(38, {scale})::text AS said "
        "FROM unnest(array[0, 1, -1, 7, 1001, -10000001, 123456789]) digits, "
        f"generate_series({-scale - 9}, {38 - scale}) power, "
        f"CAST(digits || 'e' || power AS numeric) v WHERE abs(v) < 0.9e{38 - scale}"
    )
    rows = database.read().to_pylist()
    assert len(rows) > 250
    assert [row["v"] for row in rows] == [Decimal(row["said"]) for row in rows]


@only("postgresql", "postgresql-sqlalchemy")
def test_nan_stays_nan(database):
    database.run("CREATE TABLE t AS SELECT 'NaN'::float8 AS v")
    assert math.isnan(database.read()["v"][0].as_py())


@only("mysql")
@pytest.mark.parametrize("declared", ["longtext", "longblob"])
def test_a_value_past_the_servers_largest_packet_is_never_cut_short(database, declared):
    database.run(
        f"CREATE TABLE t (id integer PRIMARY KEY, body {declared})",
        "INSERT INTO t VALUES (1, repeat('x', 2000000))",
        "SET GLOBAL max_allowed_packet = 1048576",
    )
    try:
        assert len(database.read()["body"][0].as_py()) == 2_000_000
    finally:
        database.run("SET GLOBAL max_allowed_packet = DEFAULT")


@only("sqlite")
@pytest.mark.parametrize("stray", ["1.5", "'n/a'", "x'00'"])
def test_a_stray_value_far_down_a_sqlite_column_is_named(database, stray):
    database.fill(40_000, "CAST(n AS INT) AS id, CAST(n AS INT) AS odd")
    database.run(f"UPDATE t SET odd = {stray} WHERE id = 39999")
    with pytest.raises(BynineError, match=r"Column 'odd' .* declared INT"):
        database.read()


@only("sqlite")
def test_untyped_sqlite_columns_take_the_narrowest_type_that_holds_every_value(database):
    database.run(
        "CREATE TABLE t (id integer, whole, mixed, any_kind, bytes)",
        "INSERT INTO t VALUES (1, NULL, 1, 1, NULL), (2, 5, 2.5, 0.1 + 0.2, x'ff')",
        "INSERT INTO t VALUES (3, 6, NULL, 'x', NULL)",
    )
    table = database.read()
    assert table.drop_columns("id").to_pydict() == {
        "whole": [None, 5, 6],
        "mixed": [1.0, 2.5, None],
        "any_kind": ["1", "0.30000000000000004", "x"],
        "bytes": [None, b"\xff", None],
    }
    assert database.read(Selection(["1"]), slice_column="id").schema == table.schema
