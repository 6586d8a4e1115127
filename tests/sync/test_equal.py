"""After a catch-up every value equals the source's, and only the rows that differed have moved."""

from decimal import Decimal
from zlib import crc32

import pytest

from core.sync import candidates
from tests.sync.conftest import OLD
from tests.sync.pairs import over


@over()
@pytest.mark.parametrize("cursor", ["at", None])
def test_an_update_that_forgets_the_cursor_arrives(copy, cursor):
    copy.fill(2000)
    assert copy.define(cursor=cursor).catch_up() == "read in full"
    copy.database.run("UPDATE t SET amount = 99 WHERE id <= 101", "DELETE FROM t WHERE id > 1995")

    assert (copy.catch_up(), copy.written) == ("101 changed, 5 removed", 101)
    assert sum(amount for (amount,) in copy.rows("amount")) == 28_939
    assert (copy.catch_up(), copy.written) == ("nothing changed", 0)
    copy.assert_equal()


@over("postgresql", "mysql", kind="table")
@pytest.mark.parametrize("key", [["id"], ["tenant", "id"], ["note", "id"]])
def test_a_server_sends_only_the_rows_that_differ(copy, key):
    copy.fill(30_000)
    copy.define(key=key).catch_up()
    assert (copy.catch_up(), copy.read) == ("nothing changed", 0)
    copy.database.run(
        "UPDATE t SET amount = 0 WHERE id % 1000 = 0",
        "DELETE FROM t WHERE id % 5000 = 1",
        f"INSERT INTO t VALUES (0, 1, 'added', 1, '{OLD}')",
    )

    assert copy.catch_up() == "31 changed, 6 removed"
    assert 31 <= copy.read <= 35  # by chance, an unchanged row may share a changed one's buckets
    assert (copy.catch_up(), copy.read) == ("nothing changed", 0)
    copy.assert_equal()


@over("postgresql", "mysql")
@pytest.mark.parametrize("changed", [150, 900])
def test_many_changes_are_asked_for_in_parts_or_with_their_buckets(copy, monkeypatch, changed):
    monkeypatch.setattr(candidates, "_ROWS_IN_A_REQUEST", 40)
    copy.fill(1000)
    copy.define().catch_up()
    copy.database.run(f"UPDATE t SET note = 'edited' WHERE id <= {changed}")

    assert (copy.catch_up(), copy.written) == (f"{changed} changed", changed)
    copy.assert_equal()


@over("postgresql")
def test_a_write_that_changes_nothing_is_fetched_once_and_goes_no_further(copy):
    copy.fill(100)
    copy.define(exclude=["amount"]).catch_up()
    copy.database.run("UPDATE t SET amount = 0, note = note WHERE id <= 10")

    assert (copy.catch_up(), copy.read, copy.written) == ("nothing changed", 10, 0)
    assert (copy.catch_up(), copy.read) == ("nothing changed", 0)


@over("sqlite", "postgresql", "mysql")
def test_a_row_that_changes_tenant_has_moved(copy):
    copy.fill(10)
    copy.define(cursor="at").catch_up()
    copy.database.run("UPDATE t SET tenant = 2 WHERE id = 2")

    assert copy.catch_up() == "1 moved"
    copy.assert_equal()


@over("sqlite", "postgresql", "mysql")
def test_a_late_commit_is_counted(copy):
    copy.fill(10)
    copy.define(cursor="at").catch_up()
    copy.database.run("INSERT INTO t VALUES (11, 1, 'late', 1, '2024-06-01 00:00:00')")
    assert copy.catch_up() == "1 changed, 1 arrived late"


@over("sqlite", "postgresql", "mysql", kind="table")
def test_values_that_a_careless_hash_takes_for_the_same(copy):
    """Each row changes in a way that equality, a joined text or DuckDB's own hash overlooks."""
    real = "float" if copy.database.kind == "mysql" else "real"
    digits = [f"{a}{b}" for a in range(10) for b in range(10)]
    copy.database.run(
        f"CREATE TABLE t (id int, tenant int, a varchar(40), b varchar(40), f {real})",
        "INSERT INTO t VALUES (1, 1, NULL, 'x', 0), (2, 1, 'x,', 'y', 0), (3, 1, 'x', NULL, 0), "
        "(4, 1, 'case', '', 0), (5, 1, 'pad', '', 0), (6, 1, '', '', 1.0000001)",
        "INSERT INTO t VALUES "
        + ", ".join(f"(1{each}, 1, 'invoice0 number0 is paid', '', 0)" for each in digits),
    )
    copy.define().catch_up()
    copy.database.run(
        "UPDATE t SET a = '' WHERE id = 1",
        "UPDATE t SET a = 'x', b = ',y' WHERE id = 2",
        "UPDATE t SET a = NULL, b = 'x' WHERE id = 3",
        "UPDATE t SET a = 'CASE' WHERE id = 4",
        "UPDATE t SET a = 'pad ' WHERE id = 5",
        "UPDATE t SET f = 1.0000002 WHERE id = 6",
        *(f"UPDATE t SET a = 'invoice{a} number{b} is paid' WHERE id = 1{a}{b}" for a, b in digits),
    )
    assert copy.catch_up() == "105 changed"
    copy.assert_equal(["id", "a", "b"])


@over("mysql")
def test_edits_that_keep_a_crc_32(copy):
    assert crc32(b"plumless") == crc32(b"buckeroo") and crc32(b"codding") == crc32(b"gnu")
    copy.database.run(
        "CREATE TABLE t (id int, tenant int, a varchar(40), b text, c varbinary(40))",
        *(f"INSERT INTO t VALUES ({id}, 1, 'plumless', 'codding', 'codding')" for id in (1, 2, 3)),
    )
    copy.define().catch_up()
    copy.database.run(
        "UPDATE t SET a = 'buckeroo' WHERE id = 1",
        "UPDATE t SET b = 'gnu' WHERE id = 2",
        "UPDATE t SET c = 'gnu' WHERE id = 3",
    )
    assert copy.catch_up() == "3 changed"
    copy.assert_equal(["id", "a", "b"])


@over("mysql", kind="table")
def test_a_row_whose_texts_have_several_character_sets(copy):
    copy.database.run(
        "CREATE TABLE t (id int, tenant int, a varchar(9) CHARSET latin1, b char(9) CHARSET sjis, "
        "c varchar(9) CHARSET utf16, d enum('x', 'y'), e longtext CHARSET cp1251)",
        "INSERT INTO t VALUES (1, 1, 'é', '京', '😀', 'x', 'ж'), (2, 1, '', '', '', 'x', '')",
    )
    copy.define().catch_up()
    for change in ("a = 'è'", "b = '東'", "c = '😁'", "d = 'y'", "e = 'я'"):
        copy.database.run(f"UPDATE t SET {change} WHERE id = 1")
        assert (copy.catch_up(), copy.read) == ("1 changed", 1)
    copy.assert_equal(["id", "a", "b", "c", "d", "e"])


@over("postgresql", "mysql", kind="table")
def test_a_wide_decimal_that_goes_from_zero_to_minus_a_cent(copy):
    copy.database.run(
        "CREATE TABLE t (id int, tenant int, due decimal(30, 2))", "INSERT INTO t VALUES (1, 1, 0)"
    )
    copy.define().catch_up()
    copy.database.run("UPDATE t SET due = -0.01")
    copy.catch_up()
    assert copy.rows("due") == [(Decimal("-0.01"),)]


@over("mysql")
def test_a_foreign_key_that_cascades_past_an_on_update_cursor(copy):
    copy.database.run(
        "CREATE TABLE kinds (name varchar(40) PRIMARY KEY)",
        "INSERT INTO kinds VALUES ('old'), ('other')",
        "CREATE TABLE t (id int PRIMARY KEY, tenant int, note varchar(40), amount int, "
        "at timestamp DEFAULT '2025-01-01' ON UPDATE now(), "
        "FOREIGN KEY (note) REFERENCES kinds (name) ON UPDATE CASCADE)",
        "INSERT INTO t (id, tenant, note) VALUES (1, 1, 'old'), (2, 1, 'old'), (3, 1, 'other')",
    )
    copy.define(cursor="at").catch_up()
    copy.database.run("UPDATE kinds SET name = 'new' WHERE name = 'old'")

    assert copy.catch_up() == "2 changed"
    copy.assert_equal()


@over("sqlite", "postgresql", "mysql", kind="table")
def test_a_table_with_no_key_is_left_alone_until_it_differs(copy):
    copy.fill(10)
    copy.define(key=None).catch_up()
    assert (copy.catch_up(), copy.written) == ("nothing changed", 0)
    copy.database.run("INSERT INTO t SELECT * FROM t WHERE id = 1")

    assert (copy.catch_up(), copy.written) == ("read in full", 11)
    assert copy.catch_up() == "nothing changed"
    copy.assert_equal()


@over("sqlite", "postgresql")
def test_runs_between_comparisons_go_by_the_cursor_and_claim_nothing(copy, clock):
    copy.fill(10)
    copy.define(cursor="at", reconcile="1h").catch_up()
    copy.database.run(
        "UPDATE t SET note = 'seen', tenant = 2, at = '2025-03-12 12:05:00' WHERE id = 2",
        "INSERT INTO t VALUES (3, 1, 'another tenant has this id', 1, '2025-03-12 12:05:00')",
        "INSERT INTO t VALUES (11, 1, 'brief', 1, '2025-03-12 12:05:00')",
        "UPDATE t SET note = 'unseen', at = '2020-01-01 00:00:00' WHERE id = 4",
        "DELETE FROM t WHERE id = 5",
    )
    clock.advance(minutes=10)
    assert (copy.catch_up(), copy.written) == ("", 3)
    assert any("were not compared" in line for line in copy.log)
    rows = copy.rows("id", "tenant", "note")
    assert {(2, 2, "seen"), (3, 2, "new"), (4, 1, "new"), (5, 2, "new")} <= set(rows)
    assert len(rows) == 12

    copy.database.run("DELETE FROM t WHERE id = 11")
    clock.advance(minutes=50)
    assert copy.catch_up() == "1 changed, 2 removed, 1 arrived late"
    copy.assert_equal()


@over("postgresql", "mysql", kind="table")
def test_a_masked_key_is_never_hashed_by_the_server(copy):
    copy.fill(1000)
    copy.define(mask={"id": "hash"}).catch_up()
    copy.database.run("UPDATE t SET note = 'edited' WHERE id = 7", "DELETE FROM t WHERE id = 8")

    assert (copy.catch_up(), copy.read) == ("1 changed, 1 removed", 999)
    copy.assert_equal(["tenant", "note"])


@over("mysql", kind="table")
def test_a_nul_that_postgresql_cannot_hold_is_no_difference(copy, clock):
    copy.fill(2)
    copy.database.run("UPDATE t SET note = concat('a', char(0)) WHERE id = 1")
    copy.define().catch_up()
    clock.advance(days=7)
    assert copy.catch_up() == "nothing changed" and not copy.outcome.warnings
