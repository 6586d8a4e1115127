import os
import shutil
from datetime import date

import psycopg
import pytest

from core.model.requests import ExtractRequest
from core.monitoring import on_time as recorder
from core.services import doctor, freshness, on_time, problems, tables
from core.steps import integrity
from core.warehouse import opened
from core.warehouse.base import WriterLease
from core.warehouse.duckdb.file import shared
from tests.support.helpdesk import DATASET, on_duckdb, on_postgres
from tests.support.inbox import Inbox
from tests.support.processes import wait_for
from tests.support.steps import run_now
from tests.support.timeline import PLAN, site

PIPELINE = """
[steps.total]
layer = "mart"
needs = ["ods_tickets"]
select = "select count(*) as n from ods_tickets"
[steps.wide]
layer = "mart"
select = "select md5(n::text) as text from generate_series(1, 50000) as each(n)"
[jobs.nightly]
targets = ["total", "wide"]
trigger = "plan"
"""


def closed_file(workspace):
    file = shared(workspace.home / "warehouse.duckdb")
    file._close_if_unused()
    return file.path


def failed_checks(admin):
    return {each.check: each.detail for each in doctor.examine(admin) if each.result == "failed"}


@pytest.fixture
def loaded(helpdesk, define, workspace, clock, tmp_path):
    """Two nights' runs, the second at 02:00Z on Thursday 13 March."""
    define(PLAN + PIPELINE)
    for id, night in enumerate(["2025-03-12T02:00Z", "2025-03-13T02:00Z"]):
        clock.set(night)
        helpdesk.put(id)
        if id and (workspace.home / "warehouse.duckdb").exists():
            shutil.copy(closed_file(workspace), tmp_path / "older.duckdb")
        assert run_now(workspace, "nightly").status == "succeeded"
    clock.advance(hours=1)
    return helpdesk


MISHAPS = {
    "deleted": lambda file, older: file.unlink(),
    "emptied": lambda file, older: os.truncate(file, 0),
    "cut short": lambda file, older: os.truncate(file, file.stat().st_size - 1000),
    "older": lambda file, older: shutil.copy(older, file),
}


@on_duckdb
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_lost_file_is_not_ready_until_the_next_run(
    admin, workspace, loaded, clock, tmp_path, mishap
):
    freshness.check_warehouse(admin)
    assert (site(admin, "London").status, failed_checks(admin)) == ("ready", {})
    MISHAPS[mishap](closed_file(workspace), tmp_path / "older.duckdb")

    freshness.check_warehouse(admin)
    london = site(admin, "London")
    assert (london.status, london.freshness.data_through) == ("at_risk", None)
    assert "the warehouse has lost its tables" in london.cause
    assert list(failed_checks(admin)) == ["warehouse"]
    assert "run nightly" in problems.listing(admin)[0].text

    clock.advance(minutes=1)
    assert run_now(workspace, "nightly").status == "succeeded"
    assert (loaded.loaded(), loaded.warehouse("SELECT n FROM total")) == ([0, 1], [(2,)])
    assert (site(admin, "London").status, failed_checks(admin)) == ("ready", {})
    kept = list(workspace.home.glob("warehouse.duckdb.damaged-*"))
    assert len(kept) == (mishap in ("emptied", "cut short")) == len(problems.listing(admin))


@on_duckdb
def test_a_file_deleted_while_it_is_open_is_made_anew(workspace, loaded):
    with opened(workspace.warehouse_url, WriterLease()):
        (workspace.home / "warehouse.duckdb").unlink()
    assert run_now(workspace, "nightly").status == "succeeded"
    assert closed_file(workspace).exists()
    assert loaded.loaded() == [0, 1]


@on_postgres
@pytest.mark.parametrize("mishap", ["dropped", "made anew", "older"])
def test_a_lost_postgresql_database_is_not_ready_until_the_next_run(
    admin, workspace, loaded, define, clock, postgres_url, mishap
):
    server, name = postgres_url.rsplit("/", 1)
    define(f'[warehouse]\nurl = "{postgres_url}"')
    run_now(workspace, "nightly")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as owner:
        older = "template0"
        if mishap == "older":
            owner.execute(f"CREATE DATABASE {(older := f'{name}_copy')} TEMPLATE {name}")
            loaded.put(2)
            run_now(workspace, "nightly")
        assert site(admin, "London").status == "ready"
        owner.execute(f"DROP DATABASE {name} WITH (FORCE)")
        if mishap != "dropped":
            owner.execute(f"CREATE DATABASE {name} TEMPLATE {older}")

        integrity.check_if_changed(workspace)
        assert site(admin, "London").status == "at_risk"
        assert "lost 3 tables: ods_tickets" in failed_checks(admin)["warehouse"]
        if mishap == "dropped":
            owner.execute(f"CREATE DATABASE {name}")
    clock.advance(minutes=1)
    assert run_now(workspace, "nightly").status == "succeeded"
    assert loaded.loaded() == [id for (id,) in loaded.run("SELECT id FROM tickets")]
    assert (site(admin, "London").status, failed_checks(admin)) == ("ready", {})


def test_a_dropped_table_is_lost_unless_a_step_clears_it_away(admin, workspace, loaded, define):
    define('[steps.tidy]\nlayer = "cube"\nsql = "drop table Wide"\n[jobs.tidy]\ntargets = ["tidy"]')
    assert run_now(workspace, "tidy").status == "succeeded"
    assert (failed_checks(admin), site(admin, "London").status) == ({}, "ready")

    loaded.warehouse("DROP TABLE ods_tickets")
    assert "lost 1 table: ods_tickets" in failed_checks(admin)["warehouse"]
    assert site(admin, "London").status == "at_risk"


@on_duckdb
def test_what_was_built_from_a_lost_table_waits_until_it_is_rebuilt(admin, workspace, loaded):
    loaded.warehouse("DROP TABLE ods_tickets")
    doctor.examine(admin)
    found = {each.table: each.status for each in tables.listing(admin)}
    assert found == {"ods_tickets": "lost", "total": "blocked", "wide": "ok"}

    run_now(workspace, ExtractRequest(datasets=("tickets",), load=True))
    assert [(each.kind, each.tables) for each in problems.listing(admin)] == [
        ("not_rebuilt", ["total"])
    ]
    run_now(workspace, "nightly")
    assert problems.listing(admin) == []


@on_duckdb
def test_a_deadline_that_passes_meanwhile_is_late(admin, workspace, loaded, clock):
    recorder.record_deadlines(workspace)
    closed_file(workspace).unlink()
    integrity.check_if_changed(workspace)
    for when in ("09:00:30", "09:02"):
        clock.set(f"2025-03-13T{when}Z")
        recorder.record_deadlines(workspace)
    run_now(workspace, "nightly")
    recorder.record_deadlines(workspace)
    [day] = on_time.days(admin, "London", date(2025, 3, 13), date(2025, 3, 13))
    assert (day.status, day.arrived_at) == ("late", clock())


@on_duckdb
def test_lost_history_and_kept_rows_are_still_told_after_the_run(admin, workspace, helpdesk):
    dimension = 'layer = "dimension"\nselect = "from ods_tickets"\nkey = ["id"]\nhistory = true'
    helpdesk.define(
        DATASET + '\ndeletes = "keep"',
        step=f'[steps.dim]\n{dimension}\n[jobs.build]\ntargets = ["dim"]',
    )
    helpdesk.put(1)
    run_now(workspace, "build")
    closed_file(workspace).unlink()

    assert run_now(workspace, "build").status == "succeeded"
    [item] = problems.listing(admin)
    assert "The warehouse has lost dim and ods_tickets" in item.text and "backup" in item.text


def test_rows_of_files_that_are_gone_are_reported_lost(admin, define, workspace, tmp_path):
    inbox = Inbox(admin, define, tmp_path)
    archived = inbox.drop("monday.csv", "id,name\n1,a\n")
    inbox.drop("tuesday.csv", "id,name\n2,b\n")
    assert inbox.run().warnings == []
    archived.unlink()
    assert inbox.run().warnings == []
    closed_file(workspace).unlink()

    [warning] = inbox.run().warnings
    assert "The rows of 1 file are lost: monday.csv" in warning
    assert inbox.column("id") == [2]
    assert inbox.run().warnings == []
    [item] = problems.listing(admin)
    assert "monday.csv" in item.text


@on_duckdb
def test_the_file_is_opened_for_a_check_only_after_others_changed_it(admin, workspace, loaded):
    file, opener = closed_file(workspace), workspace.home / "warehouse.duckdb.queue" / "opener"
    integrity.check_if_changed(workspace)
    run_now(workspace, "nightly")
    closed_file(workspace)
    opener.unlink()
    integrity.check_if_changed(workspace)
    assert not opener.exists()

    file.unlink()
    loaded.warehouse("SELECT 1")  # which makes an empty one
    closed_file(workspace)
    integrity.check_if_changed(workspace)
    assert site(admin, "London").status == "at_risk"


@on_duckdb
def test_a_run_notices_by_itself_and_loads_whole(workspace, loaded, define, clock, tmp_path):
    define('[steps.ods_tickets]\nlayer = "ods"\nextract = "tickets"\nlast_days = 1')
    for day in (14, 15, 16):
        loaded.put(day)
        clock.set(f"2025-03-{day}T02:00Z")
        run_now(workspace, "nightly")
    shutil.copy(tmp_path / "older.duckdb", closed_file(workspace))
    assert run_now(workspace, "nightly").status == "succeeded"
    assert loaded.loaded() == [0, 1, 14, 15, 16]


def test_a_worker_notices_a_loss_and_the_command_prints_the_warning(
    admin,
    define,
    live,
    start_worker,
    bynine,
    clock,
    tmp_path,
):
    clock.set(live.now())
    file = Inbox(admin, define, tmp_path).drop("monday.csv", "id,name\n1,a\n")
    assert bynine("run", "load", "--json")["warnings"] == []
    start_worker()
    file.unlink()
    (live.home / "warehouse.duckdb").unlink()
    assert wait_for(lambda: problems.listing(admin))[0].title == "Tables are lost"
    assert "Warning: ledger: The rows of 1 file are lost" in bynine("run", "load")
    assert "monday.csv" in bynine("runs", "--json")[0]["warnings"][0]
