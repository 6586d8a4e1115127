"""Small steps share a copy of their ages to the warehouse, and no reader of the ages sees that."""

import pytest

from core.engine import warehouse_ages
from core.warehouse import opened, ownership
from core.warehouse.base import WriterLease
from tests.support.engine import job, step
from tests.support.steps import run_now


@pytest.mark.parametrize(
    "second", ["select = 'select * from a'", "sql = 'create table other as select * from a'"]
)
def test_a_chain_of_small_steps_copies_ages_only_for_their_reader_and_at_its_end(
    workspace, define, clock, monkeypatch, second
):
    copies, copy = [], ownership.set_data_through
    monkeypatch.setattr(
        ownership,
        "set_data_through",
        lambda w, through: copies.append({*through}) or copy(w, through),
    )
    monkeypatch.setattr(warehouse_ages, "_EVERY_SECONDS", 600)  # a busy machine passes a second
    reading = "select = 'select name, data_through from _bynine_tables'"
    define(
        step("a", "select = 'select 1 as n'")
        + step("b", second, "fact")
        + step("ages", reading, "mart", ["b"])
        + step("c", "select = 'select * from ages'", "cube")
        + job("all", "c")
    )

    assert not run_now(workspace, "all").error

    assert copies == [{"a", "b"}, {"a", "b", "ages", "c"}]
    with opened(workspace.warehouse_url, WriterLease()) as warehouse:
        seen = warehouse.rows("SELECT * FROM c WHERE name IN ('a', 'b') ORDER BY name")
        at_the_end = warehouse.rows("SELECT DISTINCT data_through FROM _bynine_tables")
    assert seen == [("a", clock.now), ("b", clock.now)]
    assert at_the_end == [(clock.now,)]
