"""Failures stay small, and a run or a rerun may do part of its job."""

import pytest

from core.errors import InputError
from core.services import jobs, problems, runs, warehouse
from core.services.runs import RunOptions
from tests.support.engine import job, step, steps
from tests.support.servers import on_both_stores

BROKEN = step("a", 'select = "select nothing"')
MENDED = step("a", 'select = "select 1 as x"')
PIPELINE = (
    step("b", 'select = "select 1 as y"')
    + step("dim_a", 'select = "select * from a"', "dimension")
    + step("mart_a", 'select = "select * from dim_a, b"', "mart")
    + step("mart_b", 'select = "select * from b"', "mart")
    + job("j", "mart_*")
)


@pytest.fixture
def did(admin, workspace):
    """Finishes a run, and gives its status and the steps that it tried."""

    def finish(run):
        status = runs.finish(admin, run.id).status
        return status, {name for name, each in steps(workspace, run).items() if each.attempts}

    return finish


def start(admin, **options):
    return jobs.start(admin, "j", options=RunOptions(**options))


@on_both_stores
def test_a_failure_stops_only_what_reads_it(define, admin, did):
    define(BROKEN + PIPELINE)
    assert did(start(admin)) == ("failed", {"a", "b", "mart_b"})
    assert warehouse.query(admin, "select * from mart_b").rows == [(1,)]


@pytest.mark.parametrize(
    "body",
    [
        'sql = "select * from b"',
        'command = ["anything"]',
        'select = "select * from b, a_view"',
        "select = \"select * from query_table('b')\"",
        'select = "select * from b, dim_a"',
    ],
)
def test_a_step_that_may_read_a_failure_is_skipped(define, admin, did, body):
    later = step("c", body, "mart", ["b"]) + step("d", 'select = "select * from c"', "cube")
    define(BROKEN + PIPELINE.replace('"mart_*"', '"mart_a", "d"') + later)
    assert did(start(admin)) == ("failed", {"a", "b"})


def test_only_and_from(define, admin, workspace, clock, did):
    define(MENDED + PIPELINE)
    first = runs.finish(admin, start(admin).id)
    clock.advance(hours=1)
    assert did(only := start(admin, only=["b", "mart_b"])) == ("succeeded", {"b", "mart_b"})
    assert runs.get(admin, only.id).data_through == first.data_through
    assert steps(workspace, only)["mart_a"].reused_from == first.id
    assert did(rest := start(admin, start_at="a")) == ("succeeded", {"a", "dim_a", "mart_a"})
    assert runs.get(admin, rest.id).data_through == clock.now
    assert jobs.timings(admin)["j"].runtimes.count == 1


def test_from_includes_a_later_step_that_names_no_inputs(define, admin, did):
    later = step("any", 'sql = "select 1"', "cube") + step("of_b", 'sql = "from b"', "cube")
    define(MENDED + PIPELINE.replace('"mart_*"', '"*"') + later)
    did(start(admin))
    assert did(start(admin, start_at="dim_a")) == ("succeeded", {"dim_a", "mart_a", "any"})


def test_a_partial_run_claims_nothing_for_steps_that_never_ran(define, admin):
    define(MENDED + PIPELINE)
    run = runs.finish(admin, start(admin, only="b").id)
    assert (run.status, run.data_through) == ("succeeded", None)


def test_a_partial_run_mends_a_failure_only_once_its_steps_are_done(define, admin, did):
    define(BROKEN + PIPELINE)
    did(failed := start(admin))
    define(MENDED)
    for name, health, kind in (("b", "failed", "failed"), ("a", "blocked", "not_rebuilt")):
        did(start(admin, only=name))
        assert jobs.statuses(admin)[0].health == health
        assert [(each.kind, each.run) for each in problems.listing(admin)] == [(kind, failed.id)]
    did(start(admin, start_at="dim_a"))
    assert not jobs.statuses(admin)[0].is_failing


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"only": "dim_b"}, "The job 'j' has no step 'dim_b'. Did you mean 'dim_a'"),
        ({"start_at": "x*"}, "has no step 'x"),
        ({"only": "a", "start_at": "b"}, "not both"),
    ],
)
def test_steps_that_cannot_be_meant_are_refused(define, admin, options, said):
    define(MENDED + PIPELINE)
    with pytest.raises(InputError, match=said):
        start(admin, **options)
    assert runs.history(admin) == []


def test_a_rerun_redoes_steps_whose_definition_changed(define, admin, did):
    define(BROKEN + PIPELINE)
    did(run := start(admin))
    define(step("b", 'select = "select 1 as y"\nretries = 1'))
    assert did(again := runs.rerun(admin, run.id)) == ("failed", {"a"})
    define(MENDED + step("b", 'select = "select 2 as y"'))
    assert did(runs.rerun(admin, again.id)) == (
        "succeeded",
        {"a", "b", "dim_a", "mart_a", "mart_b"},
    )
    assert warehouse.query(admin, "select * from mart_b").rows == [(2,)]


def test_a_rerun_from_a_step_also_finishes_the_rest(define, admin, did):
    define(BROKEN + PIPELINE)
    did(run := start(admin))
    options = RunOptions(start_at="mart_b")
    again = runs.rerun(admin, run.id, options)
    assert runs.rerun(admin, run.id, options).id == again.id
    define(MENDED)
    assert did(again) == ("succeeded", {"a", "dim_a", "mart_a", "mart_b"})
    assert [each.id for each in runs.detail(admin, run.id).reruns] == [again.id]
    assert did(runs.rerun(admin, again.id, options)) == ("succeeded", {"mart_b"})


def test_the_rerun_of_a_partial_run_stays_partial(define, admin, did):
    define(BROKEN + PIPELINE)
    assert did(run := start(admin, only=["a", "b"])) == ("failed", {"a", "b"})
    define(MENDED)
    assert did(runs.rerun(admin, run.id)) == ("succeeded", {"a"})


def test_a_run_that_was_cancelled_before_its_turn_is_rerun_as_it_was_asked(define, admin, did):
    define(BROKEN + PIPELINE)
    did(failed := start(admin))
    rerun = runs.cancel(admin, runs.rerun(admin, failed.id).id)
    assert did(runs.rerun(admin, rerun.id)) == ("failed", {"a"})
    part = runs.cancel(admin, start(admin, start_at="mart_b").id)
    assert did(runs.rerun(admin, part.id)) == ("succeeded", {"mart_b"})


def test_the_commands(define, bynine):
    define(MENDED + PIPELINE)
    said = bynine("run", "j", "--only", "a", "--only", "dim_*", "--json")
    assert (said["status"], said["rows"]) == ("succeeded", 2)
    assert bynine("rerun", str(said["run"]), "--from", "b", "--json")["rows"] == 3
    assert "has no step 'c'" in bynine("run", "j", "--from", "c", status=2)
