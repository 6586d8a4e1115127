"""A job's grid of runs, and a run's log, times and buttons."""

from datetime import UTC, datetime, timedelta

import pytest

from core.services import jobs, run_grid, runs
from core.store.runs import LogLine, Status
from core.timing.dates import show, shown_in
from pages.widgets import viewer
from tests.support import lists
from tests.support.classic import CLASSIC
from tests.support.past_runs import FINANCE, add_run

FAILED = {"status": Status.FAILED, "error": "Oops"}


@pytest.fixture
def finance(define, workspace, clock):
    """Adds a run of the job, so many days ago."""
    define(CLASSIC + FINANCE)
    return lambda days=0, **fields: add_run(
        workspace, "finance", clock() - timedelta(days), **fields
    )


def add_log(workspace, run, lines):
    with workspace.store.write() as session:
        session.add_all(
            LogLine(run_id=run.id, step=step, at=run.started_at, text=text) for step, text in lines
        )


def test_the_grid_has_each_step_of_each_run_and_links_to_its_log(open_page, finance):
    finance(2, steps={"ledger": (0, 1, {"rows": 5}), "accounts": (1, 3)})
    finance(1, status=Status.SKIPPED)
    finance(0, steps={"ledger": (0, 2, FAILED)}, status=Status.FAILED)
    app = open_page("jobs")
    rows = {row.pop("Step"): list(row.values()) for row in lists.rows(app, "recent runs")}
    assert rows["Whole run"] == ["Run 1: Succeeded, 3 min", "Run 3: Failed, 2 min"]
    assert rows["accounts"] == ["accounts in run 1: Succeeded, 2 min", ""]
    failure = "ledger in run 3: Failed, 2 min"
    assert rows["ledger"] == ["ledger in run 1: Succeeded, 1 min, 5 rows", failure]
    assert lists.links(app, "recent runs")[failure].endswith("history?run=3&view=Log&step=ledger")


def test_the_grid_keeps_the_newest_runs(admin, finance):
    ids = [finance(days).id for days in range(20, 0, -1)]
    assert [run.id for run in run_grid.of_job(admin, "finance").runs] == ids[-14:]


def test_a_long_grid_has_its_failed_steps_first_and_a_search(open_page, define, workspace, clock):
    steps = "".join(f'[steps.s{n:02}]\nlayer = "ods"\nselect = "select 1"\n' for n in range(30))
    define(steps + '[jobs.all]\ntargets = ["s*"]')
    add_run(workspace, "all", clock(), steps={"s00": (0, 1), "s29": (0, 1, FAILED)})
    app = open_page("jobs")
    assert lists.column(app, "Step", "recent runs")[:3] == ["Whole run", "s29", "s00"]
    app.text_input[0].set_value("S17").run()
    assert lists.column(app, "Step", "recent runs") == ["Whole run", "s17"]


def test_a_search_reaches_lines_that_are_too_old_to_show(open_page, admin, workspace, finance):
    run = finance(steps={"ledger": (0, 1), "accounts": (1, 2)})
    lines = [("ledger", "Disk 100% full"), ("accounts", "disk is fine")]
    add_log(workspace, run, lines + [("ledger", "100 rows")] * 600)
    assert [line.text for line in runs.log(admin, run.id, search="100%")] == ["Disk 100% full"]

    app = open_page("history", run=str(run.id), view="Log", step="ledger")
    assert "Disk" not in app.code[0].value
    app.text_input(key="search").set_value("disk").run()
    assert app.code[0].value.endswith("ledger  Disk 100% full") and "fine" not in app.code[0].value
    app.text_input(key="search").set_value("nowhere").run()
    assert not app.code and "No line has" in app.caption[-1].value


def test_the_history_takes_both_dates_and_includes_them(open_page, finance):
    for days in (3, 2, 1, 0):
        finance(days)
    app = open_page("history", **{"from": "2025-03-10", "until": "2025-03-11"})
    assert lists.column(app, "Run") == ["3", "2"]


def test_a_run_is_cancelled_from_its_job(open_page, admin, finance):
    run = jobs.start(admin, "finance")
    app = open_page("jobs")
    assert not app.button(key=f"cancel_{run.id}").click().run().exception
    assert runs.get(admin, run.id).status == "cancelled"
    assert "Cancel the run" not in [each.label for each in app.button]


CHECK = {"table": "accounts", "name": "unique", "status": "failed", "text": "2 rows", "sample": []}
DBT_TEST = {"name": "unique", "kind": "test", "status": "fail", "seconds": 0, "message": ""}


@pytest.mark.parametrize(
    ("details", "first"),
    [
        ({"checks": [CHECK]}, "Rerun from the extract"),
        ({"dbt": [DBT_TEST]}, "Rerun from the extract"),
        ({}, "Rerun from the failed step"),
    ],
)
def test_after_a_failed_check_the_main_button_loads_again(open_page, finance, details, first):
    steps = {"ledger": (0, 1), "accounts": (1, 2, FAILED | {"details": details})}
    app = open_page("history", run=str(finance(steps=steps, status=Status.FAILED).id))
    primary = [each.label for each in app.button if each.proto.type == "primary"]
    assert primary == [first, "Rerun"]  # the second is inside "Rerun from a step"


def test_a_runs_page_has_one_zone_and_says_what_was_not_compared(open_page, finance, monkeypatch):
    monkeypatch.setattr(viewer, "zone", lambda: "Europe/Berlin")
    at = datetime(2025, 3, 11, 23, 30, tzinfo=UTC)
    details = {
        "proofs": {"a": f"equal at {show(at, 'UTC')}"},
        "not_compared": {"b": "Other rows were not compared"},
    }
    step = {"details": details, "window_start": at - timedelta(1), "window_end": at}
    app = open_page("history", run=str(finance(steps={"ledger": (0, 1, step)}).id))
    said = app.markdown[1].value.replace("\N{WORD JOINER}", "").replace("\\", "")
    assert said.splitlines() == [
        "- **b**: Other rows were not compared",
        "- **a**: equal at Wed 12 Mar 2025 00:30 Berlin",
    ]
    assert lists.column(app, "Window") == ["2025-03-11 00:30:00 to 2025-03-12 00:30:00 Berlin"]


@pytest.mark.parametrize("text", ["Mon 31 Feb 2025 09:00 UTC", "Fri 31 Dec 9999 23:59 UTC"])
def test_text_that_only_looks_like_a_time_is_left_alone(text):
    assert shown_in(text, "Asia/Tokyo") == text
