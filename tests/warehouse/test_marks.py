"""A table is ours only while it is the very table that we made, even after a restore."""

import subprocess

import duckdb
import pytest

from core.steps import integrity
from core.store import warehouse_tables
from core.warehouse import embedded_file
from core.warehouse.base import WriterLease
from core.warehouse.duckdb import file as duck_file
from core.warehouse.ownership import NotOwnedError
from tests.support.servers import program
from tests.warehouse.teams import TAKE_OVER, Team, figure

REPLACE = "DROP TABLE report; CREATE TABLE report AS SELECT 'theirs' AS n"


@pytest.fixture
def team(teams):
    assert not teams[0].run(figure(1))
    return teams[0]


def lost(team):
    integrity.check(team.workspace, WriterLease())
    with team.workspace.store.read() as session:
        return warehouse_tables.lost(session)


def test_a_strangers_table_in_the_place_of_ours_is_refused(team):
    assert not team.run(figure(2))
    team.sql(REPLACE)
    assert lost(team) == {"report"}
    for said in (team.faults(figure(3))[0], team.run(figure(3))):
        assert "Somebody has replaced the table" in said and "--take-over" in said
    assert team.sql("SELECT n FROM report") == [("theirs",)]

    assert not team.run(figure(4), options=TAKE_OVER)
    assert not team.run(figure(5)) and not lost(team)


def test_a_load_refuses_it_too_though_its_rows_are_the_same(helpdesk):
    helpdesk.put(1)
    helpdesk.step()
    helpdesk.warehouse(
        "CREATE TABLE theirs AS SELECT * FROM ods_tickets; DROP TABLE ods_tickets; "
        "ALTER TABLE theirs RENAME TO ods_tickets"
    )
    helpdesk.put(2)
    with pytest.raises(NotOwnedError, match="replaced the table"):
        helpdesk.step()
    assert helpdesk.loaded() == [1]


def test_a_dropped_table_is_made_and_marked_again(team):
    team.sql("DROP TABLE report")
    assert not team.run(figure(2)) and not team.run(figure(3))
    team.sql(REPLACE)
    assert "replaced the table" in team.run(figure(4))


def test_a_files_step_that_takes_it_over_loads_its_files_again(teams, tmp_path):
    (tmp_path / "a.csv").write_text("n\nours\n", "utf-8")
    team, step = teams[0], f'files = "{tmp_path.as_posix()}/*.csv"\nsettle = "0s"'
    assert not team.run(step)
    team.sql(REPLACE)
    assert "replaced the table" in team.run(step)
    assert not team.run(step, options=TAKE_OVER)
    assert team.sql("SELECT n FROM report ORDER BY n") == [("ours",), ("theirs",)]


@pytest.mark.parametrize("sql", [REPLACE, "COMMENT ON TABLE report IS 'Figures'"])
def test_the_workspaces_own_sql_step_may_make_it_again(team, sql):
    assert not team.run(f'sql = "{sql}"')
    assert not team.run(figure(2))
    team.sql(REPLACE)
    assert not team.run(f'sql = "{sql}"')  # which does not adopt a stranger's table
    assert "replaced the table" in team.run(figure(3))


def test_a_dump_and_restore_keeps_the_marks(tmp_path, clock, postgres_server):
    first, second = postgres_server.new_database(), postgres_server.new_database()
    team = Team(tmp_path / "home", clock, f'warehouse.url = "{first}"')
    assert not team.run(figure(1))
    dump = subprocess.check_output(
        [program("pg_dump"), "--schema=public", "--clean", "--if-exists", first]
    )
    subprocess.run([program("psql"), "-qv", "ON_ERROR_STOP=1", second], input=dump, check=True)

    team.warehouse = f'warehouse.url = "{second}"'
    assert not team.faults(figure(2))
    team.run('sql = "select 1"')
    assert not lost(team)
    team.sql(REPLACE)
    assert "replaced the table" in team.run(figure(2))
    team.workspace.close()


def test_an_export_and_import_keeps_the_tables_ours(tmp_path, clock):
    team = Team(tmp_path / "home", clock, "")
    assert not team.run(figure(1))
    file = embedded_file(team.workspace.warehouse_url)
    team.sql(f"EXPORT DATABASE '{tmp_path}/export'")
    duck_file.shared(file)._close_if_unused()
    file.unlink()
    with duckdb.connect(file) as database:
        database.execute(f"IMPORT DATABASE '{tmp_path}/export'")

    assert not lost(team) and not team.run(figure(2))
    team.sql(REPLACE)
    assert "replaced the table" in team.run(figure(3))
    team.workspace.close()
