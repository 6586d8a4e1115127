"""A real dbt, from an environment of its own."""

import json

import pytest
from sqlalchemy import make_url

from core import warehouse
from core.services import runs
from core.warehouse.base import WriterLease
from tests.support.servers import tool
from tests.support.steps import run_now

PASSWORD = "it's {{ secret }}"
PROJECT = {
    "dbt_project.yml": "{name: shop, version: '1.0', profile: theirs}",
    "models/totals.sql": "{{ config(materialized='table', tags='daily') }}"
    "select id, sum(amount) * {{ var('rate') }} as total"
    " from {{ source('ods', 'ods_orders') }} group by id",
    "models/broken.sql": "select nothing from nowhere",
    "models/schema.yml": """
sources: [{name: ods, schema: "{{ target.schema }}", tables: [{name: ods_orders}]}]
models:
  - name: totals
    columns:
      - {name: total, data_tests: [not_null, {unique: {config: {severity: warn}}}]}
""",
}
STEPS = """
[steps.ods_orders]
layer = "ods"
select = "select * from (values (1, 5), (2, 5){more}) as given (id, amount)"
[steps.models]
layer = "mart"
needs = {needs}
dbt = {{ project = "analytics", {select}, program = '{program}', vars = {{ rate = 2 }} }}
[jobs.nightly]
targets = ["ods_orders", "models"]
"""


@pytest.fixture
def build(admin, define, tmp_path):
    """Runs the job. Returns the run, and the status of each model and test."""
    program = tool("dbt", ".venv-dbt")
    for name, text in PROJECT.items():
        (path := tmp_path / "analytics" / name).parent.mkdir(exist_ok=True)
        path.write_text(text)

    def run(select='select = "tag:daily"', more="", needs='["ods_orders"]'):
        define(STEPS.format(select=select, more=more, needs=needs, program=program))
        ended = run_now(admin.workspace, "nightly")
        [step] = [each for each in runs.detail(admin, ended.id).steps if each.step == "models"]
        return ended, {row["name"]: row["status"] for row in step.details.get("dbt", ())}

    return run


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_models_are_built_in_the_warehouse_and_failures_are_named(
    build, define, workspace, request, kind
):
    if kind == "postgres":
        url = make_url(request.getfixturevalue("postgres_url"))
        url = url.set(password=PASSWORD).render_as_string(hide_password=False)
        define(f'warehouse = {{ url = "{url}", schema = "Our dev" }}')
    run, statuses = build()
    assert run.status == "succeeded", run.error
    assert statuses == {
        "totals": "success",
        "not_null_totals_total": "pass",
        "unique_totals_total": "warn",
    }
    assert "unique_totals_total: Got 1 result" in " ".join(run.warnings)
    with warehouse.opened(workspace.warehouse_url, WriterLease()) as opened:
        assert opened.value("SELECT sum(total) FROM totals") == 20
    for path in filter(lambda path: path.is_file(), workspace.home.glob("dbt/**/*")):
        assert b"secret }}" not in path.read_bytes(), path

    if kind == "postgres":
        return  # a failure is reported alike on both, and each start of dbt takes seconds
    run, statuses = build('exclude = "other"', more=", (3, null)")
    assert "dbt failed at model broken and test not_null_totals_total." in run.error
    assert (statuses["broken"], statuses["not_null_totals_total"]) == ("error", "fail")


def test_a_build_that_proves_nothing_is_no_success(build, tmp_path):
    own = {"type": "duckdb", "path": str(tmp_path / "home/warehouse.duckdb")}
    profiles = {"theirs": {"target": "absent", "outputs": {"own": own}}}
    (tmp_path / "analytics/profiles.yml").write_text(json.dumps(profiles))
    assert build('select = "totals", target = "own"', needs="[]")[0].error is None
    assert "nothing to build for tag:dialy" in build('select = "tag:dialy"')[0].error
    (tmp_path / "analytics/models/totals.sql").write_text("select * from {{ ref('gone') }}")
    run, statuses = build()
    assert "dbt built nothing" in run.error and "gone" in run.error and statuses == {}
