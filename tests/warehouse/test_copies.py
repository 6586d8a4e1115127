"""A moved or restored workspace keeps its tables and destinations. A copy does not get them."""

import os
import shutil
import socket
import sqlite3
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url

from core.maintenance import package_retention
from core.services import definitions, maintenance
from core.steps.extract import delivery
from core.store import warehouse_tables
from core.warehouse.ownership import NotOwnedError
from tests.support.helpdesk import on_postgres
from tests.warehouse.teams import REPORT, TAKE_OVER, Team, figure

COPY = "belongs to another copy of this workspace"


@pytest.fixture
def start(tmp_path, clock, postgres_url):
    """Opens the workspace in a folder, as a new process would. They share one warehouse."""
    teams = []

    def start(folder, store=None, warehouse=f'warehouse.url = "{postgres_url}"'):
        teams.append(Team(tmp_path / folder, clock, warehouse, store))
        return teams[-1]

    yield start
    for team in teams:
        team.workspace.close()


@pytest.fixture
def home(start, tmp_path):
    """The folder of a workspace that has made its table, and is closed."""
    team = start("home")
    assert not team.run(figure(1))
    team.workspace.close()
    return tmp_path / "home"


def test_a_copied_folder_is_refused_until_it_takes_over(start, home):
    shutil.copytree(home, home.with_name("copy"))
    copy, original = start("copy"), start("home")
    for said in (copy.faults(figure(2))[0], copy.run(figure(2))):
        assert COPY in said and str(home) in said and "--take-over" in said
    with copy.workspace.store.read() as session:
        assert not warehouse_tables.lost(session)
    assert copy.sql("SELECT n FROM report") == [(1,)]
    assert not original.run(figure(3))

    assert not copy.run(figure(4), options=TAKE_OVER)
    assert not start("copy").run(figure(5))
    assert COPY in original.run(figure(6))


@on_postgres
def test_a_copy_that_takes_over_keeps_the_rows_that_the_source_has_deleted(helpdesk):
    helpdesk.define('key = ["id"]\ndeletes = "keep"')
    helpdesk.put(1)
    helpdesk.put(2)
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.put(3)
    helpdesk.workspace.instance = helpdesk.workspace.instance._replace(branch="copy")
    with pytest.raises(NotOwnedError, match=COPY):
        helpdesk.step()
    helpdesk.step(take_over=True)
    assert helpdesk.loaded() == [1, 2, 3]


def test_a_copy_keeps_the_default_warehouse_that_was_copied_with_it(start, tmp_path):
    original = start("home", warehouse="")
    assert not original.run(figure(1))
    original.sql("CHECKPOINT")
    shutil.copytree(tmp_path / "home", tmp_path / "copy")
    assert not start("copy", warehouse="").run(figure(2))
    assert not original.run(figure(3))


@pytest.fixture
def source(tmp_path):
    """Definitions of a dataset, and of a table that can be published."""
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("create table t (id integer primary key); insert into t values (1)")
    return f"""
        connections.shop.url = "sqlite:///{tmp_path.as_posix()}/shop.db"
        datasets.t = {{ connection = "shop", table = "t", key = ["id"] }}
        steps.t = {{ layer = "ods", extract = "t" }}
    """


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


outside_places = pytest.mark.parametrize(
    ("step", "setting"),
    [
        ('extract = "t"\nformat = "csv"\nto = "{}"', ""),
        ('publish = ["t"]\nformat = "parquet"\nto = "{}"', ""),
        ('extract = "t"\nformat = "csv"', 'settings.package_folder = "{}"'),
    ],
    ids=["delivery", "publish", "package folder"],
)


@outside_places
def test_a_copy_writes_nothing_where_the_original_does(start, tmp_path, source, step, setting):
    def run(team, folder, **options):
        place = (tmp_path / folder).as_posix()
        return team.run(step.format(place), source + setting.format(place), **options)

    def add_row():
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
            database.executescript("insert into t values (null)")

    (outbox := tmp_path / "outbox").mkdir()
    original = start("home", warehouse="")
    assert not run(original, "outbox")
    original.sql("CHECKPOINT")
    shutil.copytree(tmp_path / "home", tmp_path / "copy")
    add_row()
    copy, before = start("copy", warehouse=""), contents(outbox)

    said = run(copy, "outbox")
    assert "is a copy of one that writes to" in said and "--take-over" in said
    assert before and contents(outbox) == before

    (tmp_path / "trial").mkdir()
    assert not run(copy, "trial") and contents(tmp_path / "trial")
    assert not run(original, "outbox")

    before = contents(outbox)
    add_row()
    assert not run(copy, "outbox", options=TAKE_OVER) and contents(outbox) != before
    assert not run(copy, "outbox")


def test_a_copy_does_not_send_the_packages_that_were_waiting(start, tmp_path, source, clock):
    def send_due(team):
        for thread in delivery.send_due(team.workspace):
            thread.join()

    (outbox := tmp_path / "outbox").write_text("A file is in the folder's place.")
    step = f'extract = "t"\nformat = "csv"\nto = "{outbox.as_posix()}"'
    original = start("home", warehouse="")
    assert not original.run(step, source)
    shutil.copytree(tmp_path / "home", tmp_path / "copy")
    outbox.unlink()
    outbox.mkdir()
    clock.advance(hours=1)

    send_due(start("copy", warehouse=""))
    assert not contents(outbox)
    send_due(original)
    assert contents(outbox)


def test_a_copy_does_not_tidy_the_originals_package_folder(start, tmp_path, source, clock):
    (outbox := tmp_path / "outbox").mkdir()
    setting = (
        f'{source}settings = {{ package_folder = "{outbox.as_posix()}", keep_packages = "9d" }}'
    )
    original = start("home", warehouse="")
    assert not original.run('extract = "t"\nformat = "csv"', setting)
    shutil.copytree(tmp_path / "home", tmp_path / "copy")
    assert not original.run('extract = "t"\nformat = "csv"', setting)
    for path in (before := contents(outbox)):
        os.utime(path, (0, 0))
    clock.advance(days=400)

    package_retention.prune(start("copy", warehouse="").workspace)
    assert contents(outbox) == before
    package_retention.prune(original.workspace)
    assert contents(outbox) != before


def test_a_folder_may_be_renamed_or_moved_to_another_disk(start, home):
    renamed = home.rename(home.with_name("renamed"))
    assert not start("renamed").run(figure(2))
    shutil.copytree(renamed, home.with_name("moved"))
    shutil.rmtree(renamed)
    assert not start("moved").run(figure(3))


def test_of_two_that_both_seem_to_be_the_original_only_the_later_writes(start, home):
    shutil.copytree(home.rename(home.with_name("old")), home)
    assert not start("home").run(figure(2))
    assert COPY in start("old").run(figure(3))


def test_a_new_host_name_is_no_move_but_another_machine_is_asked(start, home, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "new-container")
    assert not start("home").run(figure(2))
    monkeypatch.setattr(socket, "gethostname", lambda: "other-machine")
    shutil.copytree(home.rename(home.with_name("old")), home)
    assert COPY in start("home").run(figure(3))


def test_workers_on_one_store_are_one_workspace_but_a_copied_store_is_not(
    start, postgres_server, postgres_url, monkeypatch
):
    store = postgres_server.new_database()
    first = start("first", store)
    assert not first.run(figure(1))
    monkeypatch.setattr(socket, "gethostname", lambda: "other-machine")
    second = start("second", store.replace("127.0.0.1", "localhost"))
    assert not second.run(figure(2)) and not first.run(figure(3))

    name = make_url(store).database
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        server.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
    assert COPY in start("copy", f"{store}_copy").run(figure(4))
    assert not start("third", store).run(figure(5))


@pytest.mark.parametrize("runs_first", [False, True])
def test_a_restored_workspace_succeeds_its_original(bynine, postgres_url, tmp_path, runs_first):
    file, backup = tmp_path / "file.toml", tmp_path / "backup.zip"
    file.write_text(f'warehouse.url = "{postgres_url}"\n{REPORT.format(step=figure(1))}', "utf-8")
    bynine("apply", file)
    if runs_first:
        bynine("run", "build")
    bynine("backup", backup)
    bynine("run", "build")
    bynine("--home", tmp_path / "restored", "restore", backup, "--take-over")
    bynine("--home", tmp_path / "restored", "run", "build")
    assert COPY in bynine("--home", tmp_path / "home", "run", "build", status=1)


def test_a_restore_asks_before_it_shares_the_warehouse(bynine, start, home, tmp_path):
    backup, trial = tmp_path / "backup.zip", tmp_path / "trial"
    bynine("--home", home, "backup", backup)
    said = bynine("--home", trial, "restore", backup, status=2)
    assert "warehouse" in said and "--take-over" in said and "--copy" in said
    assert not list(trial.iterdir())
    assert "not both" in bynine(
        "--home", trial, "restore", backup, "--copy", "--take-over", status=2
    )

    bynine("--home", trial, "restore", backup, "--copy")
    copy = start("trial")
    assert COPY in copy.run(figure(2))
    assert copy.sql("SELECT n FROM report") == [(1,)]
    assert not start("home").run(figure(3))


@outside_places
@pytest.mark.parametrize("runs_first", [False, True])
def test_a_backup_restored_as_a_copy_writes_nothing_where_the_original_does(
    bynine, start, tmp_path, source, step, setting, runs_first
):
    (outbox := tmp_path / "outbox").mkdir()
    step, settings = step.format(outbox.as_posix()), source + setting.format(outbox.as_posix())
    backup, original = tmp_path / "backup.zip", start("home", warehouse="")
    original.write(step, settings)
    definitions.apply(original.admin, original.file)
    if runs_first:
        assert not original.run(step, settings)
    maintenance.backup(original.admin, backup)
    shutil.rmtree(outbox)  # so that a restored package would show
    outbox.mkdir()

    assert "outbox" in bynine("--home", tmp_path / "trial", "restore", backup, status=2)
    bynine("--home", tmp_path / "trial", "restore", backup, "--copy")
    assert "is a copy of one that writes to" in start("trial", warehouse="").run(step, settings)
    assert not contents(outbox)

    bynine("--home", tmp_path / "new", "restore", backup, "--take-over")
    assert not start("new", warehouse="").run(step, settings) and contents(outbox)


def test_a_copy_is_not_restored_while_the_originals_destination_is_unknown(
    bynine, start, tmp_path, source, monkeypatch
):
    monkeypatch.setenv("OUTBOX", str(tmp_path / "outbox"))
    backup, original = tmp_path / "backup.zip", start("home", warehouse="")
    original.write('publish = ["t"]\nformat = "parquet"\nto = "env:OUTBOX"', source)
    definitions.apply(original.admin, original.file)
    maintenance.backup(original.admin, backup)
    monkeypatch.delenv("OUTBOX")
    restore = ("--home", tmp_path / "trial", "restore", backup)
    assert "--take-over" in bynine(*restore, status=2)
    assert "OUTBOX" in bynine(*restore, "--copy", status=2)


def test_a_store_that_moves_to_postgresql_keeps_its_tables(
    bynine, start, home, postgres_server, monkeypatch
):
    store = postgres_server.new_database()
    monkeypatch.setenv("BYNINE_DATABASE_URL", store)
    bynine("--home", home, "move-store")
    assert not start("home", store).run(figure(2))
