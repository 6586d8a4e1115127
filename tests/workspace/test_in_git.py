"""Definitions kept in a repository: folders, export, line diffs, --check and the schema."""

import re
import shutil
import sqlite3
import tomllib
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from core import warehouse
from core.errors import InputError
from core.model import toml_text
from core.model.json_schema import workspace_schema
from core.services import definition_check, definitions, jobs, runs
from core.warehouse.base import WriterLease
from tests.support.processes import ROOT

SOURCES = """
[connections.shop]
url = "sqlite:///../shop.db"
[datasets.orders]
connection = "shop"
table = "orders"
key = ["id"]
cursor = "made"
"""
STEPS = r"""
[steps.ods_orders]
layer = "ods"
extract = "orders"
[steps.ods_rates]
layer = "ods"
files = "inbox/*.csv"
[steps.totals]
layer = "fact"
select = '''
select sum("amount") as total, '\d' as pattern
from ods_orders; -- all of them
'''
[steps.report]
layer = "mart"
select = "select total from totals"
[jobs.nightly]
targets = ["report"]
"""


@pytest.fixture
def repo(tmp_path):
    root = tmp_path / "repo"
    (root / "sources").mkdir(parents=True)
    (root / "sources/shop.toml").write_text(SOURCES)
    (root / "steps.toml").write_text(STEPS)
    (root / "pyproject.toml").write_text("[project]")
    (root / ".git").mkdir()
    (root / ".git/other.toml").write_text("?")
    with closing(sqlite3.connect(root / "shop.db")) as shop, shop:
        shop.execute("create table orders (id int, amount int, made timestamp, seen timestamp)")
        shop.execute("insert into orders values (1, 5, '2025-03-01 09:00', '2025-03-01 09:00')")
    return root


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_folder_is_applied_as_one_and_problems_name_their_file(admin, repo):
    assert len(definitions.apply(admin, [repo, repo / "steps.toml"])) == 7
    assert definitions.apply(admin, repo, prune=True) == []
    edit(repo / "sources/shop.toml", "key =", "kye =")
    (repo / "twice.toml").write_text('jobs.nightly.targets = ["totals"]')
    with pytest.raises(InputError) as refusal:
        definitions.apply(admin, repo)
    twice, misspelt = refusal.value.problems
    assert re.search(r"twice.toml: jobs.nightly: It is also in .*steps.toml", twice)
    assert "shop.toml: datasets.orders.kye: There is no such key" in misspelt
    (repo / "empty").mkdir()
    with pytest.raises(InputError, match=r"no \.toml file"):
        definitions.apply(admin, repo / "empty", prune=True)


def test_an_export_makes_its_folder(admin, repo, bynine, tmp_path):
    definitions.apply(admin, repo)
    bynine("export", "--output", tmp_path / "definitions/all.toml")
    assert definitions.apply(admin, tmp_path / "definitions") == []


def test_a_changed_switch_or_list_is_shown_as_it_is_written(bynine, tmp_path):
    step = '[steps.one]\nlayer = "mart"\nselect = "select 1 as id"\n'
    (tmp_path / "one.toml").write_text(step)
    bynine("apply", tmp_path / "one.toml")
    (tmp_path / "one.toml").write_text(f'{step}key = ["id"]\nhistory = true\n')
    said = bynine("apply", tmp_path / "one.toml")
    assert 'key: default -> ["id"]' in said and "history: default -> true" in said


def test_an_export_moves_with_its_checkout(admin, repo, bynine, tmp_path):
    definitions.apply(admin, repo)
    bynine("export", "--output", repo / "all.toml")
    text = (repo / "all.toml").read_text()
    assert str(tmp_path) not in text and """sum("amount") as total, '\\d' as pattern\n""" in text
    assert definitions.apply(admin, repo / "all.toml") == []
    assert 'files = "repo/inbox/*.csv"' in bynine("export")
    assert f'files = "{repo.as_posix()}/inbox/*.csv"' in bynine("export", "--absolute")

    other = shutil.copytree(repo, tmp_path / "other")
    definitions.apply(admin, other / "all.toml")
    moved = admin.workspace.definitions()
    assert moved.steps["ods_rates"].files == f"{other.as_posix()}/inbox/*.csv"
    assert str(moved.connections["shop"].url) == f"sqlite:///{other.as_posix()}/shop.db"


@given(st.text("'\"\\\n\r\t\x00\x7f aé#"))
def test_any_text_is_exported_as_it_is(text):
    document = {"steps": {"a": {"sql": text, "command": [text], "checks": {"one": text}}}}
    assert tomllib.loads(toml_text.dumps(document)) == document


def test_a_dry_run_shows_the_lines_that_change(admin, repo, bynine):
    definitions.apply(admin, repo)
    edit(repo / "steps.toml", "from ods_orders;", "from ods_orders\nwhere id > 0;")
    lines = [line.strip() for line in bynine("apply", repo, "--dry-run").splitlines()]
    assert lines[:2] == ["~ steps.totals", "select:"] and lines[2].startswith("select sum(")
    assert lines[3:6] == [
        "- from ods_orders; -- all of them",
        "+ from ods_orders",
        "+ where id > 0; -- all of them",
    ]


def test_check_needs_no_workspace_and_makes_none(repo, bynine, tmp_path):
    files = set(tmp_path.rglob("*"))
    assert bynine("apply", repo, "--check", "--json")["faults"] == []
    edit(repo / "steps.toml", "select total from totals", "selct 1")
    assert "steps.report: " in bynine("apply", repo, "--check", status=1)
    assert set(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_check_tries_each_query_on_its_inputs_as_they_will_be(admin, repo, define, kind, request):
    if kind == "postgres":
        define(f'warehouse.url = "{request.getfixturevalue("postgres_url")}"')
    definitions.apply(admin, repo)
    assert runs.finish(admin, jobs.start(admin, "nightly").id).status == "succeeded"
    before = admin.workspace.definitions()

    def check(file, old, new):
        edit(repo / file, old, new)
        report = definition_check.check(admin, repo)
        edit(repo / file, new, old)
        return report

    reloading = check("sources/shop.toml", 'cursor = "made"', 'cursor = "seen"')
    assert reloading.faults == [] and "full" in " ".join(reloading.changes[0].effects)
    step = '[steps.more]\nlayer = "mart"\n{}\n[jobs.nightly]'.format
    for file, old, new, said in [
        ("steps.toml", "as total", "as sum_total", r"steps.report: .*total"),
        ("steps.toml", "from totals", "from totlas", r"steps.report: .*totlas"),
        ("steps.toml", "[jobs.nightly]", step('sql = "drop table totals; selct"'), "steps.more"),
        ("steps.toml", "[jobs.nightly]", step('select = "select 1; drop table totals"'), "steps"),
        ("sources/shop.toml", '"orders"', '"oders"', r"datasets.orders: .*oders"),
        ("sources/shop.toml", "shop.db", "gone.db", r"connections.shop: .*gone.db"),
        ("sources/shop.toml", "key =", "kye =", r".*kye: There is no such key"),
    ]:
        [fault] = check(file, old, new).faults
        assert re.match(said, fault) and "_bynine" not in fault, fault
    assert check("steps.toml", "[jobs.nightly]", step('sql = "drop table totals"')).faults == []
    unknown = check("steps.toml", "total from totals", "rate from ods_rates")
    assert (unknown.faults, len(unknown.unchecked)) == ([], 1)

    assert admin.workspace.definitions() is before
    with warehouse.opened(admin.workspace.warehouse_url, WriterLease()) as opened:
        assert opened.value("SELECT total FROM totals") == 5


def test_the_schema_takes_every_example_and_refuses_mistakes():
    Draft202012Validator.check_schema(schema := workspace_schema())
    assert schema["$defs"]["DbtStep"]["properties"]["retries"]["description"].startswith("More")
    validator = Draft202012Validator(schema)
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    examples = [
        *re.findall(r"```toml\n(.*?)```", manual, re.S),
        *(path.read_text("utf-8") for path in (ROOT / "core/demo").glob("*.toml")),
        SOURCES + STEPS,
        'jobs.a.targets = "b"\nslices.1.sites = [7]',
    ]
    for text in examples:
        assert [error.message for error in validator.iter_errors(tomllib.loads(text))] == []
    for text in (
        'stpes.a.layer = "ods"',
        'steps.a = { layer = "odds", select = "x" }',
        'steps.a = { layer = "ods", select = "x", files = "y" }',
        'datasets.a = { table = "t" }',
        "plan.budget = 5",
        'jobs.a = { targets = ["b"], trigger = { evry = "1m" } }',
    ):
        assert not validator.is_valid(tomllib.loads(text)), text
