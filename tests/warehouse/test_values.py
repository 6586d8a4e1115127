"""A value arrives exactly, or the load fails naming its column."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from core.errors import BynineError, ForbiddenError, InputError
from core.services import warehouse as service
from core.warehouse import columns, opened
from core.warehouse.base import WriterLease
from tests.support.helpdesk import on_duckdb, on_postgres

WIDE = Decimal("1234567890123456789012345678.0123456789")
EDGES = {
    "flag": (pa.bool_(), [True, False]),
    "whole": (pa.int64(), [-(2**63), 2**63 - 1]),
    "unsigned": (pa.uint64(), [2**64 - 1]),
    "double": (pa.float64(), [0.1 + 0.2, 5e-324, float("inf"), 1.7976931348623157e308]),
    "single": (pa.float32(), [0.5]),
    "wide": (pa.decimal128(38, 10), [WIDE, Decimal("-0.0000000001"), Decimal(0)]),
    "text": (pa.string(), ["", "\\.", 'a,"b"\r\n\\.\n', "NULL", " 日本語 🙂 "]),
    "bytes": (pa.binary(), [b"", b"\0\xff\\"]),
    "day": (pa.date32(), [date.min, date.max]),
    "clock": (pa.time64("us"), [time.max]),
    "instant": (
        pa.timestamp("us", "UTC"),
        [each.replace(tzinfo=UTC) for each in (datetime.min, datetime.max)],
    ),
    "wall": (pa.timestamp("us"), [datetime(2025, 3, 30, 1, 30)]),
    "span": (pa.duration("us"), [timedelta(days=-400, microseconds=1)]),
    "list": (pa.list_(pa.string()), [[], ["a,b", None, '"\\', "NULL"]]),
}


def append(url, **arrays):
    table = pa.table(arrays)
    with opened(url, WriterLease(1)) as warehouse:
        with warehouse.transaction("t"):
            columns.append(warehouse, "t", table.schema, table.to_batches())
        return warehouse.rows("SELECT * FROM t")


def test_edge_values_come_back_as_they_went_in(url):
    padded = {name: [*values, *[None] * (6 - len(values))] for name, (_, values) in EDGES.items()}
    rows = append(url, **{name: pa.array(padded[name], EDGES[name][0]) for name in EDGES})
    assert dict(zip(EDGES, map(list, zip(*rows, strict=True)), strict=True)) == padded


def test_an_error_from_the_rows_arrives_unchanged_and_nothing_lands(url):
    batch = pa.record_batch({"id": [2]})

    def batches():
        yield batch
        raise KeyError("half way")

    append(url, id=[1])
    with opened(url, WriterLease(1)) as warehouse:
        with pytest.raises(KeyError), warehouse.transaction("t"):
            columns.append(warehouse, "t", batch.schema, batches())
        with warehouse.transaction("t"):
            assert columns.append(warehouse, "t", batch.schema, [batch]) == 1
    assert append(url, id=[3]) == [(1,), (2,), (3,)]


def test_a_column_widens_rather_than_rounds(url):
    append(url, n=pa.array([2**62]))
    append(url, N=pa.array([Decimal("0.001")]))
    assert append(url, n=pa.array([7], pa.int8())) == [(2**62,), (Decimal("0.001"),), (7,)]


def test_a_column_with_no_values_yet_takes_any_type(url):
    append(url, id=[1], due=pa.array([None], pa.int64()))
    assert append(url, id=[2], due=[date(2025, 1, 2)]) == [(1, None), (2, date(2025, 1, 2))]


def test_what_cannot_be_exact_is_refused_naming_the_column(url):
    append(url, amount=[1], due=[date(2025, 1, 2)])
    for name, array in {
        "amount": [1.5],
        "due": [datetime(2025, 1, 2, 3)],
        "nanos": pa.array([1], pa.timestamp("ns")),
        "nested": [{"a": 1}],
    }.items():
        with pytest.raises(BynineError, match=f"Column {name} "):
            append(url, **{name: array})
    with pytest.raises(BynineError, match="Two columns are named DUE"):
        append(url, due=[None], DUE=[None])
    assert append(url, amount=[2]) == [(1, date(2025, 1, 2)), (2, None)]


@on_postgres
def test_what_postgresql_would_cut_names_the_column(url):
    with pytest.raises(BynineError, match="1 to 63 bytes"):
        append(url, **{"é" * 32: [1]})


@on_postgres
def test_a_nul_that_postgresql_cannot_hold_is_replaced(url):
    found = append(url, note=["a\0b", None], notes=[["\0", None], None])
    assert sorted(found, key=str) == [("a\ufffdb", ["\ufffd", None]), (None, None)]


def test_a_query_gives_values_exactly_and_instants_in_utc(url, admin):
    result = service.query(
        admin,
        f"SELECT CAST('{WIDE}' AS NUMERIC(38, 10)) AS a, 9007199254740993 AS a, TRUE, NULL, "
        "CAST(0.1 AS REAL), CAST('NaN' AS FLOAT8), CAST('-Infinity' AS FLOAT8), '100%?', "
        "TIMESTAMPTZ '2025-03-09 23:59:59.999999+09', TIMESTAMPTZ 'infinity', DATE '2025-03-09';",
    )
    assert result.names[:2] == ["a", "a_2"]
    assert result.rows == [
        (WIDE, 2**53 + 1, True, None, 0.1, "NaN", "-Infinity", "100%?",
         "2025-03-09T14:59:59.999999+00:00", "infinity", "2025-03-09")
    ]  # fmt: skip


def test_a_query_with_no_rows_still_names_its_columns(url, admin):
    assert service.query(admin, "SELECT 1 AS one WHERE FALSE").names == ["one"]


def test_a_query_can_only_read(url, admin, super_user, tmp_path):
    append(url, id=[1])
    for sql in (
        "DELETE FROM t",
        "SELECT 1; COMMIT; DROP TABLE t",
        "EXPLAIN ANALYZE DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "CREATE TABLE u AS SELECT 1",
        f"COPY t TO '{tmp_path / 'out.csv'}'",
        "SELECT * FROM nowhere",
        "",
    ):
        with pytest.raises(InputError):
            service.query(admin, sql)
    assert service.query(admin, "SELECT id FROM t").rows == [(1,)]
    assert service.query(admin, "EXPLAIN SELECT id FROM t").rows
    with pytest.raises(ForbiddenError):
        service.query(super_user(), "SELECT 1")


def test_too_large_a_result_is_refused(url, admin, monkeypatch):
    monkeypatch.setattr(service, "MAX_ROWS", 10)
    with pytest.raises(InputError, match="over 10 rows"):
        service.query(admin, "SELECT * FROM generate_series(1, 100000)")


@on_duckdb
def test_the_command_prints_every_digit_whatever_the_machines_zone(url, bynine, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kathmandu")
    append(url, wide=[WIDE], at=[datetime(2025, 3, 9, 23, tzinfo=UTC)])
    assert f"{WIDE}  2025-03-09T23:00:00+00:00" in bynine("sql", "SELECT * FROM t")
    assert bynine("sql", 'SELECT CAST("at" AS DATE) AS day, 1.50 AS n FROM t', "--json") == [
        {"day": "2025-03-09", "n": 1.5}
    ]
