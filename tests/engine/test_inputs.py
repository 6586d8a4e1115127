"""A step's inputs come from its needs, their patterns, and its SQL."""

import json
import os
import subprocess
import sys

import pytest

from core.errors import InputError
from core.model.sql_tables import tables_read
from core.services import tables
from tests.support.clock import at
from tests.support.engine import job, python, step, steps
from tests.support.processes import environment
from tests.support.steps import run_now


def select(name, sql, layer="ods", needs=()):
    return step(name, f"select = {json.dumps(sql)}", layer, needs)


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ('select * from A join main."B c" using (id) where x in (select y from d)', "a, b c, d"),
        ("select 'from a' as b -- from c", ""),
        ("from a select 1 union all from b", "a, b"),
        ("with a as (select * from b), c as (select * from a) select * from c", "b"),
        ("with a as (select * from a where x) select * from a", "a"),
        ("select * from (with a as (select 1) select * from a) x, a", "a"),
        ("with recursive a as (select 1 union select * from a, b) select * from a", "b"),
        ("with a as (select 1) select * from public.a", "a"),
        ("select * from range(3), unnest([1]), a, lateral (select * from b) c", "a, b"),
        ("pivot a on kind using sum(x)", "a"),
        ("select x::date, y ->> 'k' from only a where y ?| array['k']", "a"),
        ("create table if not exists t (x int); insert into t (x) select x from a", "a"),
        ("drop table if exists t; create table t as select * from a; create index i on t(x)", "a"),
        ("truncate t; update t set x = 1 from a; delete from t using b where t.x = b.x", "a, b"),
        ("merge into t using a on t.x = a.x when matched then delete", "a"),
    ],
)
def test_the_tables_that_sql_reads(sql, names):
    found = tables_read(sql)
    assert (", ".join(found.names), found.is_exact) == (names, True)


@pytest.mark.parametrize(
    "sql",
    [
        "selct * frm Feed where (",
        "select * from query_table('feed')",
        "do $$ begin insert into t select * from feed; end $$",
        "select " + "(" * 5000 + "select 1 from feed" + ")" * 5000,
        "select * from feed where x in (" + "1, " * 100_000 + "1)",
    ],
    ids=["misspelt", "in text", "a program", "deep", "long"],
)
def test_sql_beyond_the_parser_counts_every_word(sql):
    found = tables_read(sql)
    assert "feed" in found.names and not found.is_exact


def test_with_no_needs_a_query_needs_what_it_reads(define, workspace):
    define(
        select("mart", "select * from Dim", "mart")
        + select("dim", "select * from raw", "mart")
        + select("raw", "select 1 as x")
        + select("other", "select 1 as x")
        + job("j", "mart")
    )
    run = run_now(workspace, "j")
    assert (run.status, set(steps(workspace, run))) == ("succeeded", {"raw", "dim", "mart"})


def test_a_dead_feed_that_needs_leave_out_still_holds_data_through_back(
    define, workspace, tmp_path
):
    (tmp_path / "feed.csv").write_text("id\n1\n")
    last_file = at("2025-03-01T20:00Z")
    os.utime(tmp_path / "feed.csv", (last_file.timestamp(),) * 2)
    define(
        step("feed", 'files = "*.csv"\nsettle = "0s"')
        + select("fresh", "select 1 as x")
        + select("mart", "select * from feed, fresh", "mart", ["fresh"])
        + job("load", "feed")
        + job("j", "mart")
    )
    run_now(workspace, "load")
    run = run_now(workspace, "j")
    assert (set(steps(workspace, run)), run.data_through) == ({"fresh", "mart"}, last_file)


def test_views_and_tables_that_sql_steps_make_lead_to_their_inputs(define):
    def sql(name, text):
        return step(name, f"sql = {json.dumps(text)}", "fact")

    scratch = "create temp table scratch as select 1; select * from scratch;"
    graph = define(
        "".join(select(name, "select 1") for name in ("feed", "rates", "other"))
        + sql("views", "create view V as select * from feed; create view w as from v, rates")
        + sql("adds", f"{scratch} insert into log (x) select 1 from other")
        + sql("keeps", f"{scratch} create materialized view kept as select * from feed")
        + sql("tidies", "create index i on log (x); delete from log")
        + select("of_v", "select * from v", "mart")
        + select("of_w", "select * from w", "mart")
        + select("of_tables", "select * from log, kept", "mart")
    ).graph
    assert {name: set(inputs) for name, inputs in graph.inputs.items() if inputs} == {
        "views": {"feed", "rates"},
        "adds": {"other"},
        "keeps": {"feed"},
        "of_v": {"feed"},
        "of_w": {"feed", "rates"},
        "of_tables": {"adds", "keeps"},
    }


def test_reading_what_is_built_from_a_step_is_no_cycle(define):
    graph = define(
        select("seen", "select * from mart, seen")
        + select("mart", "select * from seen", "mart")
        + select("rates", "select * from late")
        + select("late", "select 1", "cube")
        + select("a", "select * from b", needs=["seen"])
        + select("b", "select 1", needs=["a"])
    ).graph
    assert (graph.inputs["seen"], graph.needs["mart"], graph.inputs["a"]) == (
        (),
        ("seen",),
        ("seen",),
    )
    assert (graph.inputs["rates"], graph.needs["rates"]) == (("late",), ())


def test_patterns_in_needs_and_targets(define, workspace, clock):
    text = "".join(select(name, "select 1") for name in ("ods_a", "ods_b", "other"))
    text += select("ods_all", "select 1", needs=["ods_*"]) + select("ods_late", "select 1", "cube")
    defined = define(text + select("mart_1", "select 1", "mart", ["ods_a*"]) + job("j", "mart_?"))
    assert defined.graph.needs["ods_all"] == ("ods_a", "ods_b")
    run = run_now(workspace, "j")
    assert set(steps(workspace, run)) == {"ods_a", "ods_b", "ods_all", "mart_1"}
    assert run.data_through == clock.now


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (select("a", "select 1") + job("j", "b*"), r"jobs.j.targets: No step matches 'b\*'"),
        (select("a", "select 1", needs=["a*"]), r"steps.a.needs: No step matches 'a\*'"),
        (select("a", "select 1", needs=["*"]) + select("b", "select 1", needs=["*"]), "each other"),
    ],
)
def test_patterns_that_cannot_work_are_refused(define, text, said):
    with pytest.raises(InputError, match=said):
        define(text)


def test_a_run_does_not_import_the_parser(define):
    define(select("a", "select 1") + select("b", "select * from a") + job("j", "b"))
    code = (
        "import sys; from core.store.workspace import Workspace\n"
        "from tests.support.steps import run_now\n"
        "print(run_now(Workspace.open(), 'j').rows, 'sqlglot' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert said.split() == ["2", "False"]


PROGRAM = python("import os, sys; sys.exit(os.path.exists('broken'))")


def test_a_table_that_cannot_be_traced_is_as_old_as_the_programs_before_it(
    define, admin, workspace, clock, tmp_path
):
    define(step("make", 'sql = "create table theirs as select 1 as x"') + job("make", "make"))
    run_now(workspace, "make")
    reader = select("report", "select * from theirs", "mart") + job("report", "report")
    define(step("fill", PROGRAM, "fact") + job("fill", "fill") + reader, prune=True)
    assert run_now(workspace, "report").data_through is None
    assert "The age of fill is not known" in tables.listing(admin, "report")[0].evidence

    filled = run_now(workspace, "fill").data_through
    clock.advance(days=1)
    (tmp_path / "broken").touch()
    assert run_now(workspace, "fill").status == "failed"
    run = run_now(workspace, "report")
    assert (set(steps(workspace, run)), run.data_through) == ({"report"}, filled)
    assert tables.listing(admin, "report")[0].status == "blocked"


def test_which_steps_may_have_filled_a_table(define):
    graph = define(
        select("seen", "select 1")
        + step("early", PROGRAM)
        + step("called", 'sql = "select refresh_all()"', "fact")
        + step("after", PROGRAM, "mart", ["unsure"])
        + step("late", PROGRAM, "cube")
        + select("traced", "select * from seen, _bynine_tables, 'rates.csv'", "mart")
        + select("unsure", "select * from theirs", "mart")
        + select("told", "select * from theirs", "mart", ["early"])
        + select("half_told", "select * from theirs, seen", "fact", ["seen"])
    ).graph
    readers = ("traced", "unsure", "told", "half_told")
    assert {name: (set(graph.inputs[name]), set(graph.needs[name])) for name in readers} == {
        "traced": ({"seen"}, {"seen"}),
        "unsure": ({"early", "called"}, set()),
        "told": ({"early"}, {"early"}),
        "half_told": ({"seen", "early", "called"}, {"seen"}),
    }
