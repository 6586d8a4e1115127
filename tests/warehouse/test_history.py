"""A dimension's history keeps every version of each row."""

from datetime import timedelta

import pytest

from core.errors import InputError
from core.services import runs
from core.services.runs import RunOptions
from core.warehouse import WriterLease, opened
from tests.support.helpdesk import on_duckdb
from tests.support.steps import run_now

STEP = """
[steps.dim]
layer = "dimension"
select = "select * from (values {values}) as v ({columns})"
key = ["ID"]
history = true
[jobs.build]
targets = ["dim"]
"""


@pytest.fixture
def build(define, workspace, warehouse_section, clock):
    def run(values, columns="id, tier", days=1, key='"ID"'):
        clock.advance(days=days)
        define(warehouse_section + STEP.replace('"ID"', key).format(values=values, columns=columns))
        return run_now(workspace, "build").error

    return run


@pytest.fixture
def versions(workspace, clock):
    began = clock.now

    def read(columns="id, tier"):
        with opened(workspace.warehouse_url, WriterLease()) as warehouse:
            rows = warehouse.rows(
                f"SELECT {columns}, _valid_from, _valid_to FROM dim_history "
                "ORDER BY id, _valid_from"
            )
        day = timedelta(days=1)
        return [(*row[:-2], *(at and (at - began) / day for at in row[-2:])) for row in rows]

    return read


def test_a_change_that_a_weak_hash_would_miss_is_a_version(build, versions):
    for amount in ("0", "-0.01"):
        build(f"(1, {amount}::decimal(38, 2))")
    assert [str(tier) for _, tier, *_ in versions()] == ["0.00", "-0.01"]


def test_changes_deletions_and_returns_are_versions_and_a_repeat_is_none(build, versions):
    build("(1, 'a'), (2, 'a'), (3, null)")
    build("(1, 'a'), (2, 'a'), (3, null)")
    build("(1, 'b'), (3, '')")
    build("(1, 'b'), (2, 'a'), (3, '')")

    assert versions() == [
        (1, "a", 1, 3),
        (1, "b", 3, None),
        (2, "a", 1, 3),
        (2, "a", 4, None),
        (3, None, 1, 3),
        (3, "", 3, None),
    ]


def test_columns_may_come_go_and_widen_but_never_lose_a_value(build, versions):
    build("(1, 'a')")
    assert not build("(cast(1 as bigint), 'a', null), (2, 'a', 7)", "id, tier, score")
    assert not build("(cast(1 as bigint), null), (2, 7)", "id, score")
    assert "Column tier is now INTEGER" in build("(cast(1 as bigint), 5)")

    assert versions("id, tier, score") == [(1, "a", None, 1, None), (2, "a", 7, 2, None)]


def test_a_list_that_empties_or_moves_is_a_new_version(build, versions):
    none, empty = "cast(null as int[])", "cast(array[] as int[])"
    for tags in (f"{none}, array[1]", f"{empty}, array[1]", f"array[1], {empty}"):
        assert not build(f"(1, {tags})", "id, old, new")
    assert [row[:2] for row in versions("old, new")] == [(None, [1]), ([], [1]), ([1], [])]


def test_a_narrower_key_leaves_one_open_version(build, versions):
    build("(1, 'a', 'east'), (1, 'a', 'west')", "id, tier, region", key='"id", "region"')
    build("(1, 'a')")
    assert versions() == [(1, "a", 1, 2), (1, "a", 1, 2), (1, "a", 2, None)]


@on_duckdb
def test_a_clock_that_goes_back_leaves_the_versions_in_order(build, versions):
    build("(1, 'a')")
    build("(1, 'b')", days=-5)
    old, new = versions()
    assert old[1] == "a" and old[2] < old[3] == new[2]


@on_duckdb
def test_a_key_that_repeats_or_is_empty_changes_nothing(build, versions):
    build("(1, 'a')")
    error = build("(1, 'b'), (1, 'c'), (null, 'd')")
    assert "key: 1 value of ID in several rows.\nkey: 1 row with no ID." in error
    assert versions() == [(1, "a", 1, None)]


@on_duckdb
def test_a_rerun_from_the_extract_mends_a_failed_check_and_adds_one_version(
    helpdesk, admin, define, versions, clock
):
    define(
        '[steps.dim]\nlayer = "dimension"\nselect = "select id, subject from ods_tickets"\n'
        'key = ["id"]\nhistory = true\nchecks.not_null = ["subject"]\n'
        '[jobs.build]\ntargets = ["dim"]'
    )
    for subject in ("old", None):
        helpdesk.put(1, subject=subject)
        run = run_now(admin.workspace, "build")
        clock.advance(days=1)
    helpdesk.put(1, subject="new")

    run = runs.finish(admin, runs.rerun(admin, run.id).id)
    assert "failed not_null" in run.error
    again = runs.rerun(admin, run.id, options=RunOptions(start_at=["ods_tickets"]))
    assert runs.finish(admin, again.id).status == "succeeded"
    assert versions("id, subject") == [(1, "old", 0, 2), (1, "new", 2, None)]


def test_its_name_is_taken_and_its_readers_need_its_step(define):
    step = STEP.format(values="(1)", columns="id")
    defined = define(step + '[steps.m]\nlayer = "mart"\nselect = "select * from dim_history"')
    assert defined.graph.needs["m"] == ("dim",)
    with pytest.raises(InputError, match="dim_history, has a step's name"):
        define('[steps.dim_history]\nlayer = "mart"\nselect = "select 1"')
    with pytest.raises(InputError, match="needs a key"):
        define(step.replace('key = ["ID"]', ""))
