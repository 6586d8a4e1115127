"""What 6a647a6 recorded of its tables and troubles is on today's list of problems."""

import sqlite3
from contextlib import closing

import pytest

from core.services import problems, tables


@pytest.fixture
def release():
    return "6a647a6"


def test_tables_and_problems_are_known_before_any_run(released, open_as_admin, tmp_path, clock):
    admin = open_as_admin(tmp_path / "home", clock, released.database_url)
    found = {(each.kind, each.subject): each for each in problems.listing(admin)}
    assert {kind for kind, _ in found} == {"failed", "set_aside", "waiting", "check", "drift"}
    assert found["check", "connection unused"].text.startswith("The environment variable")
    assert "1 row differed" in found["drift", "devices"].text
    assert "ods_ledger" in found["set_aside", "ods_ledger"].tables

    states = {each.table: each for each in tables.listing(admin)}
    assert (states["ods_ledger"].status, states["customers"].status) == ("stale", "ok")
    assert states["customers"].evidence.startswith(f"{states['customers'].rows} rows, equal")


@pytest.mark.parametrize("released", ["sqlite"], indirect=True)
def test_lost_tables_and_stale_sources_stay_so(released, open_as_admin, tmp_path, clock):
    stale = "The source 'shop' has had no new row since Mon 10 Feb 2025 12:00 UTC."
    with closing(sqlite3.connect(released.store)) as store, store:
        store.execute("UPDATE warehouse_table SET is_lost = 1 WHERE name = 'orders'")
        store.execute("UPDATE table_state SET held_back = ? WHERE step = 'notes'", [stale])

    admin = open_as_admin(tmp_path / "home", clock, None)
    states = {each.table: each for each in tables.listing(admin)}
    assert (states["orders"].status, states["notes"].status) == ("lost", "stale")
    assert states["notes"].problems == ["'shop' is stale"]
