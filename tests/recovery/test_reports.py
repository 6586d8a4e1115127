"""An episode on the pages, in commands and on a real worker. See `company` for the times."""

from datetime import timedelta

from core.services import problems, runs
from tests.jobs.conftest import open_page  # noqa: F401
from tests.support import lists
from tests.support.clock import at
from tests.support.databases import Database
from tests.support.engine import all_runs
from tests.support.processes import wait_for
from tests.support.steps import run_now


def said(app):
    return " ".join(each.value for each in (*app.markdown, *app.caption))


def test_pages_and_problems_say_when_the_next_try_is(down, admin, open_page):  # noqa: F811
    down.run_until("2025-03-11T16:10Z")
    first = down.runs()[0]
    words = "A source could not be read, so bynine tries again on Tue 11 Mar 2025 16:15"
    assert f"**Recovering run {first.id}.** {words}" in said(open_page("jobs"))
    assert words in said(open_page("history", run=str(first.id)))
    assert lists.column(open_page("history"), "Note")[0].startswith("Recovering, with 3 tries")
    assert [each.next_try_at for each in problems.listing(admin)] == [at("2025-03-11T16:15Z")]


def test_history_shows_the_tries_as_one_episode(down, admin, open_page):  # noqa: F811
    down.run_until("2025-03-11T16:02Z")
    down.faults.clear()
    down.run_until("2025-03-11T18:00Z")
    first, failed, last = down.runs()
    app = open_page("history")
    assert "1 of 2 runs failed" in said(app)
    notes = lists.column(app, "Note")
    assert len(notes) == 2
    assert notes[0].startswith(f"Recovered by run {last.id}, on try 2.")
    for run in (first, failed):
        app = open_page("history", run=str(run.id))
        assert "bynine recovered by itself** on try 2" in said(app)
        assert [row["Note"] for row in lists.rows(app, "recovery runs")] == [
            "It brought all that was owed",
            "orders: The server is down.",
        ]
    assert runs.RunReport.of(last).recovers == first.id


def test_a_try_that_succeeds_on_old_data_is_not_called_a_recovery(company, open_page):  # noqa: F811
    company.faults["orders"] = "2025-03-11T14:00Z"
    company.run_until("2025-03-12T00:10Z")
    assert lists.column(open_page("history"), "Note")[1].startswith("Recovery ended after 28 tries")


def test_a_worker_that_starts_later_makes_the_try(live, define, start_worker, tmp_path):
    define(
        'connections.shop.url = "sqlite:///shop.db"\n'
        'datasets.t = { connection = "shop", table = "t" }\n'
        'steps.t = { layer = "ods", extract = "t" }\n'
        'jobs.load = { targets = ["t"], recover = true }\n'
    )
    real_clock = live.now
    live.now = lambda: real_clock() - timedelta(minutes=1)
    failed = run_now(live, "load")
    live.now = real_clock
    Database("sqlite", f"sqlite:///{tmp_path / 'shop.db'}").fill(3)
    start_worker()
    wait_for(lambda: all_runs(live)[-1].status == "succeeded", "the recovery run")
    assert [(run.recovers, run.rows) for run in all_runs(live)] == [(None, None), (failed.id, 3)]
