"""A workspace that is moved or restored keeps its tables. A copy of it does not get them."""

import shutil
import socket

import psycopg
import pytest
from sqlalchemy import make_url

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
    bynine("--home", tmp_path / "restored", "restore", backup)
    bynine("--home", tmp_path / "restored", "run", "build")
    assert COPY in bynine("--home", tmp_path / "home", "run", "build", status=1)


def test_a_store_that_moves_to_postgresql_keeps_its_tables(
    bynine, start, home, postgres_server, monkeypatch
):
    store = postgres_server.new_database()
    monkeypatch.setenv("BYNINE_DATABASE_URL", store)
    bynine("--home", home, "move-store")
    assert not start("home", store).run(figure(2))
