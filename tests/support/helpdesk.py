"""A small ticket source, loaded into each kind of warehouse."""

import sqlite3
from contextlib import closing
from datetime import datetime
from functools import cache
from uuid import uuid4

import psycopg
import pytest

from core import steps
from core.model.requests import ExtractRequest, VerifyRequest
from core.steps.extract import verify
from core.store import ledger
from core.warehouse import opened
from core.warehouse.base import WriterLease
from tests.support import decoys
from tests.support.steps import step_context

WORKSPACE = """
{warehouse}
[connections.helpdesk]
url = "sqlite:///helpdesk.db"
zone = "{zone}"
{slices}
[datasets.tickets]
connection = "helpdesk"
table = "tickets"
{dataset}
[steps.ods_tickets]
layer = "ods"
extract = "tickets"
{step}
[jobs.nightly]
targets = ["ods_tickets"]
"""
DATASET = 'key = ["id"]\ncursor = "modified_at"\nslice_column = "slice_id"'


class Helpdesk:
    def __init__(self, workspace, define, path, warehouse):
        self.workspace, self._define, self.path = workspace, define, path
        self._warehouse, self.log = warehouse, []
        self.run("CREATE TABLE tickets (id INT, slice_id INT, modified_at TIMESTAMP, subject TEXT)")
        self.define()

    def define(self, dataset=DATASET, slices="[slices.1]\n[slices.2]", step="", zone="UTC"):
        parts = {"dataset": dataset, "slices": slices, "step": step, "zone": zone}
        self._define(WORKSPACE.format(warehouse=self._warehouse, **parts), prune=True)

    def run(self, sql, *parameters):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")
            return connection.execute(sql, parameters).fetchall()

    def put(self, id, modified_at="now", slice=1, subject="new"):
        """Adds the ticket to the slice, or changes it."""
        modified_at = self.workspace.now() if modified_at == "now" else modified_at
        if isinstance(modified_at, datetime):
            modified_at = f"{modified_at:%Y-%m-%d %H:%M:%S.%f}"
        self.run("DELETE FROM tickets WHERE id = ? AND slice_id IS ?", id, slice)
        insert = "INSERT INTO tickets (id, slice_id, modified_at, subject) VALUES (?, ?, ?, ?)"
        self.run(insert, id, slice, modified_at, subject)

    def context(self, **fields):
        return step_context(self.workspace, "ods_tickets", lines=self.log, **fields)

    def step(self, **fields):
        """Runs the step: a catch-up, unless it was defined otherwise."""
        context = self.context(**fields)
        return steps.run(context, context.definitions.steps["ods_tickets"])

    def load(self, kind, **options):
        request = ExtractRequest(datasets=["tickets"], kind=kind, load=True, **options)
        return steps.run(self.context(), request)

    def verify(self, **options):
        return verify.run(self.context(), VerifyRequest(dataset="tickets", **options)).details

    def warehouse(self, sql):
        with opened(self.workspace.warehouse_url, WriterLease()) as warehouse:
            return warehouse.rows(sql) if sql.startswith("SELECT") else warehouse.execute(sql)

    def drop(self, table):
        with opened(self.workspace.warehouse_url, WriterLease()) as warehouse:
            warehouse.execute(f"DROP TABLE IF EXISTS {warehouse.name(table)}")

    def has_table(self, table):
        with opened(self.workspace.warehouse_url, WriterLease()) as warehouse:
            return table in warehouse.tables()

    def loaded(self, columns="id"):
        rows = self.warehouse(f"SELECT {columns} FROM ods_tickets ORDER BY {columns}")
        return rows if "," in columns else [value for (value,) in rows]

    def ledger(self):
        with self.workspace.store.read() as session:
            return ledger.delivered(session, "tickets", ledger.table_destination("ods_tickets"))


@cache
def _database_on(server):
    return server.new_database()


@pytest.fixture(params=["duckdb", "postgresql"])
def warehouse_section(request):
    """The [warehouse] section of a workspace file, for each kind."""
    if request.param == "duckdb":
        return ""
    # A schema is far quicker to make and to remove than a database.
    url, schema = _database_on(request.getfixturevalue("postgres_server")), f"s{uuid4().hex}"
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return f'[warehouse]\nurl = "{url}?options=-c%20search_path%3D{schema},{decoys.SCHEMA}"'


@pytest.fixture
def helpdesk(workspace, define, tmp_path, warehouse_section):
    return Helpdesk(workspace, define, tmp_path / "helpdesk.db", warehouse_section)


on_duckdb = pytest.mark.parametrize("warehouse_section", ["duckdb"], indirect=True)
on_postgres = pytest.mark.parametrize("warehouse_section", ["postgresql"], indirect=True)
