"""Whatever the source does, and wherever a run dies, a replayed series is its tenant's rows."""

import random
import shutil
import sqlite3
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest

from core import steps
from core.model.sources import Format
from core.packages import manifest
from core.steps.extract import staging
from core.store import series
from tests.support.packages import replayed
from tests.support.steps import queue, step_context
from tests.support.tenants import wanted

TENANTS = ("1", "2")
DEFINITIONS = """
connections.shop.url = "sqlite:///shop.db"
slices = {{ 1 = {{}}, 2 = {{ zone = "Asia/Tokyo" }} }}
steps.delivery = {{ layer = "ods", extract = ["items", "notes"], format = "{format}", to = "out" }}

[datasets]
notes = {{ connection = "shop", query = "select id, tenant from items", slice_column = "tenant" }}

[datasets.items]
connection = "shop"
table = "items"
key = {key}
cursor = "at"
slice_column = "tenant"
"""


class Killed(BaseException):
    pass


class Shop:
    """Tenant 3 is not declared, and some rows are nobody's."""

    rare = None

    def __init__(self, path, clock, seed):
        self.database = sqlite3.connect(path, isolation_level=None)
        self.execute, self.clock, self.random = self.database.execute, clock, random.Random(seed)
        self.execute("create table items (id integer, tenant integer, value integer, at timestamp)")
        self.serial, self.skew, self.saved = 0, timedelta(), sqlite3.connect(":memory:")
        for _ in range(24):
            self.insert()
        self.back_up()

    def change(self):
        common = [
            self.insert,
            self.update,
            self.delete,
            self.change_key,
            self.move,
            self.commit_late,
        ]
        rare = [
            self.set_clock,
            self.back_up,
            self.restore,
            self.change_columns,
            self.insert_undated,
        ]
        self.rare = self.rare or self.random.sample(rare, len(rare))  # each in its turn
        for change in [self.rare.pop(), *self.random.sample(common * 2, 8)]:
            self.clock.advance(minutes=self.random.choice([0, 1, 30, 200]))
            change()

    def rows(self, tenant):
        found = self.execute("select * from items where tenant = ? order by id", [tenant])
        return [dict(zip([c[0] for c in found.description], row, strict=True)) for row in found]

    def insert(self, ago=timedelta()):
        values = [self._next(), self._tenant(), self._next(), self._stamp(ago)]
        self.execute("insert into items (id, tenant, value, at) values (?, ?, ?, ?)", values)

    def insert_undated(self):
        self.insert()
        self.execute("update items set at = null where rowid = last_insert_rowid()")

    def commit_late(self):
        self.insert(timedelta(days=3))
        self._set("value = ?, at = ?", self._next(), self._stamp(timedelta(hours=4)))

    def update(self):
        self._set("value = ?, at = ?", self._next(), self._stamp())

    def update_silently(self):
        self.execute("update items set value = value + 1000 where rowid % 3 = 0")

    def change_key(self):
        self._set("id = ?", self._next())

    def move(self):
        self._set("tenant = ?", self._tenant())

    def delete(self):
        self.execute("delete from items where id = ?", [self._any()])

    def set_clock(self):
        self.skew = timedelta(minutes=self.random.choice([-600, -20, 0, 45, 600]))

    def back_up(self):
        self.database.backup(self.saved)

    def restore(self):
        self.saved.backup(self.database)

    def change_columns(self):
        last = self.execute("select * from items").description[-1][0]
        name = f"extra{self._next()}"
        change = self.random.choice([f"drop column {last}", f"rename column {last} to {name}"])
        self.execute(
            f"alter table items {f'add {name} integer default 5' if last == 'at' else change}"
        )

    def _set(self, columns, *values):
        self.execute(f"update items set {columns} where id = ?", [*values, self._any()])

    def _any(self):
        return self.random.choice([id for (id,) in self.execute("select id from items")] or [0])

    def _tenant(self):
        return self.random.choice([1, 1, 2, 2, 3, None])

    def _next(self):
        self.serial += 1
        return self.serial

    def _stamp(self, ago=timedelta()):
        return f"{self.clock() + self.skew - ago:%Y-%m-%d %H:%M:%S}.{self._next():06}"


def die(*_, **__):
    raise Killed


def delivered(workspace, context, definition, chance, monkeypatch):
    """Sometimes the first attempt dies, and clears nothing up."""
    moment = chance.choice([(manifest, "seal"), (series, "advance"), (Path, "rename"), *[None] * 5])
    if moment:
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(*moment, die)
            patch.setattr(staging.shutil, "rmtree", lambda *_, **__: None)
            steps.run(context(), definition)
        if chance.random() < 0.5:  # and nobody resumes its run
            return False
    steps.run(context(), definition)
    return True


@pytest.mark.parametrize("seed, format", list(enumerate([*Format, Format.PARQUET])))
def test_each_replayed_series_equals_its_tenant_s_rows(
    workspace, define, clock, tmp_path, monkeypatch, seed, format
):
    shop, chance = Shop(tmp_path / "shop.db", clock, seed), random.Random(seed)
    key = ["id", "tenant"] if seed == 5 else ["id"]
    step = define(DEFINITIONS.format(format=format, key=key)).steps["delivery"]
    request = wanted("items", kind="catch_up", format="csv")
    recipients = [
        ("delivery", step, "out", "step delivery"),
        ("extract", request, "home/packages", "csv catch-ups of test"),
    ]
    compared = 0
    with closing(shop.database), closing(shop.saved):
        for turn in range(10):
            shop.change()
            if turn % 3 == 2:
                shop.update_silently()
            if chance.random() < 0.08:
                shutil.rmtree(workspace.package_folder / ".series", ignore_errors=True)
            name, definition, folder, series_name = chance.choice(recipients[:1] + recipients)
            run_id = queue(workspace, request).id

            def context(name=name, run_id=run_id):
                return step_context(workspace, name, run_id=run_id)

            if not delivered(workspace, context, definition, chance, monkeypatch):
                continue
            for tenant in TENANTS:
                into = tmp_path / f"{name}{tenant}.{'duckdb' if tenant == '1' else 'sqlite'}"
                tables, rows = (
                    replayed(tmp_path / folder / tenant, into, series_name),
                    shop.rows(tenant),
                )
                assert without_times(tables["items"]) == without_times(rows)
                if name == "delivery":
                    assert [row["id"] for row in tables["notes"]] == [row["id"] for row in rows]
                compared += len(rows)
    assert compared > 60


def without_times(rows):
    """Every version of a row has a value of its own."""
    return [{name: v for name, v in row.items() if not name.startswith("at")} for row in rows]
