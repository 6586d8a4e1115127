"""Tables and series stop for the same reasons, and then nothing has changed."""

import pytest

from core.errors import BynineError
from tests.sync.conftest import OLD
from tests.sync.pairs import over


def refused(copy, message):
    before = copy.rows("id", "tenant")
    with pytest.raises(BynineError, match=message):
        copy.catch_up()
    assert copy.rows("id", "tenant") == before


@over("sqlite", "postgresql")
@pytest.mark.parametrize("key", [["id"], None])
def test_an_emptied_source_stops_and_asks(copy, key):
    copy.fill(900)
    copy.define(key=key).catch_up()
    copy.database.run("DELETE FROM t")

    refused(copy, r"The source has no rows for \w+, which holds 900.*--allow-drop")
    copy.catch_up(allow_drop=True)
    assert copy.rows("id") == []


@over("sqlite", "postgresql")
def test_losing_over_half_stops_and_asks_each_time(copy):
    copy.fill(3000)
    copy.define().catch_up()
    copy.database.run("DELETE FROM t WHERE id > 1400")
    refused(copy, "would remove 1,600 of the 3,000 rows")
    copy.catch_up(allow_drop=True)
    copy.database.run("DELETE FROM t WHERE id > 10")
    refused(copy, "would remove 1,390 of the 1,400 rows")


@over("sqlite", "postgresql", kind="series")
def test_rows_of_undeclared_slices_hide_no_loss(copy):
    copy.fill(11_000, tenant="CASE WHEN n <= 5000 THEN n % 2 + 1 ELSE 3 END")
    copy.define().catch_up()
    copy.database.run("DELETE FROM t WHERE tenant < 3")
    refused(copy, "no rows for t, which holds 5,000")


@over("sqlite", kind="series")
@pytest.mark.parametrize(
    ("own", "change", "stops"),
    [
        (1000, "DELETE FROM t WHERE id <= 501", "501 of the 1,000 rows of t that slice 1 holds"),
        (
            1000,
            "UPDATE t SET tenant = 2 WHERE id <= 501",
            "501 of the 1,000 rows of t that slice 1",
        ),
        (1000, "DELETE FROM t WHERE id <= 500", None),
        (100, "DELETE FROM t WHERE tenant = 1", "100 of the 100 rows of t that slice 1 holds"),
    ],
)
def test_what_each_recipient_holds_is_guarded(copy, own, change, stops):
    copy.fill(4000, tenant=f"CASE WHEN n <= {own} THEN 1 ELSE 2 END")
    copy.define().catch_up()
    copy.database.run(change)
    if stops:
        refused(copy, stops)
    else:
        copy.catch_up()
        copy.assert_equal()


@over("sqlite", "postgresql", kind="series")
def test_children_whose_parents_have_gone_are_a_loss(copy):
    copy.fill(5000)
    copy.database.run(
        "CREATE TABLE owners AS SELECT id, tenant FROM t WHERE id <= 9",
        "UPDATE t SET amount = id % 9 + 1",
    )
    copy.define_child_of_owners(on="amount").catch_up()
    copy.database.run("DELETE FROM owners")
    refused(copy, "no rows for t, which holds 5,000")


@over("sqlite")
@pytest.mark.parametrize("deletes", ["keep", "mark"])
def test_a_kept_row_is_not_lost_to_another_tenant_that_uses_its_id(copy, deletes):
    copy.fill(5, tenant=1)
    copy.database.run("INSERT INTO t (id, tenant) VALUES (1, 2), (2, 2)")
    copy.define(deletes=deletes).catch_up()
    copy.database.run("DELETE FROM t WHERE id = 3")
    if deletes == "keep":
        copy.catch_up()
    copy.database.run("INSERT INTO t (id, tenant) VALUES (3, 2)")
    refused(copy, r"remove 1 row of \w+ as moved.*add tenant to the dataset's key")

    if copy.kind == "table":
        copy.define(deletes=deletes, key=["tenant", "id"]).catch_up()
        assert sorted(copy.in_warehouse("SELECT tenant FROM {table} WHERE id = 3")) == [(1,), (2,)]
    else:
        assert "1 moved" in copy.catch_up(allow_drop=True)


@over("sqlite", "postgresql", "mysql")
@pytest.mark.parametrize(
    ("row", "message"),
    [("7, 2, 'again'", r"not unique.*id = 7, tenant = 2"), ("NULL, 1, ''", "id is empty in 1 of")],
)
def test_a_key_that_stops_telling_rows_apart_is_refused(copy, row, message):
    copy.fill(3000)
    copy.define().catch_up()
    copy.database.run(f"INSERT INTO t VALUES ({row}, 0, '{OLD}')")
    refused(copy, message)


@over("sqlite")
def test_a_repeated_key_is_refused_from_the_start(copy):
    copy.fill(3)
    copy.database.run("INSERT INTO t SELECT * FROM t WHERE id = 1")
    with pytest.raises(BynineError, match=r"not unique.*id = 1, tenant = 2"):
        copy.define().catch_up()
