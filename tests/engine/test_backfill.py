"""A range of days is done again, and nothing else moves."""

from datetime import date

import pytest

from core.engine import run_state, step_state
from core.errors import InputError
from core.services import audit, backfills, jobs, problems, runs, tables
from core.steps.context import Outcome
from core.warehouse import WriterLease, opened
from tests.support.clock import at
from tests.support.engine import job, python, step, steps
from tests.support.steps import queue, run_now

NOTE = (
    'sql = "create table if not exists seen (a text, b text);'
    " insert into seen select '{start}', '{end}' from source\""
)
PIPELINE = (
    'schedules.night = { at = "00:00", zone = "UTC" }\nsites.Oslo = { zone = "Europe/Oslo" }\n'
    + step("source", 'select = "select 1 as n"')
    + step("facts", NOTE, "fact")
    + step("mart", 'select = "select * from seen"', "mart")
    + step("cube", python("import os, sys; sys.exit(os.path.exists('broken'))"), "cube", ["source"])
    + job("nightly", "mart", "cube", trigger='"plan"')
    + job("plain", "source")
)
FIRST, LAST = date(2025, 3, 1), date(2025, 3, 2)
DAYS = (at("2025-03-01T00:00Z"), at("2025-03-03T00:00Z"))


@pytest.fixture
def backfill(admin, define, workspace, clock):
    define(PIPELINE)
    assert run_now(workspace, "nightly").error is None
    clock.advance(hours=1)
    return lambda *only: runs.finish(admin, backfills.start(admin, "nightly", FIRST, LAST, only).id)


def ages(admin):
    return {each.table: (each.status, each.data_through) for each in tables.listing(admin)}


def test_the_days_are_done_again_and_nothing_else_moves(backfill, admin, workspace, clock):
    before = ages(admin)
    run = backfill()
    done = steps(workspace, run)
    assert (run.status, run.data_through, set(done)) == (
        "succeeded",
        None,
        {"facts", "mart", "cube"},
    )
    assert (done["cube"].window_start, done["cube"].window_end) == DAYS
    with opened(workspace.warehouse_url, WriterLease()) as warehouse:
        assert warehouse.rows("SELECT * FROM mart ORDER BY a") == [
            ("0001-01-01T00:00:00+00:00", "2025-03-12T12:00:00+00:00"),
            ("2025-03-01T00:00:00+00:00", "2025-03-03T00:00:00+00:00"),
        ]
    assert ages(admin) == before
    assert tables.listing(admin, "mart")[0].rows == 2
    assert runs.history(admin, runs.RunFilter(job="nightly"))[0].id == run.id
    assert jobs.statuses(admin, "nightly")[0].last.id == 1
    [entry] = [e for e in audit.entries(admin, audit.AuditFilter()) if e.action == "backfill"]
    assert (entry.details["from"], entry.details["to"]) == ("2025-03-01", "2025-03-02")

    assert set(steps(workspace, backfill("facts"))) == {"facts", "mart"}
    facts = steps(workspace, run_now(workspace, "nightly"))["facts"]
    assert (facts.window_start, facts.window_end) == (at("2025-03-12T12:00Z"), clock())


def test_another_jobs_window_reaches_back_to_the_days(backfill, define, workspace, clock):
    define(step("export", python("pass"), "cube", ["mart"]) + job("weekly", "export"))
    run_now(workspace, "weekly")
    clock.advance(hours=1)
    backfill()
    done = steps(workspace, run_now(workspace, "weekly"))
    assert (done["facts"].window_start, done["export"].window_start) == (
        at("2025-03-12T13:00Z"),
        DAYS[0],
    )
    assert steps(workspace, run_now(workspace, "weekly"))["export"].window_start == clock()


def test_a_failure_holds_nothing_back_and_a_rerun_carries_on(backfill, admin, workspace, tmp_path):
    before = ages(admin)
    (tmp_path / "broken").touch()
    run = backfill()
    assert run.error.startswith("cube: ") and ages(admin) == before
    assert [(p.kind, p.sites) for p in problems.listing(admin)] == [("request_failed", [])]
    (tmp_path / "broken").unlink()
    done = steps(workspace, runs.finish(admin, runs.rerun(admin, run.id).id))
    assert [done[name].status for name in ("facts", "cube")] == ["skipped", "succeeded"]
    assert (done["cube"].window_start, done["cube"].window_end) == DAYS
    assert problems.listing(admin) == []


def test_it_gives_way_after_its_current_step(admin, define, workspace, clock):
    defined, order = define(PIPELINE), []

    def start(session):
        return [
            run_state.start_step(workspace, session, "worker", each.run_id, each.step)
            for each in list(step_state.startable(session, defined, clock(), 4))
        ]

    backfills.start(admin, "nightly", FIRST, LAST)
    with workspace.store.write() as session:
        run_state.expand(workspace, session, *run_state.next_up(session, clock()))
        [current] = start(session)
    queue(workspace, "nightly")
    with workspace.store.write() as session:
        [nightly] = run_state.next_up(session, clock())
        run_state.own(session, nightly, "worker")
        run_state.expand(workspace, session, nightly)
        run_state.end_step(session, *start(session), Outcome())
        assert start(session) == []  # the backfill has the lock on `facts`
        run_state.end_step(session, current, Outcome())
        while attempts := start(session):
            for each in attempts:
                order.append((each.run.kind, each.step.step))
                run_state.end_step(session, each, Outcome())
    assert order == [("job", name) for name in ("facts", "mart", "cube")] + [
        ("backfill", name) for name in ("mart", "cube")
    ]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        (("nightly", LAST, FIRST), "reversed"),
        (("nightly", FIRST, date(2025, 3, 13)), "has not begun"),
        (("nightly", FIRST, LAST, ["mart"]), "no sql, command or dbt step 'mart'"),
        (("plain", FIRST, LAST), "nothing to backfill"),
        (("nighty", FIRST, LAST), "nightly"),
    ],
)
def test_what_cannot_be_done_is_refused(admin, define, asked, said):
    define(PIPELINE)
    with pytest.raises(InputError, match=said):
        backfills.start(admin, *asked)
    assert runs.history(admin) == []


def test_by_command(define, bynine):
    define(PIPELINE)
    days = ("--from", "2025-03-01", "--to", "2 March 2025")
    found = bynine("backfill", "nightly", *days, "--only", "cube", "--json")
    assert (found["kind"], found["status"], found["data_through"]) == (
        "backfill",
        "succeeded",
        None,
    )
