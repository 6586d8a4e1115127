"""Checks are judged before the commit, so a failure leaves the old table in place."""

import pytest

from core.errors import BynineError, InputError
from core.model.workspace_file import write
from core.services import runs, warehouse
from core.store.runs import RunOptions
from tests.support.engine import steps
from tests.support.helpdesk import DATASET, on_duckdb
from tests.support.steps import run_now

GOOD = "(1, 'Ann', 'a'), (2, 'Bo', 'b'), (3, 'Cy', 'a'), (4, 'Di', 'b'), (5, 'Ed', 'a')"
CHECKS = """
unique = ["id"]
not_null = ["Name"]
min_rows = 1
max_drop = "20%"
sql.known_tier = "select * from {table} where tier not in ('a', 'b'); "
"""


@pytest.fixture
def build(define, workspace, warehouse_section):
    def run(values, checks=CHECKS, **options):
        define(
            f"""{warehouse_section}
            [steps.customers]
            layer = "dimension"
            select = "select * from (values {values}) as v (id, name, tier) where id > 0"
            [steps.customers.checks]
            {checks}
            [jobs.build]
            targets = ["customers"]
            """
        )
        done = run_now(workspace, "build", **options)
        return done, steps(workspace, done)["customers"].details.get("checks")

    return run


def count(admin):
    return warehouse.query(admin, "select count(*) from customers").rows[0][0]


def test_each_failure_is_counted_with_its_rows_and_nothing_changes(build, admin):
    done, results = build(GOOD)
    assert [each["status"] for each in results] == ["passed"] * 5 and not done.error

    done, results = build("(1, 'Ann', 'a'), (1, null, 'secret'), (2, null, 'a')")
    assert done.status == "failed" and done.data_through is None and count(admin) == 5
    assert (
        "failed unique, not_null, known_tier and max_drop" in done.error
        and "secret" not in done.error
    )
    assert {each["name"]: (each["text"], each["sample"][:1]) for each in results} == {
        "unique": ("1 value of id in several rows.", [{"id": "1", "_rows": "2"}]),
        "not_null": ("2 rows with no Name.", [{"id": "1", "name": None, "tier": "secret"}]),
        "known_tier": ("1 row found.", [{"id": "1", "name": None, "tier": "secret"}]),
        "min_rows": ("3 rows, and the least is 1.", []),
        "max_drop": (
            "From 5 to 3 rows, and it may fall by 20%. If that is meant, use --allow-drop.",
            [],
        ),
    }


@on_duckdb
def test_a_drop_at_the_limit_passes_and_a_larger_one_can_be_allowed(build, admin):
    build(GOOD)
    assert not build(GOOD.replace("(5,", "(0,"))[0].error
    failed, _ = build("(1, 'Ann', 'a')")
    allowed = runs.finish(admin, runs.rerun(admin, failed.id, RunOptions(allow_drop=True)).id)

    assert (allowed.status, len(allowed.warnings), count(admin)) == ("succeeded", 1, 1)
    assert "min_rows: 0 rows" in build("(0, 'Ann', 'a')")[0].error


@on_duckdb
def test_a_warning_lets_the_table_through(build, admin):
    done, _ = build("(1, 'Ann', 'z')", CHECKS + 'warn = ["known_tier"]')
    assert done.warnings == ["customers: The check known_tier warns. 1 row found."]
    assert count(admin) == 1


@on_duckdb
def test_columns_are_unique_together_unless_listed_apart(build, workspace, define):
    assert not build(GOOD, 'unique = ["id", "tier"]')[0].error
    assert (
        "2 values of tier" in build(GOOD, 'unique = [["id"], ["tier"]]\nmax_drop = "0.5%"')[0].error
    )
    before = workspace.definitions()
    assert define(write(before)).steps == before.steps


def test_a_check_that_cannot_run_says_why(build):
    assert "no column 'nmae', which its not_null check" in build(GOOD, 'not_null = "nmae"')[0].error
    assert "check odd of customers cannot" in build(GOOD, 'sql.odd = "select nothing"')[0].error


@on_duckdb
@pytest.mark.parametrize(
    ("checks", "problem"),
    [
        ("max_drop = 20", "percentage"),
        ('min_rows = 1\nwarn = ["min_row"]', "Did you mean 'min_rows'"),
        ('uniqe = ["id"]', "Did you mean 'unique'"),
        ('sql.unique = "select 1"', "another name"),
    ],
)
def test_a_wrong_check_is_refused(build, checks, problem):
    with pytest.raises(InputError, match=problem):
        build(GOOD, checks)


def test_a_dataset_s_table_is_judged_whoever_loads_it(helpdesk):
    helpdesk.define(
        DATASET + '\ndeletes = "mark"', step='checks = { not_null = "subject", max_drop = "30%" }'
    )
    for id in (1, 2, 3):
        helpdesk.put(id, f"2025-03-0{id}")
    assert helpdesk.step().details["table_rows"] == 3
    helpdesk.run("UPDATE tickets SET subject = NULL WHERE id = 1")
    for load in (lambda: helpdesk.load("full"), lambda: helpdesk.verify(repair=True)):
        with pytest.raises(BynineError, match="1 row with no subject"):
            load()
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    with pytest.raises(BynineError, match="From 3 to 2 rows"):
        helpdesk.step()

    assert helpdesk.loaded("subject, _deleted_at") == [("new", None)] * 3
    assert len(helpdesk.load("catch_up", allow_drop=True).warnings) == 1
