"""A workspace writes only the tables that it made, and never a dataset's source."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from core.model.requests import ExtractRequest
from core.services import definition_check
from core.steps import integrity
from core.store import warehouse_tables
from core.warehouse.base import WriterLease
from tests.support.helpdesk import on_postgres
from tests.support.steps import run_now
from tests.warehouse.teams import TAKE_OVER, figure


def test_a_strangers_table_is_refused_until_it_is_taken_over(teams):
    team = teams[0]
    team.sql("CREATE TABLE report AS SELECT 'theirs' AS owner")
    [fault] = team.faults(figure(1))
    error = team.run(figure(1))
    for said in (fault, error):
        assert "report that this workspace did not make" in said and "--take-over" in said
    assert team.sql("SELECT * FROM report") == [("theirs",)]

    assert not team.run(figure(2), options=TAKE_OVER)
    assert not team.run(figure(3)) and not team.faults(figure(3))
    assert team.sql("SELECT * FROM report") == [(3,)]


def test_a_second_workspace_is_refused_and_the_first_notices_a_take_over(teams):
    production, development = teams
    assert not production.run(figure(1))
    assert "belongs to another workspace" in development.faults(figure(2))[0]
    assert str(production.workspace.home) in development.run(figure(2))
    assert "belongs to another workspace" in development.run('sql = "delete from report"')
    assert production.sql("SELECT n FROM report") == [(1,)]

    assert not development.run(figure(2), options=TAKE_OVER)
    integrity.check(production.workspace, WriterLease())
    with production.workspace.store.read() as session:
        assert warehouse_tables.lost(session) == {"report"}
    assert "belongs to another workspace" in production.run(figure(1))


def test_reports_can_read_how_old_a_table_is(teams, clock):
    team = teams[0]
    for run in (1, 2):
        clock.advance(hours=1)
        assert not team.run(figure(1))
        ages = team.sql("SELECT name, last_run, data_through FROM _bynine_tables")
        assert ages == [("report", run, clock.now)]


def test_a_view_is_never_taken_over(teams):
    team = teams[0]
    team.sql("CREATE TABLE real AS SELECT 1 AS n; CREATE VIEW report AS SELECT n FROM real")
    assert "is a view" in team.run(figure(2), options=TAKE_OVER)
    assert team.sql("SELECT n FROM real") == [(1,)]


def test_a_history_is_owned_like_its_table(teams):
    team, step = teams[0], f'{figure(1)}\nkey = ["n"]\nhistory = true'
    team.sql("CREATE TABLE report_history (n int, _valid_from timestamptz, _valid_to timestamptz)")
    assert "report_history that this workspace did not make" in team.run(step)
    assert team.sql("SELECT * FROM report_history") == []


def test_a_sql_step_may_fill_a_table_of_its_name_but_does_not_own_it(teams):
    team = teams[0]
    team.sql("CREATE TABLE report (n int)")
    assert not team.run('sql = "insert into report values (7)"')
    assert "did not make" in team.run(figure(1))
    assert team.sql("SELECT n FROM report") == [(7,)]


def test_a_files_step_is_refused_though_it_has_no_new_file(teams, tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n", "utf-8")
    step = f'files = "{tmp_path.as_posix()}/*.csv"\nsettle = "0s"'
    assert not teams[0].run(step)
    assert "belongs to another workspace" in teams[1].run(step)
    assert not teams[1].run(step, options=TAKE_OVER)
    assert "belongs to another workspace" in teams[0].run(step)


@on_postgres
def test_a_workspace_with_its_own_schema_neither_reads_nor_writes_the_others(teams):
    production, development = teams
    own = f'schema = "Dev {development.workspace.id}"'
    assert not production.run(figure(1))
    assert not development.run('sql = "drop table if exists report"', own)
    assert not development.run(figure(2), own)
    assert [team.sql("SELECT n FROM report") for team in teams] == [[(1,)], [(2,)]]


@on_postgres
def test_only_an_upgraded_workspace_adopts_what_has_no_owner(teams):
    new, upgraded = teams
    upgraded.workspace.id = "upgraded-1"
    new.sql(
        "CREATE TABLE report AS SELECT 1 AS n; "
        "CREATE TABLE _bynine_fences AS SELECT 'report' AS table_name, 1::bigint AS fence"
    )
    assert "another workspace" in new.faults(figure(2))[0] and not upgraded.faults(figure(2))
    assert "another workspace (not upgraded yet)" in new.run(figure(2))
    assert not upgraded.run(figure(3))
    [(name, owner)] = new.sql("SELECT name, owner FROM _bynine_tables")
    assert name == "report" and owner.startswith("upgraded-1/")


class TestInTheSourcesDatabase:
    USERS = """
        [warehouse]
        url = "{warehouse}"
        [connections.shop]
        url = "{source}"
        [datasets.users]
        connection = "shop"
        {reads}
        key = ["id"]
        exclude = ["password"]
        mask = {{ email = "hash" }}
        [steps.{step}]
        layer = "ods"
        extract = "users"
        [jobs.load]
        targets = ["{step}"]
    """

    @pytest.fixture(autouse=True)
    def untouched_source(self, postgres_url):
        rows = "SELECT xmin::text, * FROM public.users"
        with psycopg.connect(postgres_url, autocommit=True) as self.source:
            self.source.execute(
                "CREATE TABLE users AS SELECT 1 AS id, 'a@b.c' AS email, 'secret' AS password; "
                "CREATE VIEW people AS TABLE users; CREATE SCHEMA dw"
            )
            before = self.source.execute(rows).fetchall()
            yield
            assert self.source.execute(rows).fetchall() == before

    def file(self, url, path="public", reads='table = "public.users"', step="users"):
        # Under another host name, so that the URLs do not show it to be one database.
        warehouse = f"{url.replace('127.0.0.1', 'alias')}?hostaddr=127.0.0.1"
        warehouse += f"&options=-c%20search_path%3D{path}"
        return self.USERS.format(warehouse=warehouse, source=url, reads=reads, step=step)

    def test_a_table_of_the_sources_name_is_made_in_the_first_schema(
        self, define, workspace, postgres_url
    ):
        define(self.file(postgres_url, "dw,public"))
        assert [run_now(workspace, "load").error for _ in range(2)] == [None, None]
        [(id, email)] = self.source.execute("TABLE dw.users").fetchall()
        assert id == 1 and "@" not in email

    @pytest.mark.parametrize(
        "reads", ['table = "users"', 'table = "people"', 'query = "select * from people"']
    )
    def test_the_source_is_refused_whatever_is_passed(
        self, define, workspace, admin, postgres_url, tmp_path, reads
    ):
        define(self.file(postgres_url, reads=reads))
        forced = ExtractRequest(
            datasets=["users"], load=True, kind="full", rebuild=True, take_over=True
        )
        [fault] = definition_check.check(admin, tmp_path / "workspace.toml").faults
        errors = [
            run_now(workspace, what, **options).error
            for what, options in (("load", {}), ("load", {"options": TAKE_OVER}), (forced, {}))
        ]
        for said in (fault, *errors):
            assert "public.users is the source of the dataset users" in said

    def test_another_step_cannot_take_the_source_over(self, define, workspace, postgres_url):
        mart = '[steps.users]\nlayer = "mart"\nselect = "select 1"\n[jobs.j]\ntargets = ["users"]'
        define(f"{self.file(postgres_url, step='copy')}\n{mart}")
        assert "is the source of" in run_now(workspace, "j", options=TAKE_OVER).error

    def test_a_dataset_may_read_a_mart(self, define, workspace, postgres_url):
        mart = '[steps.mart]\nlayer = "mart"\nselect = "table users"\n[jobs.j]\ntargets = ["mart"]'
        define(self.file(postgres_url, reads='table = "mart"', step="copy") + mart)
        assert not run_now(workspace, "j").error
        assert not run_now(workspace, "j", options=TAKE_OVER).error


def test_a_second_mirror_is_refused_until_it_takes_over(bynine, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as source:
        source.execute("CREATE TABLE users AS SELECT 1 AS id")
    mirror = ("mirror", "sqlite:///shop.db", "--warehouse", "duckdb:///shared.duckdb", "--yes")
    bynine(*mirror)
    assert "belongs to another workspace" in bynine("--home", "second", *mirror, status=1)
    bynine("--home", "second", *mirror, "--take-over")
