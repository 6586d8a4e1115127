"""Workspaces that share a warehouse."""

import pytest

from core.model.roles import Role
from core.services import definition_check, definitions
from core.services.access import Caller
from core.store.runs import RunOptions
from core.store.workspace import Workspace
from core.warehouse import opened
from core.warehouse.base import WriterLease
from tests.support.steps import run_now

TAKE_OVER = RunOptions(take_over=True)
REPORT = """
[steps.report]
layer = "mart"
{step}
[jobs.build]
targets = ["report"]
"""


class Team:
    """A workspace with one step, `report`."""

    def __init__(self, folder, clock, warehouse, store=None):
        self.workspace, self.warehouse = Workspace(folder, clock, store), warehouse
        self.admin, self.file = Caller(self.workspace, "admin", Role.ADMIN), folder / "file.toml"

    def write(self, step, settings=""):
        self.file.write_text(f"{self.warehouse}\n{settings}\n{REPORT.format(step=step)}", "utf-8")

    def run(self, step, settings="", **options):
        """Returns the run's error, if any."""
        self.write(step, settings)
        definitions.apply(self.admin, self.file)
        return run_now(self.workspace, "build", **options).error

    def faults(self, step):
        self.write(step)
        return definition_check.check(self.admin, self.file).faults

    def sql(self, sql):
        with opened(self.workspace.warehouse_url, WriterLease()) as warehouse:
            return warehouse.rows(sql) if sql.startswith("SELECT") else warehouse.execute(sql)


@pytest.fixture
def teams(tmp_path, clock, warehouse_section):
    """Two workspaces with one warehouse."""
    shared = warehouse_section or f'[warehouse]\nurl = "duckdb:///{tmp_path.as_posix()}/w.duckdb"'
    both = [Team(tmp_path / name, clock, shared) for name in ("production", "development")]
    for team in both:
        team.write('select = "select 1"')
        definitions.apply(team.admin, team.file)
    yield both
    for team in both:
        team.workspace.close()


def figure(n):
    return f'select = "select {n} as n"'
