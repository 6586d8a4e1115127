"""What users add to a DuckDB table survives its step, or the step says why it cannot."""

import pytest

from tests.support.helpdesk import on_duckdb
from tests.support.steps import run_now

pytestmark = on_duckdb


@pytest.fixture
def build(helpdesk, workspace):
    def run(select):
        step = f'[steps.mart]\nlayer = "mart"\nselect = "{select}"\n[jobs.j]\ntargets = ["mart"]'
        helpdesk.define(step=step)
        return run_now(workspace, "j").error

    assert run("select 1 as id, 'a' as note, 2 as spare") is None
    return run


def test_a_default_survives_new_rows_and_columns(helpdesk, build):
    helpdesk.warehouse("ALTER TABLE mart ALTER note SET DEFAULT 'none'")
    assert build("select 7 as added, '2' as id, 'b' as note") is None

    helpdesk.warehouse("INSERT INTO mart (id) VALUES ('3')")
    assert helpdesk.warehouse("SELECT * FROM mart ORDER BY id") == [
        ("2", "b", 7),
        ("3", "none", None),
    ]


def test_an_index_survives_or_stops_the_step(helpdesk, build):
    helpdesk.warehouse("CREATE UNIQUE INDEX by_id ON mart (id)")
    assert build("select 1 as id, 'b' as note, 2 as spare") is None
    assert helpdesk.warehouse("SELECT index_name FROM duckdb_indexes()") == [("by_id",)]

    error = build("select 1 as id, 'c' as note, 2 as spare from range(2)")
    assert "mart is unchanged, because an index or constraint" in error
    assert helpdesk.warehouse("SELECT note FROM mart") == [("b",)]
