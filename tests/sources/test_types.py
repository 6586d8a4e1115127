"""A dataset's `types`, numbers of no declared size, and the rules that a read reports."""

import random
from contextlib import nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pydantic import ValidationError
from sqlalchemy import make_url

from core import sources
from core.errors import BynineError, InputError
from core.model.sources import Dataset
from core.sources import Selection
from core.sources.values import Column, InexactError, arrived
from tests.support.databases import Database, only

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
# Declared type, the value in SQL, the type asked for, and what arrives from a source in Berlin.
OVERRIDES = [
    ("naive", "'1990-05-17 00:00:00'", "date", date(1990, 5, 17)),
    ("naive", "'9999-12-31 23:59:59'", "date", date.max),
    ("naive", "'2025-03-01 13:00:00'", "timestamp", NOON),
    ("date", "'2025-03-02'", "timestamp", NOON.replace(hour=23)),
    ("date", "'2025-03-02'", "text", "2025-03-02"),
    ("varchar(30)", "'2025-03-01 13:00:00'", "timestamp", NOON),
    ("varchar(30)", "'2025-03-01'", "date", date(2025, 3, 1)),
    ("varchar(30)", "'12.50'", "decimal(20, 10)", Decimal("12.5")),
    ("varchar(30)", "'12.0'", "integer", 12),
    ("varchar(30)", "'Y'", "boolean", True),
    ("varchar(30)", "'é'", "binary", "é".encode()),
    ("varchar(30)", "'1740830400'", "epoch", NOON),
    ("integer", "7", "text", "7"),
    ("integer", "0", "boolean", False),
    ("integer", "1740830400", "epoch", NOON),
    ("integer", "-1", "epoch", datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)),
    ("bigint", "1740830400001", "epoch", NOON.replace(microsecond=1000)),
    ("bigint", "253402300799000", "epoch", datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)),
    ("double precision", "1740830400.5", "epoch", NOON.replace(microsecond=500_000)),
    ("double precision", "19.99", "decimal(9,2)", Decimal("19.99")),
    ("decimal(9,2)", "19.99", "float", 19.99),
]


def test_types_override_columns(database):
    declared = [each[0].replace("naive", database.naive_type) for each in OVERRIDES]
    database.run(
        f"CREATE TABLE t (id int, {', '.join(f'v{n} {d}' for n, d in enumerate(declared))})",
        f"INSERT INTO t VALUES (1, {', '.join(each[1] for each in OVERRIDES)})",
        "INSERT INTO t (id) VALUES (2)",
    )
    types = {f"v{n}": each[2] for n, each in enumerate(OVERRIDES)}
    full, empty = database.read(zone="Europe/Berlin", types=types).sort_by("id").to_pylist()
    assert [*full.values()][1:] == [each[3] for each in OVERRIDES]
    assert set(empty.values()) == {2, None}


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        ("1.005", "decimal(9,2)"),
        ("1.5", "integer"),
        ("2025-03-01 10:00:00", "date"),
        ("x", "epoch"),
    ],
)
@only("sqlite", "postgresql")
def test_an_override_never_rounds(database, value, wanted):
    database.run("CREATE TABLE t (odd text)", f"INSERT INTO t VALUES ('{value}')")
    with pytest.raises(BynineError, match=f"Column 'odd' .* '{value}' does not fit"):
        database.read(types={"odd": wanted})


def test_overridden_keys_slices_and_cursors_still_select_their_rows(database):
    database.run(
        "CREATE TABLE t (id varchar(9), tenant int, changed bigint)",
        "INSERT INTO t VALUES ('01', 7, 1740830400), ('2', 7, 1740830400000), ('3', 8, 1740830400)",
        "INSERT INTO t VALUES ('4', 7, 1740830399999), ('5', 7, 1740830401000000)",
    )
    types = {"id": "integer", "tenant": "text", "changed": "epoch"}
    dataset = {"key": ["id"], "slice_column": "tenant", "cursor": "changed", "types": types}
    assert database.ids(Selection(["7"], NOON), **dataset) == [1, 2, 5]
    assert database.ids(Selection(["7"], NOON, NOON.replace(second=1)), **dataset) == [1, 2]
    assert database.ids(Selection(keys=[1, 3]), **dataset) == [1, 3]


@only("postgresql")
def test_an_instant_becomes_its_date_in_the_connections_zone(database):
    database.run("CREATE TABLE t AS SELECT timestamptz '1990-05-17 00:00 Europe/Berlin' AS born")
    read = database.read(zone="Europe/Berlin", types={"born": "date"})
    assert read["born"].to_pylist() == [date(1990, 5, 17)]


@only("sqlite")
def test_a_misspelt_column_or_type_is_refused(database):
    database.fill(1)
    with pytest.raises(InputError, match=r"no column 'ID'.*`types`. Did you mean 'id'"):
        database.read(types={"ID": "text"})
    for wrong in ("varchar", "decimal(39,0)", "decimal(2,3)", "text(nope)", "text(hex)", "date(3)"):
        with pytest.raises(ValidationError):
            Dataset(connection="c", table="t", types={"id": wrong})


@only("postgresql", "postgresql-sqlalchemy")
def test_a_plain_numeric_has_the_scale_of_the_whole_dataset(database):
    database.run(
        "CREATE TABLE t (id numeric, tenant numeric, amount numeric)",
        "INSERT INTO t VALUES (1, 7, 9.5), (2, 7.5, 100.25), (3, 7, 20)",
    )
    read = database.read(Selection(["7"], keys=[3]), key=["id"], slice_column="tenant")
    assert read.schema.types == [pa.decimal128(38, 0), pa.string(), pa.decimal128(38, 2)]
    assert read["amount"].to_pylist() == [20]


def test_no_decimal_is_ever_changed_to_fit():
    chance = random.Random(1)
    for _ in range(1500):
        scale, digits = chance.randint(0, 37), str(chance.getrandbits(chance.randint(1, 200)))
        cut = chance.randint(1, len(digits))
        text = f"{chance.choice(['', '-'])}{digits[:cut]}.{digits[cut:]}"
        text += "0" * chance.randint(1, 30)
        fits = (
            len(digits[:cut].lstrip("0")) <= 38 - scale and len(digits[cut:].rstrip("0")) <= scale
        )
        try:
            found = arrived(pa.array([text]), Column("v", pa.decimal128(38, scale), ""), "UTC")
        except InexactError:
            assert not fits, (text, scale)
        else:
            assert fits and found[0].as_py() == Decimal(text), (text, scale)


def test_latin_1_bytes_in_a_sql_ascii_database(postgres_server):
    Database("postgresql", url := postgres_server.new_database()).run(
        f"CREATE DATABASE {make_url(url).database}_a ENCODING SQL_ASCII TEMPLATE template0"
    )
    database = Database("postgresql", f"{url}_a")
    database.run(
        r"CREATE TABLE t AS SELECT E'caf\xe9' AS name, E'\xc3\xa9'::char(3) AS padded, 1.5 AS n"
    )
    with pytest.raises(BynineError, match=r"""Column 'name' .* name = "text\(cp1252\)" """):
        database.read()
    assert database.read(types={"name": "text(cp1252)"}).to_pylist() == [
        {"name": "café", "padded": "é", "n": Decimal("1.5")}
    ]


def test_each_rule_that_changed_a_value_is_reported_once(database):
    odd, rule = {
        "postgresql": ("infinity", "infinity is 9999-12-31"),
        "mysql": ("0000-00-00", "zero dates are empty"),
        "sqlite": ("2025-03-01 12:00:00.1234567", "digits of a second past the sixth are cut"),
    }[database.kind]
    kind = database.naive_type
    database.run(
        f"CREATE TABLE t (odd {kind}, plain {kind}, valid_to {kind})",
        f"INSERT INTO t VALUES ('{odd}', '2025-03-01 12:00:00', '9999-12-31 23:59:59')",
    )
    source, said = database.source("America/New_York"), []
    with sources.connect(source.url, source.zone, log=said.append) as session:
        for _ in range(2):
            with session.read(source.dataset) as stream:
                list(stream)
    assert {each.split("'")[1] for each in said} == {"odd", "valid_to"}
    assert len(said) == len(set(said)) and f"In column 'odd' of t, {rule}" in said[0]
    assert "keep their date" in said[-1]


@only("postgresql", "mysql", "postgresql-sqlalchemy", "mysql-sqlalchemy")
def test_naive_times_need_a_zone_where_the_server_is_not_on_utc(database):
    database.run(f"CREATE TABLE t (id int, day date, at {database.naive_type})")
    with pytest.raises(InputError, match=r"'at' .* is on (Asia/Kathmandu|\+05:45)\. .* `zone`"):
        database.read(zone=None)
    assert database.ids(zone="UTC") == []
    assert database.ids(zone=None, cursor="day", types={"at": "date"}) == []


@only("postgresql")
@pytest.mark.parametrize(("zone", "is_utc"), [("Etc/UTC", True), ("Europe/London", False)])
def test_a_server_is_on_utc_only_if_it_is_all_year(database, zone, is_utc):
    name = make_url(database.url).database
    database.run(
        "CREATE TABLE t (id int, at timestamp)", f"ALTER DATABASE {name} SET timezone = '{zone}'"
    )
    with nullcontext() if is_utc else pytest.raises(InputError, match=zone):
        assert database.ids(zone=None) == []
