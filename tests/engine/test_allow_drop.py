"""Allowing one table's loss allows no other source's."""

import sqlite3
from contextlib import closing

import pytest

from core.services import runs
from core.store.runs import RunOptions
from tests.support.engine import steps
from tests.support.steps import run_now

SHOP = """
connections.shop.url = "sqlite:///shop.db"
datasets.carts = { connection = "shop", table = "carts", key = ["id"] }
datasets.orders = { connection = "shop", table = "orders", key = ["id"] }
steps.carts = { layer = "ods", extract = "carts" }
steps.open_carts = { layer = "fact", select = "from carts", checks = { max_drop = "50%" } }
steps.orders = { layer = "mart", extract = "orders", needs = ["open_carts"] }
jobs.nightly.targets = ["orders"]
"""


@pytest.fixture
def refused(define, workspace, tmp_path):
    """A run that stopped at `carts`, and so has not seen that `orders` is empty too."""

    def in_both(sql):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
            for table in ("carts", "orders"):
                connection.execute(sql.format(table))

    in_both("CREATE TABLE {} (id INTEGER PRIMARY KEY)")
    in_both("INSERT INTO {} VALUES (1), (2)")
    define(SHOP)
    assert run_now(workspace, "nightly").error is None
    in_both("DELETE FROM {}")
    return run_now(workspace, "nightly")


def test_a_rerun_answers_only_the_steps_that_asked(refused, admin, workspace):
    def rerun(run):
        return runs.finish(admin, runs.rerun(admin, run.id, RunOptions(allow_drop=True)).id)

    second = rerun(refused)
    done = steps(workspace, second)
    assert (done["carts"].status, done["open_carts"].status) == ("succeeded", "succeeded")
    assert "The source has no rows for orders" in done["orders"].error
    assert rerun(second).status == "succeeded"


def test_a_new_run_may_allow_every_drop(refused, workspace):
    assert run_now(workspace, "nightly", options=RunOptions(allow_drop=True)).error is None
