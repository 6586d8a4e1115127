"""Cursors that are lists, epoch numbers or counters, from the source to a table and a series."""

from datetime import UTC, date, datetime

import pytest
import tomli_w

from core import warehouse
from core.errors import InputError
from core.model.requests import ExtractRequest
from core.model.sources import Dataset
from core.sources import Selection
from core.sources.survey.outline import outline
from core.warehouse.base import WriterLease
from tests.support.databases import only
from tests.support.helpdesk import on_duckdb
from tests.support.packages import manifest_of, replayed
from tests.support.steps import run_now

NATIVE = ("sqlite", "postgresql", "mysql")
MARCH_1 = {"kind": "dated", "first": date(2025, 3, 1), "last": date(2025, 3, 1)}


class Copies:
    """The table `t`, kept up in the warehouse and in a series of packages."""

    def __init__(self, database, workspace, define, section="", **dataset):
        self.database, self.workspace = database, workspace
        entries = {
            "connections": {"c": {"url": database.url, "zone": "UTC"}},
            "datasets": {"t": {"connection": "c", "table": "t", "key": "id", **dataset}},
            "steps": {
                "ods_t": {"layer": "ods", "extract": "t"},
                "out": {"layer": "ods", "extract": "t", "format": "parquet"},
            },
            "jobs": {"both": {"targets": ["ods_t", "out"]}},
            "settings": {"verify_days": 2},
        }
        define(f"{section}\n{tomli_w.dumps(entries)}")

    def run(self, what):
        run = run_now(self.workspace, what)
        assert run.error is None
        return run

    def catch_up(self):
        """Returns how many rows the series' package has, once both copies equal the source."""
        run = self.run("both")
        expected = self.database.run("SELECT id, note FROM t ORDER BY id")
        assert self.loaded() == expected
        folder = self.workspace.package_folder / "all"
        assert [(row["id"], row["note"]) for row in replayed(folder)["t"]] == expected
        return manifest_of(next(folder.glob(f"*run{run.id}-out")))["datasets"]["t"]["rows"]

    def loaded(self):
        with warehouse.opened(self.workspace.warehouse_url, WriterLease()) as opened:
            return opened.rows("SELECT id, note FROM ods_t ORDER BY id")


def with_two_times(database):
    kind = database.naive_type
    never = "NULL" if database.kind == "postgresql" else "'0000-00-00 00:00:00'"
    database.run(
        f"CREATE TABLE t (id int PRIMARY KEY, note text, modified {kind}, created {kind})",
        f"INSERT INTO t VALUES (1, 'a', {never}, '2025-03-01 10:00:00')",
        "INSERT INTO t VALUES (2, 'a', '2025-03-01 11:00:00', '2025-01-01 00:00:00')",
        "INSERT INTO t VALUES (3, 'a', '2025-03-05 00:00:00', '2025-03-01 12:00:00')",
        "INSERT INTO t VALUES (4, 'a', NULL, NULL), (5, 'a', NULL, '2025-02-01 00:00:00')",
    )


def test_a_list_means_the_first_that_is_not_empty(database):
    with_two_times(database)
    day = datetime(2025, 3, 1, tzinfo=UTC), datetime(2025, 3, 2, tzinfo=UTC)
    cursor = ["modified", "created"]
    assert database.ids(Selection(None, *day), cursor=cursor) == [1, 2]
    assert database.ids(Selection(None, day[0], undated=True), cursor=cursor) == [1, 2, 3, 4]
    assert database.ids(Selection(None, day[1], undated=True), cursor="modified") == [1, 3, 4, 5]


@only("postgresql")
def test_a_list_keeps_copies_equal(database, workspace, define, warehouse_section):
    with_two_times(database)
    copies = Copies(database, workspace, define, warehouse_section, cursor=["modified", "created"])
    assert copies.catch_up() == 5
    database.run(
        "INSERT INTO t VALUES (6, 'new', NULL, '2025-03-12'), (7, 'late', NULL, '2024-01-01')",
        "UPDATE t SET note = 'b', modified = '2025-03-11' WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
    )
    assert copies.catch_up() == 3


@only("sqlite")
@pytest.mark.parametrize("load", [False, True])
def test_a_dated_delta_warns_of_rows_that_have_no_cursor(database, workspace, define, load):
    with_two_times(database)
    request = ExtractRequest(datasets="t", load=load, **MARCH_1)
    (warning,) = Copies(database, workspace, define, cursor="modified").run(request).warnings
    assert "t has 3 rows with an empty cursor" in warning and 'cursor = ["modified", ' in warning
    database.run("DELETE FROM t WHERE id = 4")
    copies = Copies(database, workspace, define, cursor=["modified", "created"])
    assert not copies.run(request).warnings


@only(*NATIVE)
def test_epoch_milliseconds_are_times(database, workspace, define):
    database.run(
        "CREATE TABLE t (id int, note text, changed bigint)",
        "INSERT INTO t VALUES (1, 'a', 1740700000000), (2, 'a', 1740830400000)",
    )
    copies = Copies(database, workspace, define, cursor="changed", types={"changed": "epoch"})
    assert copies.catch_up() == 2
    database.run("INSERT INTO t VALUES (3, 'a', 1741000000000)")
    assert copies.catch_up() == 1
    assert copies.run(ExtractRequest(datasets="t", **MARCH_1)).rows == 1


@pytest.mark.parametrize(
    ("database", "warehouse_section", "kind", "spelt"),
    [
        ("sqlite", "duckdb", "integer", "{}"),
        ("postgresql", "postgresql", "numeric", "{}"),
        ("mysql", "postgresql", "binary(8)", "x'{:016x}'"),
    ],
    indirect=["database", "warehouse_section"],
)
def test_a_counter_brings_only_what_changed(
    database, workspace, define, warehouse_section, kind, spelt
):
    database.run(
        f"CREATE TABLE t (id int, note text, version {kind})",
        *(f"INSERT INTO t VALUES ({n}, 'a', {spelt.format(n * 10)})" for n in range(1, 30)),
    )
    copies = Copies(
        database, workspace, define, warehouse_section, cursor="version", reconcile="1h"
    )
    assert copies.catch_up() == 29
    assert copies.catch_up() == 0
    database.run(
        f"UPDATE t SET note = 'b', version = {spelt.format(300)} WHERE id = 1",
        f"INSERT INTO t VALUES (30, 'committed late', {spelt.format(285)}), (31, 'none', NULL)",
        "DELETE FROM t WHERE id = 2",
    )
    assert copies.catch_up() == 3


@on_duckdb
@only("sqlite")
def test_an_id_refuses_dates(database, workspace, define, warehouse_section):
    database.run("CREATE TABLE t (id integer, note text)", "INSERT INTO t VALUES (1, 'a')")
    copies = Copies(database, workspace, define, cursor="id")
    copies.catch_up()
    database.run("INSERT INTO t VALUES (2, 'a')")
    assert copies.catch_up() == 1
    for load in (False, True):
        error = run_now(workspace, ExtractRequest(datasets="t", load=load, **MARCH_1)).error
        assert "'id' is a counter" in error and 'types = { id = "epoch" }' in error


@only("postgresql")
def test_other_cursors_are_refused(database):
    database.run("CREATE TABLE t (id int, note text, at date)")
    with pytest.raises(InputError, match="The cursor 'note' is text, not a time or a whole"):
        database.read(cursor="note")
    with pytest.raises(InputError, match="id and at, must all be times or all be counters"):
        database.read(cursor=["id", "at"])


def test_one_column_is_written_as_before():
    dataset = Dataset(connection="c", table="t", cursor=["a", "a"])
    assert dataset.written()["cursor"] == "a"


@only("postgresql")
def test_a_catch_up_on_a_date_starts_a_day_early(database):
    database.run(
        "CREATE TABLE t AS SELECT n AS id, date '2025-03-01' + n AS day "
        "FROM generate_series(0, 3) n"
    )
    assert database.ids(Selection(start=datetime(2025, 3, 3, tzinfo=UTC)), cursor="day") == [
        1,
        2,
        3,
    ]


@only(*NATIVE)
def test_lists_epochs_and_dates_are_suggested(database):
    with_two_times(database)
    database.run(
        f"ALTER TABLE t ADD born {database.naive_type}",
        "UPDATE t SET born = '1990-05-17 00:00:00' WHERE id < 3",
        "CREATE TABLE u (id int, updated_at bigint, updates int)",
        "INSERT INTO u VALUES (1, 1740830400000, 3)",
    )
    found = outline(database.source(zone=None))
    assert (found.cursor, found.types) == (("modified", "created"), {"born": "date"})
    found = outline(database.source(table="u"))
    assert found.cursor == "updated_at"
    assert found.types == ({} if database.kind == "sqlite" else {"updated_at": "epoch"})
