"""dbt's models are tables like any other. Each start of dbt takes seconds, so tests are long."""

import sqlite3
from contextlib import closing
from datetime import date

import psycopg
import pytest

from core.errors import InputError
from core.services import backfills, definition_check, problems, removal, runs, table_detail, tables
from core.steps import integrity
from core.warehouse import WriterLease, opened
from tests.support.clock import at
from tests.support.clocked_engine import ClockedEngine
from tests.support.engine import all_runs, steps
from tests.support.processes import free_port
from tests.support.servers import tool
from tests.support.steps import run_now

SCHEMA = """
sources:
  - name: ods
    schema: "{{ target.schema }}"
    tables:
      - {name: orders, columns: [{name: id, data_tests: [unique]}]}
      - {name: people, columns: [{name: id, data_tests: [unique]}]}
models:
  - {name: stg_orders, config: {event_time: placed}}
  - {name: sales, columns: [{name: amount, data_tests: [not_null]}]}
exposures:
  - {name: board_report, type: dashboard, owner: {name: Finance}, depends_on: ["ref('sales')"]}
"""
PROJECT = {
    "dbt_project.yml": "{name: shop, version: '1.0', profile: theirs}",
    "models/schema.yml": SCHEMA,
    "models/stg_orders.sql": "select id, amount, placed from {{ source('ods', 'orders') }}",
    "models/big.sql": "{{ config(materialized='ephemeral') }}select * from {{ ref('stg_orders') }}",
    "models/sales.sql": "{{ config(materialized='table', schema='marts') }}"
    "select amount, cast(placed as date) as day, '{{ env_var('BYNINE_END') }}' as window_end"
    " from {{ ref('big') }}",
    "models/staff.sql": "{{ config(materialized='table') }}"
    "select id from {{ source('ods', 'people') }} join {{ ref('grades') }} using (id)",
    "seeds/grades.csv": "id,grade\n1,a\n",
    "models/both.sql": "select * from {{ ref('sales') }}, {{ ref('staff') }}",
}
MICROBATCH = (
    "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='placed',"
    " begin='2025-01-01', batch_size='year', lookback=0) }} select * from {{ ref('stg_orders') }}"
)
WORKSPACE = """
schedules.night = {{ at = "00:00", zone = "UTC" }}
sites.London = {{ zone = "Europe/London", workweek = "Mon-Sun" }}
connections.shop.url = "sqlite:///shop.db"
connections.hr = {{ url = "{hr}", zone = "UTC" }}
datasets.orders = {{ connection = "shop", table = "orders", key = ["id"] }}
datasets.people = {{ connection = "hr", table = "people", key = ["id"] }}
steps.orders = {{ layer = "ods", extract = "orders" }}
steps.people = {{ layer = "ods", extract = "people" }}
steps.models = {{ layer = "mart", dbt = {{ project = "analytics", program = '{program}' }} }}
steps.total = {{ layer = "cube", select = "select sum(amount) as n from {schema}_marts.sales" }}
steps.heads = {{ layer = "cube", select = "select count(*) as n from staff" }}
jobs.nightly = {{ targets = ["total", "heads"], trigger = "plan" }}
{warehouse}
"""
MODELS = {"grades", "stg_orders", "sales", "staff", "both"}


class Shop:
    """Two sources, a dbt project on both, and a `select` on a model of each."""

    def __init__(self, admin, folder, server, kind):
        self.admin, self.workspace, self.folder = admin, admin.workspace, folder
        self.schema, self.hr = "main" if kind == "duckdb" else "public", server.new_database()
        self.text = WORKSPACE.format(
            hr=self.hr,
            program=tool("dbt", ".venv-dbt"),
            schema=self.schema,
            warehouse=f'warehouse.url = "{server.new_database()}"' if kind == "postgres" else "",
        )
        self.in_shop("CREATE TABLE orders (id INT PRIMARY KEY, amount INT, placed TIMESTAMP)")
        self.in_shop("INSERT INTO orders VALUES (1, 5, '2025-03-01 02:00:00')")
        with psycopg.connect(self.hr) as connection:
            connection.execute("CREATE TABLE people AS SELECT 1 AS id")
        for name, text in PROJECT.items():
            self.write(name, text)

    def write(self, name, text):
        (path := self.folder / "analytics" / name).parent.mkdir(exist_ok=True)
        path.write_text(text)

    def in_shop(self, sql):
        with closing(sqlite3.connect(self.folder / "shop.db")) as connection, connection:
            connection.execute(sql)

    def warehouse(self, sql):
        with opened(self.workspace.warehouse_url, WriterLease()) as warehouse:
            return warehouse.rows(sql) if sql.startswith("SELECT") else warehouse.execute(sql)

    def tables(self):
        return {each.table: each for each in tables.listing(self.admin)}

    def not_ok(self):
        return {name: each.status for name, each in self.tables().items() if each.status != "ok"}

    def built_in(self, run):
        said = steps(self.workspace, run)["models"].details["dbt"]
        return {each["table"] for each in said if each["status"] == "success"}

    def tested_in(self, run):
        said = steps(self.workspace, run)["models"].details["dbt"]
        return {each["name"] for each in said if each["status"] == "pass"}


@pytest.fixture
def shop(admin, tmp_path, postgres_server, kind, monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")  # for the programs that are started
    monkeypatch.setenv("PGTZ", "America/New_York")
    return Shop(admin, tmp_path, postgres_server, kind)


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_each_model_has_its_own_state(shop, define, admin, workspace, clock, kind):
    define(shop.text)
    found = shop.tables()
    assert {found[name].status for name in MODELS} == {"never"}
    assert (found["sales"].step, found["sales"].inputs) == ("models", ["stg_orders"])
    assert found["sales"].readers == ["board_report", "both", "total"]
    assert (found["stg_orders"].inputs, found["total"].inputs) == (["orders"], ["sales"])
    report = definition_check.check(admin, shop.folder / "workspace.toml")
    assert (report.faults, len(report.unchecked)) == ([], 2)

    first = clock()
    assert run_now(workspace, "nightly").error is None
    assert shop.not_ok() == {}
    in_marts = f"SELECT day, window_end FROM {shop.schema}_marts.sales"
    assert shop.warehouse(in_marts) == [(date(2025, 3, 1), first.isoformat())]
    ages = dict(shop.warehouse("SELECT name, data_through FROM _bynine_tables WHERE kind = 'dbt'"))
    assert ages == dict.fromkeys(MODELS, first)
    detail = table_detail.detail(admin, "sales")
    assert (detail.report.rows, list(detail.columns)) == (1, ["amount", "day", "window_end"])
    assert [each["name"] for each in detail.builds[0].checks] == ["not_null_sales_amount"]

    # One source fails, and the other has a column renamed that a view reads.
    clock.advance(hours=1)
    with psycopg.connect(shop.hr) as connection:
        connection.execute("ALTER TABLE people RENAME TO away")
    if kind == "postgres":
        shop.in_shop("ALTER TABLE orders RENAME amount TO price")
        mended = PROJECT["models/stg_orders.sql"].replace("amount", "price as amount")
        shop.write("models/stg_orders.sql", mended)
    run = run_now(workspace, "nightly")
    assert run.error.startswith("people")
    assert shop.built_in(run) == {"grades", "stg_orders", "sales"}
    assert shop.tested_in(run) == {"source_unique_ods_orders_id", "not_null_sales_amount"}
    blocked = dict.fromkeys(["staff", "both", "models", "heads"], "blocked")
    assert shop.not_ok() == {"people": "failed"} | blocked
    through = {name: each.data_through for name, each in shop.tables().items()}
    assert [through[name] for name in ("sales", "total", "both")] == [clock(), clock(), first]
    assert [each.subject for each in problems.listing(admin) if not each.is_notice] == ["people"]
    assert shop.warehouse('SELECT count(*) FROM "both"') == [(1,)]

    with psycopg.connect(shop.hr) as connection:
        connection.execute("ALTER TABLE away RENAME TO people")
    rerun = runs.finish(admin, runs.rerun(admin, run.id).id)
    assert (rerun.error, rerun.data_through) == (None, clock())
    assert {"staff", "both"} <= shop.built_in(rerun) <= {"staff", "both", "sales"}
    assert "source_unique_ods_people_id" in shop.tested_in(rerun)
    assert shop.not_ok() == {}

    shop.warehouse(f"DROP SCHEMA {shop.schema}_marts CASCADE")
    integrity.check(workspace, WriterLease())
    assert (shop.not_ok()["sales"], shop.not_ok()["total"]) == ("lost", "blocked")
    assert "staff" not in shop.not_ok()
    if kind == "duckdb":
        assert run_now(workspace, "nightly").error is None
        assert shop.not_ok() == {}


@pytest.mark.parametrize("kind", ["duckdb"])
def test_recovery_builds_what_is_behind_and_leaves_a_failed_model(shop, define, clock, workspace):
    shop.in_shop("INSERT INTO orders VALUES (2, NULL, '2025-03-01 02:00:00')")
    define(shop.text.replace(shop.hr, f"postgresql://nobody@127.0.0.1:{free_port()}/down"))
    engine = ClockedEngine(workspace, clock)
    engine.run_until("2025-03-13T00:05Z")
    assert {name: shop.not_ok().get(name) for name in ("stg_orders", "sales", "staff")} == {
        "stg_orders": None,
        "sales": "failed",
        "staff": "blocked",
    }
    define(shop.text)
    engine.run_until("2025-03-13T02:00Z")
    last = max(all_runs(workspace), key=lambda run: run.id)
    assert last.recovers and last.finished_at < at("2025-03-13T00:30Z")
    assert shop.built_in(last) == {"staff"}
    assert shop.not_ok() == {"sales": "failed"} | dict.fromkeys(
        ["both", "models", "total"], "blocked"
    )
    [problem] = problems.listing(shop.admin)
    assert "sales failed its test not_null_sales_amount" in problem.text


@pytest.mark.parametrize("kind", ["duckdb"])
def test_a_microbatch_model_is_backfilled(shop, define, admin, workspace):
    shop.write("models/yearly.sql", MICROBATCH)
    define(shop.text)

    def backfill():
        day = date(2025, 3, 1)
        return runs.finish(admin, backfills.start(admin, "nightly", day, day, ["yearly"]).id)

    assert "Run the job before you backfill it" in backfill().error
    assert run_now(workspace, "nightly").error is None
    before = shop.tables()
    shop.warehouse("DELETE FROM yearly")
    run = backfill()
    assert (run.error, shop.built_in(run)) == (None, {"yearly"})
    assert shop.warehouse("SELECT id FROM yearly") == [(1,)]
    assert "batch 2025 of" in "".join(line.text for line in runs.log(admin, run.id))
    assert shop.tables() == before


@pytest.mark.parametrize("kind", ["duckdb"])
def test_a_model_may_not_replace_a_steps_table(shop, define, workspace):
    shop.write("models/orders.sql", "select 1 as id")
    defined = define(shop.text)
    assert shop.tables()["main.orders"].step == "models"
    with pytest.raises(InputError, match="The step models is built from people"):
        removal.remove(shop.admin, {("datasets", "people"): defined.datasets["people"]})
    assert "dbt would replace main.orders" in run_now(workspace, "nightly").error
    assert shop.warehouse("SELECT amount FROM orders") == [(5,)]
