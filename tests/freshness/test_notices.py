"""Admins hear of a source's new tables and changed columns, and no site is held back for it."""

import pytest

from core.services import problems, tables
from tests.freshness.test_alerts import channel, told  # noqa: F401
from tests.support.databases import READERS, Database
from tests.support.steps import run_now
from tests.support.timeline import PLAN, site

SHOP = """
[connections.shop]
url = "{url}"
mirror.skip = ["tmp_*"]
[datasets.orders]
connection = "shop"
table = "orders"
key = ["id"]
[steps.orders]
layer = "ods"
extract = "orders"
[jobs.mirror]
targets = ["orders"]
trigger = "plan"
"""


@pytest.fixture
def shop(request, define, workspace, tmp_path):
    reader = getattr(request, "param", "sqlite")
    if reader == "sqlite":
        database = Database(reader, f"sqlite:///{(tmp_path / 'shop.db').as_posix()}")
    else:
        server = "postgres_url" if reader.startswith("postgresql") else "mariadb_url"
        database = Database(reader, request.getfixturevalue(server))
    database.run(
        "CREATE TABLE orders (id integer PRIMARY KEY)",
        "INSERT INTO orders VALUES (1)",
        "CREATE TABLE never_wanted (id integer)",
    )
    define(PLAN + SHOP.format(url=database.url))
    assert run_now(workspace, "mirror").status == "succeeded"
    return database


def notices(admin):
    assert run_now(admin.workspace, "mirror").status == "succeeded"
    return problems.listing(admin)


@pytest.mark.parametrize("shop", READERS, indirect=True)
def test_a_new_table_is_a_notice(admin, shop):
    assert notices(admin) == []
    shop.run(
        "CREATE TABLE refunds (id integer)",
        "CREATE TABLE tmp_import (id integer)",
        "CREATE VIEW big_orders AS SELECT * FROM orders",
    )
    [notice] = notices(admin)
    assert (notice.kind, notice.subject, notice.sites) == ("new_tables", "shop", [])
    assert "1 new table that no dataset reads: refunds." in notice.text
    assert site(admin, "London").status == "ready"


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
def test_a_new_partition_is_no_news(admin, shop):
    shop.run("CREATE TABLE orders_2026 () INHERITS (orders)")
    assert notices(admin) == []


def test_a_notice_is_told_once_and_goes_when_it_is_dismissed_or_dealt_with(
    admin,
    define,
    shop,
    hook,
    told,  # noqa: F811
):
    define(channel(hook))
    told()
    shop.run("CREATE TABLE refunds (id integer)")
    [first] = notices(admin)
    assert (told(), notices(admin), told()) == (["shop has a notice"], [first], [])
    problems.dismiss(admin, first.id)
    assert notices(admin) == []

    shop.run("CREATE TABLE coupons (id integer)")
    assert "reads: coupons." in notices(admin)[0].text
    define('[datasets.coupons]\nconnection = "shop"\ntable = "coupons"')
    assert notices(admin) == []


def test_the_commands(admin, shop, bynine):
    assert bynine("problems", "--json") == []
    [orders] = bynine("tables", "--json")
    assert orders.items() >= {"table": "orders", "status": "ok", "rows": 1, "inputs": []}.items()
    assert (orders["jobs"], orders["sites"]) == (["mirror"], ["London", "Singapore", "Tokyo"])
    assert "equal to the source" in bynine("tables", "ORDERS")
    assert "Did you mean 'orders'" in bynine("tables", "order", status=2)

    shop.run("CREATE TABLE refunds (id integer)")
    [notice] = notices(admin)
    assert f"bynine problems --dismiss {notice.id}" in bynine("problems", status=1)
    bynine("problems", "--dismiss", str(notice.id))
    assert (problems.listing(admin), tables.listing(admin)[0].status) == ([], "ok")


def test_changed_columns_are_a_notice(admin, shop):
    shop.run("ALTER TABLE orders ADD COLUMN note text")
    [notice] = notices(admin)
    assert (notice.kind, notice.subject, notice.tables) == ("columns", "orders", [])
    assert "note" in notice.text and site(admin, "London").status == "ready"
    assert notices(admin) == [notice]
