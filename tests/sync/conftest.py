"""One table `t`, in any source, kept up in any destination."""

from contextlib import suppress

import pytest
import tomli_w

from core import steps, warehouse
from core.model.requests import ExtractRequest
from core.steps.context import StoppedError
from core.warehouse.base import WriterLease
from tests.support.databases import database  # noqa: F401
from tests.support.helpdesk import warehouse_section  # noqa: F401
from tests.support.packages import replayed
from tests.support.steps import queue, step_context

OLD = "2025-01-01 00:00:00"
TENANTS = (1, 2)  # tenant 3 is not declared


class Copy:
    """`kind` is "table" or "series". Both have the step `copy`, unless another is named."""

    def __init__(self, kind, database, workspace, define, section, step="copy"):  # noqa: F811
        self.kind, self.database, self.workspace, self.step = kind, database, workspace, step
        self._define, self._section, self.log = define, section, []

    def define(self, settings=None, **dataset):
        keys = {"connection": "c", "table": "t", "key": ["id"], "slice_column": "tenant"} | dataset
        step = {"layer": "ods", "extract": "t"}
        if self.kind == "series":
            step["format"] = "parquet"
        entries = {
            "connections": {"c": {"url": self.database.url, "zone": "UTC"}},
            "slices": {str(id): {} for id in TENANTS},
            "datasets": {"t": {key: value for key, value in keys.items() if value}},
            "steps": {self.step: step},
            "jobs": {self.step: {"targets": [self.step]}},
            "settings": settings or {},
        }
        self._define(f"{self._section}\n{tomli_w.dumps(entries)}")
        return self

    def define_child_of_owners(self, on):
        """`t` gets its slice from the table `owners`."""
        self.define()
        owners = {"connection": "c", "table": "owners", "key": "id", "slice_column": "tenant"}
        self._define(tomli_w.dumps({"datasets": {"owners": owners}}))
        return self.define(slice_column=None, parent={"dataset": "owners", "on": [on]})

    def fill(self, count, tenant="n % 2 + 1"):
        self.database.run(
            "CREATE TABLE t (id bigint, tenant int, note varchar(40), amount int, "
            f"at {self.database.naive_type})",
            f"INSERT INTO t SELECT n, {tenant}, 'new', 10, '{OLD}' "
            f"FROM {self.database.numbers(count)}",
        )

    def catch_up(self, **fields):
        """Returns what it found, in words. `read` and `written` then count its rows."""
        self.read = 0

        def progress(rows, expected):
            self.read = max(self.read, rows)

        run = queue(self.workspace, ExtractRequest(datasets=["t"]))
        fields = {"run_id": run.id, "lines": self.log, "progress": progress} | fields
        context = step_context(self.workspace, self.step, **fields)
        self.outcome = steps.run(context, context.definitions.steps[self.step])
        self.written = self.outcome.rows
        return "".join(said.rpartition(": ")[2] for said in self.proofs.values())

    @property
    def proofs(self):
        return self.outcome.details.get("proofs", {})

    def crash(self, confirmations):
        """Stop a catch-up when it has confirmed its lock so many times."""
        confirmed = []

        def confirm_lock(session):
            if len(confirmed) == confirmations:
                raise StoppedError("crash")
            confirmed.append(session)

        with suppress(StoppedError):
            self.catch_up(confirm_lock=confirm_lock)

    def in_warehouse(self, sql):
        with warehouse.opened(self.workspace.warehouse_url, WriterLease()) as opened:
            sql = sql.format(table=opened.name(self.step))
            return opened.rows(sql) if sql.startswith("SELECT") else opened.execute(sql)

    def rows(self, *columns):
        """What the destination holds now, without the rows that it has marked as deleted."""
        marks = self.workspace.definitions().datasets["t"].deletes == "mark"
        if self.kind == "table":
            live = " WHERE _deleted_at IS NULL" if marks else ""
            return _sorted(self.in_warehouse(f"SELECT {', '.join(columns)} FROM {{table}}{live}"))
        home, packages = self.workspace.home, self.workspace.package_folder
        copies = (replayed(packages / str(id), home / f"{id}.sqlite")["t"] for id in TENANTS)
        live = (row for rows in copies for row in rows if not row.get("_deleted_at"))
        return _sorted(tuple(row[name] for name in columns) for row in live)

    def assert_equal(self, columns=("id", "tenant", "note", "amount")):
        declared = f" WHERE tenant IN {TENANTS}" if self.kind == "series" else ""
        expected = self.database.run(f"SELECT {', '.join(columns)} FROM t{declared}")
        assert self.rows(*columns) == _sorted(expected)


def _sorted(rows):
    return sorted(rows, key=str)


@pytest.fixture
def new_copy(database, workspace, define, warehouse_section):  # noqa: F811
    return lambda kind, step="copy": Copy(
        kind, database, workspace, define, warehouse_section, step
    )


@pytest.fixture
def copy(new_copy, kind):
    return new_copy(kind)
