from collections import Counter
from datetime import timedelta

import pytest

from core.model.problems import ProblemKind
from core.model.steps import SqlStep
from core.services import warehouse
from core.steps import sql
from core.store import problems
from core.store.sync_state import SyncState
from core.sync.state import is_due_to_verify
from core.warehouse import opened
from core.warehouse.base import WriterLease
from core.warehouse.duckdb import warehouse as duck_warehouse
from core.warehouse.target import Target
from tests.support.helpdesk import on_duckdb
from tests.support.steps import queue, run_now, step_context


def differences(details):
    return [
        tuple(each[k] for k in ("slice", "day", "missing", "changed", "extra"))
        for each in details["differences"]
    ]


def drift(helpdesk):
    for id in range(1, 6):
        helpdesk.put(id, f"2025-03-0{id} 23:30:00", slice=1 + id % 2)
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.run("UPDATE tickets SET subject = 'cursor untouched' WHERE id = 2")
    helpdesk.put(3, "2025-03-08 00:00:00", slice=2)
    helpdesk.put(6, None, slice=None)


def test_differences_are_told_by_slice_and_gmt_day_and_nothing_changes(helpdesk):
    drift(helpdesk)
    assert differences(helpdesk.verify()) == [
        ("", None, 1, 0, 0),
        ("2", "2025-03-08", 0, 1, 0),
        ("1", "2025-03-02", 0, 1, 0),
        ("2", "2025-03-01", 0, 0, 1),
    ]
    assert helpdesk.loaded() == [1, 2, 3, 4, 5]


def test_a_repair_mends_every_kind_of_difference(helpdesk):
    drift(helpdesk)
    helpdesk.verify(repair=True)

    assert helpdesk.verify()["differences"] == []
    assert helpdesk.loaded() == [2, 3, 4, 5, 6]


def test_a_repair_undoes_what_was_done_to_the_table(helpdesk):
    helpdesk.put(1)
    helpdesk.put(2)
    helpdesk.step()
    helpdesk.warehouse("INSERT INTO ods_tickets SELECT * FROM ods_tickets WHERE id = 1")
    helpdesk.warehouse("UPDATE ods_tickets SET id = NULL WHERE id = 2")
    assert differences(helpdesk.verify(repair=True)) == [("1", "2025-03-12", 1, 0, 2)]
    assert helpdesk.loaded() == [1, 2]


def test_rows_with_no_key_are_counted(helpdesk):
    helpdesk.define("")
    helpdesk.put(1)
    helpdesk.put(2)
    helpdesk.step()
    helpdesk.run("INSERT INTO tickets SELECT * FROM tickets WHERE id = 1")
    helpdesk.run("DELETE FROM tickets WHERE id = 2")
    assert differences(helpdesk.verify(repair=True)) == [("all", None, 1, 0, 1)]
    assert helpdesk.loaded() == [1, 1]


def test_a_missing_table_or_column_is_a_difference_and_a_repair_makes_it(helpdesk, clock):
    helpdesk.put(1)
    assert helpdesk.verify()["missing"] == 1
    helpdesk.verify(repair=True)
    assert helpdesk.ledger().complete_through("1") == clock.now
    helpdesk.run("ALTER TABLE tickets ADD COLUMN priority INTEGER DEFAULT 3")
    assert helpdesk.verify()["changed"] == 1
    helpdesk.verify(repair=True)
    assert helpdesk.loaded("priority") == [3]


def test_an_edit_in_the_table_is_undone_by_the_next_catch_up_and_reported(helpdesk, workspace):
    helpdesk.put(1)
    run_now(workspace, "nightly")
    helpdesk.warehouse("UPDATE ods_tickets SET subject = 'by hand'")
    warnings = run_now(workspace, "nightly").warnings
    assert helpdesk.loaded("subject") == ["new"]

    warnings += run_now(workspace, "nightly").warnings
    assert sum("changed by something other than its load" in each for each in warnings) == 1
    with workspace.store.read() as session:
        [notice] = problems.open_problems(session, ProblemKind.DRIFT)
    assert notice.subject == "ods_tickets"


def test_an_edit_made_while_the_source_is_read_is_undone_too(helpdesk):
    helpdesk.put(1)
    helpdesk.step()
    helpdesk.put(2)
    edits = [SqlStep(layer="mart", sql="UPDATE ods_tickets SET subject = 'by hand'")]

    def edit(rows, expected):
        while edits:
            run = queue(helpdesk.workspace, "nightly")
            sql.run(step_context(helpdesk.workspace, "edit", run_id=run.id), edits.pop())

    helpdesk.step(progress=edit)
    assert helpdesk.loaded("subject") == ["by hand", "new"]
    helpdesk.step()
    assert helpdesk.loaded("subject") == ["new", "new"]


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [("DECIMAL(30, 2)", "0", "-0.01"), ("FLOAT8", "0", "-0.0"), ("INT[]", None, "[]")],
)
def test_duckdbs_checksum_tells_apart_values_with_one_hash(workspace, kind, before, after):
    with opened(workspace.warehouse_url, WriterLease()) as duck:
        duck.execute(f"CREATE TABLE t AS SELECT CAST(? AS {kind}) AS value", [before])
        first = duck.checksum(Target.keyed("t"))
        duck.execute(f"CREATE OR REPLACE TABLE t AS SELECT CAST(? AS {kind}) AS value", [after])
        assert duck.checksum(Target.keyed("t")).text != first.text


@on_duckdb
@pytest.mark.parametrize(("days", "subject"), [(3, "new"), (0, "by hand")])
def test_what_the_checksum_misses_is_undone_within_verify_days(
    helpdesk, clock, monkeypatch, days, subject
):
    monkeypatch.setattr(duck_warehouse, "_hashed_parts", lambda column, kind: "1")
    helpdesk.define(step=f"[settings]\nverify_days = {days}")
    helpdesk.put(1)
    helpdesk.step()
    helpdesk.warehouse("UPDATE ods_tickets SET subject = 'by hand'")
    for _ in range(3):
        clock.advance(days=1 if days else 400)
        helpdesk.step()
    assert helpdesk.loaded("subject") == [subject]


def test_tables_that_were_loaded_together_are_verified_on_different_days(clock):
    states = [
        SyncState(dataset=f"d{n}", destination="t", verified_at=clock.now) for n in range(700)
    ]
    days = Counter(
        next(day for day in range(9) if is_due_to_verify(each, clock.now + timedelta(day), 7))
        for each in states
    )
    assert sorted(days) == [1, 2, 3, 4, 5, 6, 7] and max(days.values()) < 150


@on_duckdb
def test_the_command_says_no_until_a_repair(helpdesk, bynine):
    drift(helpdesk)
    assert "1 missing, 2 changed, 1 extra" in bynine("verify", "tickets", status=1)
    repair = bynine("verify", "tickets", "--repair", "--json")
    assert (repair["ok"], repair["differences"], len(repair["repaired"])) == (True, [], 4)
    assert helpdesk.verify()["differences"] == []


@on_duckdb
def test_with_no_dataset_every_table_and_series_is_verified(helpdesk, bynine, admin):
    helpdesk.define(
        step='[steps.sent]\nlayer = "ods"\nextract = "tickets"\nformat = "csv"\n'
        '[jobs.both]\ntargets = ["sent", "ods_tickets"]'
    )
    helpdesk.put(1)
    run_now(helpdesk.workspace, "both")
    assert "Every table and series matches its source" in bynine("verify")
    helpdesk.run("UPDATE tickets SET subject = 'edited'")

    found = bynine("verify", "--repair", "--json", status=1)
    assert [(each["table"], each["changed"]) for each in found["repaired"]] == [("ods_tickets", 1)]
    assert [(each["table"], each["changed"]) for each in found["differences"]] == [
        ("sent: tickets", 1)
    ]
    run_now(helpdesk.workspace, "both")
    assert warehouse.verify(admin).ok


@on_duckdb
def test_an_emptied_source_needs_permission_from_the_command(helpdesk, bynine):
    helpdesk.put(1)
    helpdesk.put(2)
    assert "2 rows, equal to the source at" in bynine("run", "nightly")
    helpdesk.run("DELETE FROM tickets")
    assert "--allow-drop" in bynine("extract", "tickets", "--load", status=1)
    emptied = bynine("extract", "tickets", "--load", "--allow-drop", "--json")
    assert emptied["proofs"]["ods_tickets"].endswith("2 removed")
