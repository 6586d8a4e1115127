"""Tables that are sliced through their parents, and masked, in series and in the warehouse."""

import random
import sqlite3
from contextlib import closing

import pytest

from core import steps
from core.services import definition_check, extracts
from core.warehouse import opened
from core.warehouse.base import WriterLease
from tests.packages.test_any_series import delivered
from tests.support.packages import manifest_of, replayed
from tests.support.steps import queue, step_context
from tests.support.tenants import extract, wanted

TABLES = {"customers": "tenant", "orders": "customer", "lines": "order_id"}
DEFINITIONS = """
connections.shop.url = "sqlite:///shop.db"
sites.Tokyo.zone = "Asia/Tokyo"
slices = {{ 1 = {{ sites = ["Tokyo"] }}, 2 = {{}} }}
steps.ods_lines = {{ layer = "ods", extract = "lines" }}

[steps.delivery]
layer = "ods"
extract = ["lines", "customers", "orders"]
format = "{format}"
to = "out"

[datasets.customers]
{common}
table = "customers"
slice_column = "tenant"

[datasets.orders]
{common}
table = "orders"
parent = {{ dataset = "customers", on = "customer" }}

[datasets.lines]
{common}
table = "lines"
parent = {{ dataset = "orders", on = "order_id" }}
"""
COMMON = 'connection = "shop"\nkey = "id"\ncursor = "at"\nmay_be_empty = true\n'
OWNED = {
    "customers": "select t.value, t.tenant from customers t",
    "orders": "select t.value, c.tenant from orders t left join customers c on c.id = t.customer",
    "lines": "select t.value, c.tenant from lines t left join orders o on o.id = t.order_id "
    "left join customers c on c.id = o.customer",
}


class Shop:
    """A row may refer to a parent that is gone or yet to come. A move sets no cursor."""

    def __init__(self, path, clock, seed):
        self.database = sqlite3.connect(path, isolation_level=None)
        self.execute, self.clock, self.random = self.database.execute, clock, random.Random(seed)
        self.execute("pragma synchronous = off")
        self.serial = 0
        for table, owner in TABLES.items():
            columns = f"{owner} integer, value integer, email text, at timestamp"
            self.execute(f"create table {table} (id integer primary key, {columns})")
            for id in range(1, 7):
                self.put(table, id)

    def put(self, table, id):
        self.serial += 1
        owner = self.random.choice([1, 1, 2, 2, 3, None] if table == "customers" else range(1, 8))
        at = f"{self.clock():%Y-%m-%d %H:%M:%S}.{self.serial:06}"
        row = [id, owner, self.serial, f"secret{id}@example.com", at]
        self.execute(f"replace into {table} values (?, ?, ?, ?, ?)", row)

    def change(self):
        table, id = self.random.choice(list(TABLES)), self.random.randrange(1, 8)
        kind = self.random.choice(["put", "put", "move", "delete"])
        if kind == "put":
            self.put(table, id)
        elif kind == "move":
            self.execute("update customers set tenant = 3 - tenant where id = ?", [id])
        else:
            self.execute(f"delete from {table} where id = ?", [id])

    def values(self, table, tenant):
        return sorted(value for value, own in self.execute(OWNED[table]) if own == tenant)


@pytest.fixture
def shop(tmp_path, clock, request):
    made = Shop(tmp_path / "shop.db", clock, getattr(request, "param", 0))
    with closing(made.database):
        yield made


@pytest.mark.parametrize(
    "shop, format, keys",
    [(1, "parquet", ""), (2, "csv", 'mask = { id = "hash", email = "hash" }')],
    indirect=["shop"],
)
def test_children_follow_their_parents_whatever_happens(
    workspace, define, clock, tmp_path, monkeypatch, shop, format, keys
):
    defined = define(DEFINITIONS.format(format=format, common=COMMON + keys)).steps
    compared = 0
    for _ in range(6):
        clock.advance(hours=1)
        for _ in range(shop.random.randrange(10)):
            shop.change()
        run_id = queue(workspace, wanted("lines")).id

        def context(run_id=run_id):
            return step_context(workspace, "delivery", run_id=run_id)

        if delivered(workspace, context, defined["delivery"], shop.random, monkeypatch):
            for tenant in (1, 2):
                tables = replayed(tmp_path / f"out/{tenant}", tmp_path / f"{tenant}.sqlite")
                for table, rows in tables.items():
                    assert sorted(row["value"] for row in rows) == shop.values(table, tenant)
                compared += len(tables["lines"])
        steps.run(step_context(workspace, "ods_lines"), defined["ods_lines"])
        with opened(workspace.warehouse_url, WriterLease()) as warehouse:
            loaded = warehouse.rows("SELECT value, _slice FROM ods_lines")
        assert dict(loaded) == dict(shop.execute(OWNED["lines"])) and len(loaded) == len(
            dict(loaded)
        )
    assert compared > 5


def test_a_new_mask_makes_the_next_package_full_and_leaves_no_value_on_disk(
    admin, define, shop, tmp_path, clock
):
    def package(keys):
        clock.advance(days=1)
        define(DEFINITIONS.format(format="csv", common=COMMON + keys))
        return extract(admin, "customers", "lines", kind="catch_up", format="csv")["1"]

    assert b"secret" in (package("") / "customers.csv").read_bytes()
    folder = package('mask = { email = "hash" }')

    assert all(each["full"] for each in manifest_of(folder)["datasets"].values())
    assert not any(b"secret" in each.read_bytes() for each in folder.iterdir() if each.is_file())
    rows = replayed(folder.parent)["customers"]
    assert rows and {len(row["email"]) for row in rows} == {32}
    assert not manifest_of(package('mask = { email = "hash" }'))["datasets"]["lines"]["full"]


def test_a_super_user_may_ask_for_a_child(define, shop, super_user):
    define(DEFINITIONS.format(format="csv", common=COMMON))
    assert "lines" in extracts.choices(super_user("Tokyo")).datasets


def test_check_finds_a_parent_whose_ids_tenants_share(admin, shop, tmp_path):
    path = tmp_path / "new.toml"
    path.write_text(DEFINITIONS.format(format="csv", common=f'{COMMON}mask.email = "hash"'))
    assert definition_check.check(admin, path).faults == []

    shop.execute("alter table customers rename to before")
    shop.execute("create view customers as select * from before union all select * from before")
    faults = definition_check.check(admin, path).faults
    assert [each.partition(":")[0] for each in faults] == ["datasets.orders", "datasets.lines"]
    assert "Several rows of 'customers' have the same key" in faults[0]
