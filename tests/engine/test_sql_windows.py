"""The manual's incremental fact table stays equal to a full rebuild."""

# ruff: noqa: F811

import random
from datetime import timedelta

from core.timing.windows import BEGINNING
from tests.support.docs import examples
from tests.support.engine import job, step, steps
from tests.support.helpdesk import helpdesk, on_duckdb, warehouse_section  # noqa: F401
from tests.support.steps import run_now

[RECIPE] = examples("docs/backfills.md", "toml")
ORDERS = 'select = "select id, modified_at, length(subject) as amount from ods_tickets"'
PIPELINE = RECIPE + step("orders", ORDERS) + job("j", "load_facts")


def build(helpdesk):
    """Runs the job, compares the facts with a full rebuild, and returns the window's start."""
    run = run_now(helpdesk.workspace, "j")
    assert run.error is None
    done = steps(helpdesk.workspace, run)["load_facts"]
    end = done.window_end.isoformat()
    rebuilt = f"SELECT id, modified_at, amount * 100 FROM orders WHERE modified_at < '{end}'"
    facts = helpdesk.warehouse("SELECT * FROM fact_orders")
    assert sorted(facts) == sorted(helpdesk.warehouse(rebuilt))
    return done.window_start


def test_it_stays_exact_through_late_rows_edits_and_deletes(helpdesk, define, clock):
    define(PIPELINE)
    chance, starts = random.Random(1), []
    for id in range(12):
        helpdesk.put(id, clock() - timedelta(days=id + 1))
    assert build(helpdesk) is None
    changes = [
        lambda id: helpdesk.put(id + 100, clock() - timedelta(minutes=1)),
        lambda id: helpdesk.put(id + 200, clock() - timedelta(days=5)),  # late
        lambda id: helpdesk.put(id, clock() - timedelta(minutes=1), subject="edited"),
        lambda id: helpdesk.put(id, clock() + timedelta(minutes=90), subject="a fast clock"),
        lambda id: helpdesk.run("UPDATE tickets SET subject = 'no cursor' WHERE id = ?", id),
        lambda id: helpdesk.run("DELETE FROM tickets WHERE id = ?", id),
    ]
    for change in [*changes, *chance.sample(changes, 3)]:
        clock.advance(hours=1)
        change(chance.randrange(12))
        starts.append(build(helpdesk))
    assert all(start and start > BEGINNING for start in starts)  # none was a full rebuild


@on_duckdb
def test_a_lost_warehouse_makes_the_window_everything(helpdesk, define, clock):
    define(PIPELINE)
    helpdesk.put(1, clock() - timedelta(days=3))
    build(helpdesk)
    (helpdesk.workspace.home / "warehouse.duckdb").unlink()
    clock.advance(hours=1)
    assert build(helpdesk) is None
