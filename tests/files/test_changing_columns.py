"""Later files meet the table that earlier ones made."""

from datetime import date
from decimal import Decimal as D

import psycopg
import pytest

from tests.support.clock import at


@pytest.mark.parametrize("inbox", ["duckdb", "postgres"], indirect=True)
def test_columns_widen_without_changing_a_value(inbox):
    inbox.drop("1.csv", "Id,Zip,Amount,Seen,Due\n1,10001,5,2025-03-01,\n", age=90)
    inbox.drop("2.csv", "due;seen;amount;zip;ID\n2025-04-01;2025-03-02 10:00;0,25;02134;2\n")
    assert inbox.load() == {}
    assert inbox.rows("zip, amount, seen, due", order="id") == [
        ("10001", D(5), at("2025-03-01T00:00Z"), None),
        ("02134", D("0.25"), at("2025-03-02T10:00Z"), date(2025, 4, 1)),
    ]


def test_a_text_column_keeps_later_values_as_written(inbox):
    inbox.drop("1.csv", "id,code\n1,007\n", age=90)
    inbox.drop("2.csv", "id,code\n2,1.50\n3,03/04/2025\n")
    inbox.load()
    assert inbox.column("code", order="id") == ["007", "1.50", "03/04/2025"]


@pytest.mark.parametrize("inbox", ["duckdb", "postgres"], indirect=True)
def test_correcting_the_only_file_corrects_the_type(inbox):
    inbox.drop("1.csv", "id,amount\n1,tbd\n", age=90)
    inbox.load()
    inbox.drop("1.csv", "id,amount\n1,2.5\n")
    assert inbox.load() == {}
    assert inbox.column("amount") == [D("2.5")]


@pytest.mark.parametrize("inbox", ["postgres"], indirect=True)
def test_a_view_survives_a_column_of_another_kind(inbox, postgres_url):
    inbox.drop("1.csv", "id,zip\n1,10001\n", age=90)
    inbox.load()
    with psycopg.connect(postgres_url, autocommit=True) as reader:
        reader.execute("CREATE VIEW zips AS SELECT zip FROM ledger")
        inbox.drop("2.csv", "id,zip\n2,02134\n")
        inbox.load()
        assert sorted(reader.execute("TABLE zips")) == [("02134",), ("10001",)]


@pytest.mark.parametrize("inbox", ["postgres"], indirect=True)
def test_a_corrected_file_writes_only_the_rows_that_differ(inbox, postgres_url):
    inbox.drop("0.csv", "id,qty,note\n9,9,z\n", age=95)
    inbox.drop("1.csv", "id,qty,note\n1,5,\n2,6,\n3,7,x\n", age=90)
    inbox.load()
    before = set(inbox.rows("id, ctid::text"))
    with psycopg.connect(postgres_url, autocommit=True) as user:
        user.execute(
            "ALTER TABLE ledger ADD UNIQUE (id); CREATE TABLE notes (id bigint "
            "REFERENCES ledger (id) ON DELETE CASCADE); INSERT INTO notes VALUES (1), (2), (9)"
        )
        inbox.drop("1.csv", "id,qty\n1,5\n2,60\n3,7\n")
        inbox.load()
        assert sorted(user.execute("TABLE notes")) == [(1,), (2,), (9,)]
    assert inbox.rows("id, qty, note") == [(1, 5, None), (2, 60, None), (3, 7, None), (9, 9, "z")]
    assert {id for id, _ in before - set(inbox.rows("id, ctid::text"))} == {2, 3}


def test_a_bad_file_is_set_aside_until_the_step_says_how_to_read_it(inbox):
    inbox.drop("1.csv", "id,qty\n1,5\n", age=90)
    inbox.drop("2.csv", "id,qty\n2,many\n", age=80)
    inbox.drop("3.csv", "id,qty\n3,7\n", age=70)
    inbox.drop("4.csv", "name\nsomething else\n")
    reasons = inbox.load()
    assert "row 2 has 'many'" in reasons["2.csv"] and "none of the table's" in reasons["4.csv"]
    assert inbox.column("qty") == [5, 7]

    assert inbox.load() == {} and "2.csv is set aside" in inbox.log
    inbox.configure('types = { qty = "text" }')
    assert list(inbox.load()) == ["4.csv"]
    assert inbox.column("qty") == ["5", "7", "many"]


def test_a_missing_column_is_reported(inbox):
    inbox.drop("1.csv", "id,qty\n1,5\n", age=90)
    inbox.drop("2.csv", "id,quantity\n2,6\n")
    inbox.load()
    assert "left empty: qty" in inbox.log and "new column quantity" in inbox.log
