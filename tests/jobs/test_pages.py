import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from core.model.requests import ExtractRequest
from core.model.steps import Layer, SelectStep
from core.services import jobs, runs
from core.store import rollups
from core.store.runs import Status
from pages.charts import graph
from tests.support import lists
from tests.support.classic import CLASSIC
from tests.support.past_runs import FINANCE, add_finance_run, add_run
from tests.support.steps import run_now


def click(app, label):
    (button,) = (each for each in app.button if each.label.replace("\\", "") == label)
    assert not button.click().run().exception


@pytest.mark.parametrize(
    ("name", "said"),
    [("jobs", "no jobs"), ("history", "Nothing has run"), ("indicators", "no indicators")],
)
def test_an_empty_page_says_what_to_do(open_page, name, said):
    assert said in open_page(name).info[0].value


def test_running_pausing_and_taking_advice(open_page, admin, define, workspace, clock):
    define(CLASSIC + FINANCE)
    add_finance_run(workspace, clock() - timedelta(hours=9), waited=20, earlier=250)
    app = open_page("jobs")
    assert "it takes 4 h 40 min" in app.warning[0].value
    assert [each.value for each in app.metric] == ["3 h 40 min", "20 min", "40 min"]

    click(app, "Load transactions as its files come")
    assert workspace.definitions().jobs["transactions"].trigger.delay == timedelta(minutes=5)
    click(app, "Pause")
    assert jobs.next_starts(admin, "finance") == []
    click(app, "Run now")
    assert runs.history(admin)[0].status == "queued"


def test_taking_the_rate_advice(open_page, admin, define, workspace, clock):
    define(CLASSIC + FINANCE)
    jobs.set_trigger(admin, "finance", {"every": "5m"})
    add_run(workspace, "finance", clock(), 4)
    app = open_page("jobs")
    click(app, "Run every 10m")
    assert workspace.definitions().jobs["finance"].trigger.every == timedelta(minutes=10)
    assert not app.warning


def test_paging_and_filtering_the_history(open_page, workspace, clock):
    for number in range(52):
        add_run(workspace, "a", clock(), status=Status.SUCCEEDED if number else Status.FAILED)
    app = open_page("history")
    assert "1 of 52 runs failed" in app.markdown[0].value
    click(app, "Next")
    assert lists.column(app, "Status") == ["✓ Succeeded", "✕ Failed"]
    app.selectbox(key="status").select("Failed").run()
    assert lists.column(app, "Status") == ["✕ Failed"]


def test_a_failed_run_shows_why_and_can_be_rerun_then_cancelled(
    open_page, admin, define, workspace, clock
):
    define(CLASSIC + FINANCE)
    steps = {
        "ledger": (0, 1),
        "accounts": (1, 2, {"status": Status.FAILED, "error": "Oops"}),
    }
    run = add_run(
        workspace,
        "finance",
        clock(),
        steps=steps,
        status=Status.FAILED,
        error="![x](y)",
        warnings=["It is empty"],
    )
    app = open_page("history", run=str(run.id))
    assert (app.error[0].value, app.warning[0].value) == (r"\!\[x\]\(y\)", "It is empty")
    click(app, "Rerun from the failed step")
    assert runs.get(admin, int(app.query_params["run"][0])).rerun_of == run.id
    click(app, "Cancel the run")
    assert [each.status for each in runs.history(admin)] == ["cancelled", "failed"]


def test_the_summary_says_when_it_leaves_routine_runs_out(
    open_page, admin, define, workspace, clock
):
    define(CLASSIC + FINANCE)
    jobs.set_trigger(admin, "finance", {"every": "5m"})
    for status in (Status.SUCCEEDED, Status.SUCCEEDED, Status.FAILED):
        add_run(workspace, "finance", clock(), status=status)
    assert open_page("history").markdown[0].value == (
        "**1 of 1 run failed** in the last 24 hours, leaving out routine runs that succeeded."
    )


def test_a_removed_job_is_not_mistaken_for_another(open_page, define, workspace, clock):
    define(CLASSIC + FINANCE)
    run = add_run(workspace, "gone", clock(), status=Status.FAILED)
    add_run(workspace, "finance", clock())
    app = open_page("history", run=str(run.id))
    assert "has since been removed" in app.caption[0].value
    assert [each.label for each in app.button] == ["All runs"] and not app.get("page_link")
    app = open_page("jobs", job="gone")
    assert "There is no job **gone**" in app.warning[0].value and not app.button
    assert lists.column(open_page("history", job="gone"), "Job") == ["gone"]


def test_a_run_shows_its_proofs(open_page, define, workspace, clock):
    define(CLASSIC + FINANCE)
    proofs = {"proofs": {f"t{n}": f"{n} rows, equal to the source" for n in range(12)}}
    run = add_run(workspace, "finance", clock(), steps={"ledger": (0, 1, {"details": proofs})})
    app = open_page("history", run=str(run.id))
    assert "**t9**: 9 rows" in app.markdown[1].value and "t10" not in app.markdown[1].value
    assert app.expander[0].label == "And 2 more tables"


def test_each_way_to_rerun(open_page, admin, define, workspace, clock):
    define(CLASSIC + FINANCE)
    refused = {"status": Status.FAILED, "error": "If that is meant, use --allow-drop."}
    steps = {"ledger": (0, 1), "accounts": (1, 2, refused)}
    run = add_run(workspace, "finance", clock(), steps=steps, status=Status.FAILED)
    for label in ("Rerun from the extract", "Rerun and allow the removal"):
        click(open_page("history", run=str(run.id)), label)
    app = open_page("history", run=str(run.id))
    click(app.selectbox(key=f"rerun_step_{run.id}").select("accounts").run(), "Rerun")
    assert [each.options for each in runs.history(admin)[-2::-1]] == [
        {"start_at": ["ledger"]},
        {"allow_drop": True, "drop_only": ["accounts"]},
        {"start_at": ["accounts"]},
    ]
    labels = [each.label for each in open_page("history", run=str(run.id)).button]
    assert sum(label.startswith("It was rerun as run") for label in labels) == 3
    assert lists.column(open_page("history"), "Note")[-1] == "Rerun as run 4."


def test_running_part_of_a_job_whose_cron_line_is_in_words(open_page, admin, define):
    define(CLASSIC + FINANCE)
    jobs.set_trigger(admin, "finance", {"cron": "5 20 * * 1-5", "zone": "Europe/London"})
    app = open_page("jobs")
    assert lists.column(app, "Trigger") == ["At 20:05 on Monday through Friday, London time"]
    app.multiselect(key="part_steps_finance").select("accounts")
    click(app.checkbox(key="part_onward_finance").uncheck().run(), "Run these steps")
    assert runs.history(admin)[0].options == {"only": ["accounts"]}


def test_an_extract_shows_its_window_and_can_be_repeated(
    open_page, admin, define, workspace, tmp_path
):
    with closing(sqlite3.connect(tmp_path / "source.db")) as source, source:
        source.execute("CREATE TABLE t (id INTEGER, at TIMESTAMP)")
        source.execute("INSERT INTO t VALUES (1, '2025-03-10 10:00:00')")
    define(
        '[connections.c]\nurl = "sqlite:///source.db"\n'
        '[datasets.t]\nconnection = "c"\ntable = "t"\ncursor = "at"'
    )
    run = run_now(workspace, ExtractRequest(datasets="t", kind="last_days", days=1))
    app = open_page("history", run=str(run.id))
    [step] = lists.rows(app, "steps")
    assert (step["Rows"], step["Window"]) == ("1", "2025-03-10 00:00:00 to 2025-03-12 00:00:00 UTC")
    click(app, "Repeat this extract")
    assert [each.request["days"] for each in runs.history(admin)] == [1, 1]


def test_pruned_runs_show_as_daily_totals(open_page, define, workspace, clock):
    define(CLASSIC + FINANCE)
    *old, _ = [add_run(workspace, "finance", clock(), minutes) for minutes in (10, 20, 1)]
    with workspace.store.write() as session:
        rollups.fold(session, old)
    [totals] = lists.rows(open_page("history", job="finance"), "Daily totals")
    assert [*totals.values()][:5] == ["2025-03-12", "✓ Succeeded", "2", "15 min", "20 min"]


@pytest.mark.parametrize("given", ["abc", "7", "9" * 30])
def test_a_run_that_does_not_exist_gets_a_message(open_page, given):
    assert given in open_page("history", run=given).error[0].value


def test_a_graph_of_hundreds_of_steps_stays_small_and_shows_the_failure():
    layers = list(Layer)
    steps = {
        f"s{n}": SelectStep(layer=layers[n // 100], needs=[f"s{n - 100}"] * (n >= 100), select="x")
        for n in range(500)
    }
    states = dict.fromkeys(steps, "succeeded") | {"s250": "failed"}
    drawn = graph.of_job(steps, states, {}, critical=[], focus=None)
    titles = [[box.title for box in column.boxes] for column in drawn.columns]
    assert titles == [*[["100 steps"]] * 2, ["99 steps", "s250"], *[["100 steps"]] * 2]
    focused = graph.of_job(steps, states, {}, critical=[], focus="s207")
    assert graph.Arrow("s107", "s207") in focused.arrows


def test_a_shared_box_that_both_feeds_and_needs_a_failed_step_is_drawn():
    steps = {
        f"s{n}": SelectStep(layer=Layer.FACT, needs=[f"s{n - 1}"] * (n > 0), select="x")
        for n in range(20)
    }
    states = dict.fromkeys(steps, "succeeded") | {"s7": "failed"}
    drawn = graph.of_job(steps, states, {}, critical=[], focus=None)
    first, second = (column.boxes[0] for column in drawn.columns)
    assert {first.title, second.title} == {"19 steps", "s7"}
    assert drawn.arrows == [graph.Arrow(first.id, second.id)]
