"""The SQL for SQL Server and Oracle, against SQLAlchemy's dialects. No such server is involved."""

from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal
from unittest.mock import MagicMock

import pyarrow as pa
import pytest
from sqlalchemy import Connection, create_engine, make_url, types
from sqlalchemy.dialects import mssql, oracle

from core import sources
from core.errors import InputError
from core.model.sources import Dataset
from core.sources import INSTANT, Selection, dialects, generic
from core.sources.reader import TableName

DAY = Selection(
    ["o'b 5%", "東京"], datetime(2025, 3, 1, tzinfo=UTC), datetime(2025, 3, 2, tzinfo=UTC)
)
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def read(monkeypatch):
    """Reads a table with these columns and one row. Returns the SQL sent, and what arrived."""

    def run(scheme, columns, row, unsized=0, spelt=str):
        connection = MagicMock(dialect=create_engine(f"{scheme}://").dialect)
        scales = [[(4,) * unsized], []] if unsized else []
        connection.exec_driver_sql().fetchmany.side_effect = [*scales, [row], []]
        inspector = MagicMock()
        inspector.get_columns.return_value = [{"name": n, "type": t} for n, t in columns.items()]
        monkeypatch.setattr(dialects, "connect", lambda *_: connection)
        monkeypatch.setattr(dialects, "find_table", lambda *_: TableName("sales", "Order]Lines"))
        monkeypatch.setattr(generic, "inspect", lambda _: inspector)
        dataset = Dataset(connection="c", table="t", cursor=spelt("changed"), slice_column="user")
        with sources.read(
            sources.Source(make_url(f"{scheme}://?reader=sqlalchemy"), "Asia/Tokyo", dataset), DAY
        ) as stream:
            table = pa.Table.from_batches(list(stream), stream.schema)
        return connection.exec_driver_sql.call_args.args[0], table

    return run


@pytest.mark.parametrize("found", [None, (1,)])
def test_an_oracle_standby_has_a_hidden_lag(monkeypatch, found):
    connection = MagicMock(dialect=create_engine("oracle+oracledb://").dialect)
    connection.exec_driver_sql().first.return_value = found
    monkeypatch.setattr(dialects, "connect", lambda *_: connection)
    snapshot = generic.GenericSnapshot(make_url("oracle://"), ExitStack())
    assert "DATABASE_ROLE" in connection.exec_driver_sql.call_args.args[0]
    assert ("standby" in snapshot.hidden_lag()) == bool(found)


SQL_SERVER = {
    "user": mssql.NVARCHAR(9),
    "changed": mssql.DATETIME2(),
    "seen": mssql.DATETIMEOFFSET(),
    "price": mssql.MONEY(),
    "guid": mssql.UNIQUEIDENTIFIER(),
    "flag": mssql.BIT(),
    "version": mssql.ROWVERSION(),
}


def sql_server_row(changed="2025-03-01 21:00:00.0000000"):
    return (
        "東京",
        changed,
        "2025-03-01 13:00:00.0000000 +01:00",
        Decimal("1.2345"),
        "A",
        True,
        b"1",
    )


def test_sql_server(read):
    sql, table = read("mssql+pymssql", SQL_SERVER, sql_server_row())
    assert sql == (
        "SELECT src.[user] AS c0, CONVERT(VARCHAR(40), src.changed, 121) AS c1, "
        "CONVERT(VARCHAR(40), src.seen, 121) AS c2, src.price AS c3, "
        "CAST(src.guid AS NVARCHAR(MAX)) AS c4, src.flag AS c5, src.version AS c6 "
        "FROM sales.[Order]]Lines] src "
        "WHERE ((src.changed >= CAST('2025-03-01T09:00:00' AS DATETIME2) "
        "AND src.changed <= CAST('2025-03-02T09:00:01' AS DATETIME2)) "
        "AND (src.[user] IN ('o''b 5%', N'東京')))"
    )
    assert [*table.to_pylist()[0].values()] == [
        "東京",
        NOON,
        NOON,
        Decimal("1.2345"),
        "A",
        True,
        b"1",
    ]


def test_a_seventh_digit_of_a_second_is_cut(read):
    _, table = read("mssql+pymssql", SQL_SERVER, sql_server_row("2025-03-01 21:00:00.0000009"))
    assert table["changed"].to_pylist() == [NOON]


def test_oracle(read):
    columns = {
        "user": oracle.CHAR(9),
        "changed": oracle.DATE(),
        "seen": oracle.TIMESTAMP(timezone=True),
        "amount": oracle.NUMBER(12, 2),
        "free": oracle.NUMBER(),
        "ratio": oracle.DOUBLE_PRECISION(),  # as a plain FLOAT is reflected
        "single": oracle.BINARY_FLOAT(),
        "notes": types.CLOB(),
    }
    times = (" 2025-03-01 21:00:00.000000000", " 2025-03-01 12:00:00.000000000")
    numbers = (Decimal(5), Decimal("0.0001"), Decimal("12345678901234567890.0001"), 1.5)
    sql, table = read("oracle+oracledb", columns, ("東京", *times, *numbers, "x"), unsized=2)
    mask, day = "'SYYYY-MM-DD HH24:MI:SS.FF9'", "'YYYY-MM-DD HH24:MI:SS'"
    assert sql == (
        'SELECT RTRIM(src."user") AS c0, '
        f"TO_CHAR(CAST(src.changed AS TIMESTAMP(9)), {mask}) AS c1, "
        f"TO_CHAR(SYS_EXTRACT_UTC(src.seen), {mask}) AS c2, src.amount AS c3, "
        "CAST(src.free AS NUMBER) AS c4, CAST(src.ratio AS NUMBER) AS c5, src.single AS c6, "
        'src.notes AS c7 FROM sales."Order]Lines" src '
        f"WHERE ((src.changed >= TO_DATE('2025-03-01 09:00:00', {day}) "
        f"AND src.changed <= TO_DATE('2025-03-02 09:00:01', {day})) "
        "AND (src.\"user\" IN ('o''b 5%', '東京')))"
    )
    assert table.schema.types[1:4] == [INSTANT, INSTANT, pa.decimal128(12, 2)]
    assert table.schema.field("single").type == pa.float32()
    assert [*table.to_pylist()[0].values()][1:7] == [NOON, NOON, *numbers]


def test_an_oracle_dataset_may_spell_its_columns_in_capitals(read):
    columns = {"user": oracle.VARCHAR2(9), "changed": oracle.DATE(), "Mixed": types.CLOB()}
    row = ("東京", "2025-03-01 21:00:00", "x")
    sql, table = read("oracle+oracledb", columns, row, spelt=str.upper)
    assert table.column_names == ["user", "CHANGED", "Mixed"]
    assert 'src."CHANGED" >=' in sql


@pytest.fixture
def oracle_inspector():
    """As a user who owns one table, and may read another in HR."""
    inspector = MagicMock(dialect=create_engine("oracle+oracledb://").dialect)
    inspector.default_schema_name, inspector.bind = "reader", MagicMock(Connection)
    inspector.bind.exec_driver_sql.return_value = [("HR", "EMPLOYEES"), ("READER", "Notes")]
    inspector.get_schema_names.return_value = ["hr", "reader"]
    inspector.has_table = lambda *name: name == ("employees", "hr")
    return inspector


@pytest.mark.parametrize("name", ["HR.EMPLOYEES", "hr.employees", "HR.employees"])
def test_an_oracle_table_is_found_in_either_case(oracle_inspector, name):
    assert dialects.find_table(oracle_inspector, name) == TableName("hr", "employees")


def test_an_oracle_user_is_shown_the_tables_of_other_schemas(oracle_inspector):
    assert dialects.listed_tables(oracle_inspector) == ["Notes", "hr.employees"]
    with pytest.raises(InputError, match=r"Did you mean 'hr\.employees'"):
        dialects.find_table(oracle_inspector, "HR.EMPLOYES")
