"""Whatever happens to the source, the destination or a run, one catch-up makes them equal."""

import random
import shutil
from datetime import timedelta

import pytest

from core import steps
from core.model.requests import ExtractRequest
from tests.support.steps import step_context

EVENTS = 40
DATASETS = [
    {"cursor": "at"},
    {},
    {"cursor": "at", "key": ["tenant", "id"], "deletes": "mark"},
    {"cursor": "at", "reconcile": "1h"},
]


class History:
    """A table and a series of one source. Tenants share ids, and some rows are nobody's."""

    def __init__(self, table, series, clock, seed):
        self.table, self.series, self.clock, self.random = table, series, clock, random.Random(seed)
        self.run, self.serial, self.extra = table.database.run, 0, []
        table.fill(300)
        self.back_up()

    def happen(self):
        common = [self.put, self.put, self.edit, self.edit, self.delete, self.move, self.change_key]
        rare = [self.back_up, self.restore, self.change_columns, self.wait, self.lose_rows]
        rare += [self.lose_versions, self.dated_load, self.load_one_slice, self.crash]
        self.random.choice(common * 2 + rare + [self.catch_up] * 5)()

    def catch_up(self):
        self.clock.advance(minutes=self.random.choice([1, 61]))
        for copy in (self.table, self.series):
            if copy.catch_up(allow_drop=True):  # else it went by the cursor, and claims nothing
                copy.assert_equal(["id", "tenant", "note", "amount", *self.extra])

    def put(self):
        id, tenant = self._id(), self._tenant()
        self.run(
            f"DELETE FROM t WHERE id = {id} AND coalesce(tenant, 0) = coalesce({tenant}, 0)",
            "INSERT INTO t (id, tenant, note, amount, at) "
            f"VALUES ({id}, {tenant}, 'put', {self._next()}, {self._stamp()})",
        )

    def edit(self):
        """It may forget the cursor, and may put back an earlier value."""
        stamp = self.random.choice(["at", self._stamp()])
        rows = self.random.choice([f"id = {self._id()}", f"id % 7 = {self._id() % 7}"])
        self.run(f"UPDATE t SET amount = {self.random.randrange(3)}, at = {stamp} WHERE {rows}")

    def delete(self):
        self.run(f"DELETE FROM t WHERE id = {self._id()}")

    def move(self):
        id = self._id()
        if len(self.run(f"SELECT 1 FROM t WHERE id = {id}")) == 1:
            stamp = self.random.choice(["at", self._stamp()])
            self.run(f"UPDATE t SET tenant = {self._tenant()}, at = {stamp} WHERE id = {id}")

    def change_key(self):
        self.run(f"UPDATE t SET id = {1000 + self._next()} WHERE id = {self._id()}")

    def back_up(self):
        self.run("DROP TABLE IF EXISTS saved", "CREATE TABLE saved AS SELECT * FROM t")
        self.saved = list(self.extra)

    def restore(self):
        if self.saved == self.extra:
            self.run("DELETE FROM t", "INSERT INTO t SELECT * FROM saved")

    def change_columns(self):
        """Adds one, renames it, and drops it, in turn."""
        change, self.extra = {
            (): (f"ADD COLUMN mark int DEFAULT {self._next()}", ["mark"]),
            ("mark",): ("RENAME COLUMN mark TO grade", ["grade"]),
            ("grade",): ("DROP COLUMN grade", []),
        }[tuple(self.extra)]
        self.run(f"ALTER TABLE t {change}")

    def wait(self):
        self.clock.advance(days=self.random.choice([1, 8]))

    def lose_rows(self):
        self.table.in_warehouse(f"DELETE FROM {{table}} WHERE id = {self._id()}")

    def lose_versions(self):
        shutil.rmtree(self.table.workspace.package_folder / ".series", ignore_errors=True)

    def dated_load(self):
        day = self.clock.now.date() - timedelta(self.random.randrange(3))
        self._load(kind="dated", first=day, last=day)

    def load_one_slice(self):
        self._load(slices=[self.random.choice("12")])

    def crash(self):
        """Just before the rows are committed, or between that and the store."""
        self.random.choice([self.table, self.series]).crash(self.random.randrange(2))

    def _load(self, **fields):
        request = ExtractRequest(datasets=["t"], load=True, allow_drop=True, **fields)
        steps.run(step_context(self.table.workspace), request)

    def _id(self):
        return self.random.randrange(1, 12)

    def _tenant(self):
        return self.random.choice([1, 1, 2, 2, 3, "NULL"])

    def _next(self):
        self.serial += 1
        return self.serial

    def _stamp(self):
        minutes_late = self.random.choice([0, 0, 10, 3000, -600, None])
        if minutes_late is None:
            return "NULL"
        return f"'{self.clock.now - timedelta(minutes=minutes_late):%Y-%m-%d %H:%M:%S}'"


@pytest.mark.parametrize(
    ("database", "warehouse_section"),
    [("postgresql", "postgresql"), ("mysql", "duckdb"), ("sqlite", "duckdb")],
    indirect=True,
)
@pytest.mark.parametrize("seed", range(8))
def test_after_each_catch_up_both_destinations_equal_the_source(new_copy, database, clock, seed):
    table, series = new_copy("table"), new_copy("series", "sent")
    history = History(table, series, clock, f"{database.kind} {seed}")
    for copy in (table, series):
        copy.define(**DATASETS[seed % len(DATASETS)]).catch_up()
    for _ in range(EVENTS):
        history.happen()
    clock.advance(hours=1)
    history.catch_up()
    assert table.proofs and series.proofs
