"""A series is numbered, belongs to one recipient, and replays to exactly the tenant's rows."""

import shutil
import sqlite3
from contextlib import chdir, closing

import duckdb
import psycopg
import pytest

from core import steps
from core.errors import BynineError, InputError
from core.model.sources import Format
from core.packages.replay import Replayed, replay
from core.services import maintenance, packages, requests
from core.steps.context import RescheduleError
from core.store.runs import RunOptions, Status
from core.store.workspace import Workspace
from tests.support.packages import manifest_of, read_back, replayed
from tests.support.processes import ROOT
from tests.support.steps import queue, run_now, step_context
from tests.support.tenants import extract, finish, wanted

pytestmark = pytest.mark.usefixtures("helpdesk")

TICKETS = """
[datasets.tickets]
connection = "helpdesk"
table = "tickets"
key = ["id"]
cursor = "modified_at"
slice_column = "tenant"
"""


@pytest.fixture
def step(workspace, admin, define):
    """Defines a package step. Returns what runs it, and gives slice 7's package."""

    def set_up(keys='format = "parquet"', dataset=""):
        step = f'steps.delivery = {{ layer = "ods", extract = "tickets", {keys} }}'
        define(f'{step}\njobs.deliver.targets = ["delivery"]\n{TICKETS}{dataset}')
        return run

    def run(**options):
        done = run_now(workspace, "deliver", **options)
        assert done.status is Status.SUCCEEDED, done.error
        return packages.folders(admin, done.id)[0][1]

    return set_up


@pytest.fixture
def ids(workspace):
    """A slice's ids, as a recipient who starts from nothing has them."""
    return lambda id="7": [r["id"] for r in replayed(workspace.package_folder / id)["tickets"]]


def tickets_of(folder):
    return manifest_of(folder)["datasets"]["tickets"]


def add(helpdesk, *ids, at, tenant=7):
    rows = ", ".join(f"({id}, {tenant}, 'New', '{at}')" for id in ids)
    helpdesk(f"insert into tickets values {rows}")


@pytest.mark.parametrize("format", Format)
def test_keys_that_were_deleted_changed_or_moved_out_are_named(step, helpdesk, ids, format):
    run = step(f'format = "{format}"')
    first = run()
    helpdesk("delete from tickets where id = 1; update tickets set tenant = 8 where id = 2")
    helpdesk("update tickets set id = 30 where id = 3")
    second = run()

    assert [manifest_of(each)["sequence"] for each in (first, second)] == [1, 2]
    assert [(t["full"], t["deleted"]) for t in map(tickets_of, (first, second))] == [
        (True, 0),
        (False, 3),
    ]
    name = "deleted/tickets" if format in ("parquet", "csv") else "tickets_deleted"
    assert sorted(int(row["id"]) for row in read_back(second, name)) == [1, 2, 3]
    assert (ids("7"), ids("8")) == ([30], [2, 4])


def test_a_dataset_with_the_name_of_anothers_deleted_keys_is_refused(workspace, define, helpdesk):
    define(
        'steps.s = { layer = "ods", extract = ["tickets", "tickets_deleted"], format = "sqlite" }\n'
        f'jobs.j.targets = ["s"]\n{TICKETS}{TICKETS.replace(".tickets", ".tickets_deleted")}'
    )
    assert "is for the deleted keys of 'tickets'. Choose" in run_now(workspace, "j").error


@pytest.mark.parametrize(
    "at", ["2025-03-12 08:00:00", "2025-03-12 11:40:00", "2020-01-01 00:00:00"]
)
def test_a_late_commit_or_a_slow_clock_loses_nothing(step, helpdesk, clock, ids, at):
    run = step()
    add(helpdesk, 10, at="2025-03-12 11:59:00")
    run()
    add(helpdesk, 11, at=at)
    clock.advance(minutes=5)
    assert sorted(row["id"] for row in read_back(run(), "tickets")) == [11]
    assert ids() == [1, 2, 3, 10, 11]


def test_with_a_date_for_a_cursor_the_rest_of_the_day_arrives(step, helpdesk, workspace, clock):
    helpdesk(
        "drop table tickets; create table tickets (id int, tenant int, s text, modified_at date)"
    )
    run = step()
    add(helpdesk, 1, 2, at="2025-03-12")
    run()
    add(helpdesk, 3, at="2025-03-12")
    helpdesk("update tickets set s = 'Edited' where id = 1")
    clock.advance(hours=5)
    run()
    rows = replayed(workspace.package_folder / "7")["tickets"]
    assert [row["s"] for row in rows] == ["Edited", "New", "New"]


def test_nobody_else_s_extract_moves_a_series_on(admin, super_user, helpdesk):
    def catch_up(**fields):
        folder = extract(admin, kind="catch_up", **fields)["7"]
        return manifest_of(folder)["sequence"], {int(r["id"]) for r in read_back(folder, "tickets")}

    assert "sequence" not in manifest_of(extract(admin, format="csv")["7"])
    assert catch_up(format="csv") == (1, {1, 2, 3})
    add(helpdesk, 10, at="2025-03-11 00:00:00")
    add(helpdesk, 11, at="2025-03-12 00:00:00")
    assert catch_up(format="xlsx") == (1, {1, 2, 3, 10, 11})

    asked = requests.submit(
        super_user("Singapore"), wanted(kind="catch_up", format="csv"), reason="Ours"
    )
    assert finish(admin, requests.approve(admin, asked.id)).rows == 5
    assert catch_up(format="csv") == (2, {10, 11})


def test_a_catch_up_of_one_slice_leaves_the_others_where_they_were(admin, helpdesk, ids):
    extract(admin, kind="catch_up")
    helpdesk("update tickets set tenant = 7 where id = 4")
    extract(admin, kind="catch_up", slices=["7"])
    last = extract(admin, kind="catch_up", allow_drop=True)  # slice 8 loses its only row

    assert (ids("7"), ids("8")) == ([1, 2, 3, 4], [])
    assert [manifest_of(last[id])["sequence"] for id in "78"] == [3, 2]
    assert not any(tickets_of(each)["full"] for each in last.values())


def test_last_days_reconcile_up_to_the_window_s_end(step, helpdesk, clock, ids):
    run = step('format = "csv", last_days = 1')
    add(helpdesk, 10, at="2025-03-12 09:00:00")
    run()
    assert ids() == [1, 2, 3]

    add(helpdesk, 11, at="2024-01-01 00:00:00")
    add(helpdesk, 12, at="2025-03-13 01:00:00")
    helpdesk("delete from tickets where id = 1")
    helpdesk("update tickets set modified_at = '2025-03-13 02:00:00' where id = 2")
    clock.advance(days=1)
    assert sorted(row["id"] for row in read_back(run(), "tickets")) == ["10", "11"]
    assert ids() == [2, 3, 10, 11]

    helpdesk("delete from tickets where id = 2")
    clock.advance(days=1)
    run()
    assert ids() == [3, 10, 11, 12]


def test_a_change_of_columns_makes_the_next_package_full(step, helpdesk, workspace):
    run = step()
    run()
    helpdesk("alter table tickets add active integer default 1")
    assert [tickets_of(run())["full"] for _ in range(2)] == [True, False]
    assert [r["active"] for r in replayed(workspace.package_folder / "7")["tickets"]] == [1, 1, 1]


@pytest.mark.parametrize("into", ["copy.sqlite", "copy.duckdb"])
@pytest.mark.parametrize("deletes, marked", [("keep", []), ("mark", [1])])
def test_deleted_rows_may_be_kept_or_marked_but_not_those_that_moved(
    step, helpdesk, workspace, tmp_path, deletes, marked, into
):
    run = step(dataset=f'deletes = "{deletes}"')
    run()
    helpdesk("delete from tickets where id = 1; update tickets set tenant = 8 where id = 2")
    run()
    rows = replayed(workspace.package_folder / "7", tmp_path / into)["tickets"]
    assert [row["id"] for row in rows] == [1, 3]
    assert [row["id"] for row in rows if row.get("_deleted_at")] == marked


@pytest.mark.parametrize("into", ["copy.sqlite", "copy.duckdb"])
@pytest.mark.parametrize("deletes", ["keep", "mark", "remove"])
def test_a_full_package_loses_no_row_that_the_recipient_keeps(
    step, helpdesk, workspace, tmp_path, deletes, into
):
    run, file = step(dataset=f'deletes = "{deletes}"'), tmp_path / into
    run()
    helpdesk("delete from tickets where id = 1")
    run()
    for column in ("priority", "channel"):  # each makes a package full
        helpdesk(f"alter table tickets add column {column} text")
        run()

    folder = workspace.package_folder / "7"
    tables = replay(folder, file).removed_tables
    assert [row["id"] for row in replayed(folder, file)["tickets"]] == [2, 3]
    with closing((sqlite3 if file.suffix == ".sqlite" else duckdb).connect(file)) as database:
        kept = [database.execute(f"select id from {name}").fetchall() for name in tables]
    assert kept == ([] if deletes == "remove" else [[(1,)]])


def test_between_reconciles_rows_are_still_remembered(step, helpdesk, clock, ids):
    run = step(dataset='reconcile = "1h"')
    run()
    add(helpdesk, 10, at="2025-03-12 12:00:00")
    helpdesk("delete from tickets where id = 1")
    clock.advance(minutes=10)
    run()
    assert ids() == [1, 2, 3, 10]

    helpdesk("delete from tickets where id = 10")
    clock.advance(hours=1)
    run()
    assert ids() == [2, 3]


def test_a_package_that_would_delete_most_rows_stops_and_asks(step, helpdesk, workspace, ids):
    add(helpdesk, *range(100, 1200), at="2025-01-01 00:00:00")
    run = step()
    run()
    helpdesk("delete from tickets where id >= 100")
    assert "--allow-drop" in run_now(workspace, "deliver").error and len(ids()) == 1103
    run(options=RunOptions(allow_drop=True))
    assert ids() == [1, 2, 3]


@pytest.mark.parametrize(
    "harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"PAR1")]
)
def test_a_lost_file_of_keys_costs_one_full_package(step, helpdesk, workspace, ids, harm):
    run = step()
    run(), run()
    [keys] = (workspace.package_folder / ".series").rglob("*.parquet")
    harm(keys)
    helpdesk("delete from tickets where id = 1")
    assert [tickets_of(run())["full"] for _ in range(2)] == [True, False]
    assert ids() == [2, 3]


def test_a_recipient_carries_on_after_the_sender_restores_a_backup(
    step, helpdesk, admin, clock, tmp_path, monkeypatch
):
    run, copy = step('format = "csv", to = "out"'), tmp_path / "copy.sqlite"
    run()
    maintenance.backup(admin, tmp_path / "backup.zip", with_packages=True)
    add(helpdesk, 10, at="2025-03-12 00:00:00")
    run(), run()
    assert replay(tmp_path / "out/7", copy) == Replayed(3, 3)

    helpdesk("delete from tickets where id = 10")
    monkeypatch.setenv("BYNINE_HOME", str(tmp_path / "restored"))
    clock.advance(hours=1)
    home, _ = maintenance.restore(tmp_path / "backup.zip", by="me", purpose="take_over")
    with closing(Workspace(home, clock)) as new:
        run_now(new, "deliver")
    assert [row["id"] for row in replayed(tmp_path / "out/7", copy)["tickets"]] == [1, 2, 3]


def test_two_catch_ups_at_once_never_take_one_number(workspace, admin):
    def overtake(rows, expected):
        if not packages.newest(admin):
            steps.run(step_context(workspace, "extract", run_id=second), request)

    request = wanted(kind="catch_up")
    first, second = (queue(workspace, request).id for _ in range(2))
    with pytest.raises(RescheduleError):
        steps.run(step_context(workspace, "extract", run_id=first, progress=overtake), request)
    steps.run(step_context(workspace, "extract", run_id=first), request)
    assert [each.sequence for each in packages.newest(admin, slice_id="7")] == [2, 1]


def test_the_datasets_of_a_package_come_from_one_snapshot(workspace, admin, define, postgres_url):
    def write(rows=0, expected=0):
        with psycopg.connect(postgres_url) as source:
            for table in ("tickets", "replies"):
                source.execute(f"create table if not exists {table} (tenant integer)")
                source.execute(f"insert into {table} values (7)")

    write()
    define(
        f"""
        connections.helpdesk.url = "{postgres_url}"
        connections.helpdesk.zone = "UTC"
        datasets.tickets = {{ connection = "helpdesk", table = "tickets", slice_column = "tenant" }}
        datasets.replies = {{ connection = "helpdesk", table = "replies", slice_column = "tenant" }}
        """
    )
    request = wanted("tickets", "replies")
    run_id = queue(workspace, request).id
    steps.run(step_context(workspace, "extract", run_id=run_id, progress=write), request)
    assert packages.folders(admin, run_id)[0][0].rows == {"tickets": 1, "replies": 1}


def test_replay_is_safe_to_repeat_and_needs_no_workspace(step, bynine, workspace, tmp_path):
    def applied():
        arguments = [workspace.package_folder / "7", "--into", tmp_path / "copy.duckdb", "--json"]
        return bynine("--home", tmp_path / "none", "replay", *arguments)

    run = step()
    done = [run(), run()]
    assert applied() == {"applied": 2, "sequence": 2}
    assert applied() == {"applied": 0, "sequence": 2}
    for folder in done:
        shutil.rmtree(folder)
    run()
    assert applied() == {"applied": 1, "sequence": 3}
    assert not (tmp_path / "none").exists()


def test_replay_names_what_is_missing_or_damaged(step, helpdesk, workspace, tmp_path):
    run, folder, copy = step(), workspace.package_folder / "7", tmp_path / "copy.sqlite"
    _, second, third = run(), run(), run()
    second.rename(tmp_path / "away")
    with pytest.raises(BynineError, match="Package 2 is missing"):
        replay(folder, copy)

    (tmp_path / "away").rename(second)
    (third / "tickets/part-00001.parquet").write_bytes(b"damaged")
    with pytest.raises(BynineError, match=r"Package 3 is damaged: .*part-00001.parquet"):
        replay(folder, copy)
    with closing(sqlite3.connect(copy)) as database:
        assert database.execute("select sequence from _bynine_replay").fetchall() == [(2,)]


@pytest.mark.parametrize(("suffix", "library"), [("sqlite", sqlite3), ("duckdb", duckdb)])
def test_replay_spares_a_table_that_it_did_not_make(step, workspace, tmp_path, suffix, library):
    step()()
    own = tmp_path / f"own.{suffix}"
    with closing(library.connect(own)) as database:
        database.execute("CREATE TABLE Tickets AS SELECT 'mine' AS whose")
    with pytest.raises(InputError, match="tickets, which replay did not make"):
        replay(workspace.package_folder / "7", own)
    with closing(library.connect(own)) as database:
        assert database.execute("SELECT * FROM Tickets").fetchall() == [("mine",)]


def test_replay_never_mixes_slices_or_series(step, admin, workspace, tmp_path):
    root, copy = workspace.package_folder, tmp_path / "copy.sqlite"
    step()()
    with pytest.raises(InputError, match="slices 7 and 8"):
        replay(root, copy)
    replay(root / "7", copy)
    with pytest.raises(InputError, match="holds 'step delivery' for slice 7"):
        replay(root / "8", copy)
    extract(admin, kind="catch_up")
    with pytest.raises(InputError, match="--series"):
        replay(root / "7", copy)


def test_the_manual_s_plain_sql_does_what_replay_does(step, helpdesk, ids):
    run = step()
    first = run()
    helpdesk("update tickets set id = 10 where id = 1")
    blocks = (ROOT / "docs/recipients.md").read_text("utf-8").split("```sql")[1:]
    with duckdb.connect() as database:
        for folder, block in zip((first, run()), blocks, strict=True):
            with chdir(folder):
                database.execute(block.split("```")[0])
        assert [
            id for (id,) in database.sql("select id from tickets order by 1").fetchall()
        ] == ids()
    assert ids() == [2, 3, 10]
