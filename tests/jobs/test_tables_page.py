"""The Tables page: the list, one table, its actions, and a super user's view."""

import pytest

from core.engine import in_process
from core.errors import ForbiddenError
from core.model.lineage import lineage_of
from core.services import runs, table_detail, tables
from core.store import problems
from core.store.runs import Status
from pages.widgets import navigation
from tests.support import lists
from tests.support.helpdesk import Helpdesk
from tests.support.steps import run_now

WORKSPACE = """
schedules.night = {{ at = "00:00", zone = "UTC" }}
sites.London = {{ zone = "Europe/London", jobs = ["build"] }}
sites.Lima = {{ zone = "America/Lima", jobs = ["other"] }}

steps.rates = {{ layer = "ods", select = "select 2 as rate" }}
steps.sales.layer = "fact"
steps.sales.select = "select range as id, nullif(range, {empty}) as amount from range({rows}), rates"
steps.sales.checks = {{ not_null = ["amount"], max_drop = "50%" }}
steps.totals = {{ layer = "mart", select = "select count(*) as n from sales" }}
steps.board = {{ layer = "cube", select = "from totals" }}
steps.staff = {{ layer = "ods", select = "select 1 as n", checks = {{ min_rows = 2, warn = ["min_rows"] }} }}
steps.headcount = {{ layer = "mart", select = "from staff", indicator = true }}
steps.unused = {{ layer = "ods", select = "select 1 as n" }}

jobs.build = {{ targets = ["totals"], trigger = "plan" }}
jobs.other = {{ targets = ["headcount"], trigger = "plan" }}
jobs.report = {{ targets = ["board"] }}
"""  # noqa: E501


@pytest.fixture
def build(define, workspace, clock):
    """Runs the job `build` a minute on, with this many sales, of which one may have no amount."""

    def run(rows, empty=-1):
        clock.advance(minutes=1)
        define(WORKSPACE.format(rows=rows, empty=empty))
        return run_now(workspace, "build")

    return run


@pytest.fixture
def opened_runs(monkeypatch):
    """The runs that a page went on to. An AppTest has no browser to go there."""
    found = []
    monkeypatch.setattr(navigation, "open_run", found.append)
    return found


def words(app):
    kinds = ("markdown", "caption", "error", "warning", "info")
    text = "\n".join(each.value for kind in kinds for each in app.get(kind))
    return text.replace("\\", "").replace("\u2060", "")


def press(app, label):
    [button] = (each for each in app.button if each.label == label)
    assert not button.click().run().exception


def test_the_list_is_worst_first_and_can_be_searched_and_filtered(build, open_page, workspace):
    build(10)
    run_now(workspace, "other")
    build(10, empty=7)

    app = open_page("tables")
    assert "**4 of 7 tables are not OK:** 1 failed, 2 blocked by an input and 1 never" in words(app)
    assert [(row["Table"], row["Status"], row["Why"]) for row in lists.rows(app)] == [
        ("sales", "✕ Failed", "sales failed"),
        ("board", "✕ Blocked", "sales failed"),
        ("totals", "✕ Blocked", "sales failed"),
        ("unused", "– Never built", ""),
        ("headcount", "✓ OK", ""),
        ("rates", "✓ OK", ""),
        ("staff", "✓ OK", "Warned by min_rows"),
    ]
    assert lists.column(app, "Age")[:2] == ["1 min", "Not known"]
    assert lists.column(app.text_input[0].input(" TA s").run(), "Table") == ["totals", "staff"]
    assert "No table matches" in words(app.text_input[0].input("nothing").run())
    assert lists.column(open_page("tables", job="build", status="blocked"), "Table") == ["totals"]


def test_one_table_shows_its_state_lineage_history_and_sites(build, open_page):
    first, second, failed = build(10), build(12), build(13, empty=7)

    app = open_page("tables", table="SALES")
    assert "through **Wed 12 Mar 2025 12:02 UTC**, 1 min ago. It has **12 rows**" in words(app)
    assert "not_null: 1 row with no amount." in words(app)
    assert lists.column(app, "Fed by", "feed it") == ["rates"]
    assert [(r["Read by"], r["Through"], r["Jobs"]) for r in lists.rows(app, "read it")] == [
        ("totals", "", "build, report"),
        ("board", "totals", "report"),
    ]
    assert lists.links(app, "read it")["board"] == "/tables?table=board"
    assert lists.rows(app, "Its checks")[0] == {
        "Check": "not_null",
        f"In run {failed.id}": "✕ Failed",
        "Found": "1 row with no amount.",
        "Passed": "2 of 3 runs",
        "Did not pass in runs": str(failed.id),
    }
    assert lists.rows(app, "offend") == [{"id": "7", "amount": "NULL"}]
    assert lists.column(app, "Column", "Its columns") == ["id", "amount"]
    assert lists.column(app, "Site", "sites that wait") == ["London"]
    assert [(r["Run"], r["Rows after"], r["Change"]) for r in lists.rows(app, "The runs")] == [
        (str(failed.id), "", ""),
        (str(second.id), "12", "+2"),
        (str(first.id), "10", ""),
    ]


def test_a_change_of_columns_is_dated_by_its_run(define, workspace, open_page):
    for query in ("select 1 as a, 2 as b", "select 1 as a, 2 as b", "select 'x' as a, 3 as c"):
        define(f'steps.t = {{ layer = "ods", select = "{query}" }}\njobs.j.targets = ["t"]')
        run = run_now(workspace, "j")
    [change] = lists.rows(open_page("tables", table="t"), "Changes to")
    assert change["Run"] == str(run.id)
    assert change["Change"] == (
        "Column c was added. Column b was dropped. Column a changed from INTEGER to VARCHAR."
    )


def test_a_job_and_its_runs_lead_to_their_tables(build, open_page):
    first, failed = build(10), build(13, empty=7)

    assert "**2 of 3 tables are not OK:**" in words(open_page("jobs", job="build"))
    app = open_page("history", run=str(failed.id))
    assert lists.column(app, "Found", "Each check")[0] == "1 row with no amount."
    assert lists.rows(app, "offend") == [{"id": "7", "amount": "NULL"}]
    assert lists.links(app, "steps")["sales"] == "/tables?table=sales"
    steps = lists.rows(open_page("history", run=str(first.id)), "steps")
    assert {row["Step"]: row["In the table"] for row in steps}["sales"] == "10"


def test_a_drop_is_offered_only_when_it_stopped_the_table(
    build, open_page, opened_runs, workspace, admin
):
    build(10)
    build(10, empty=7)
    labels = [each.label for each in open_page("tables", table="sales").button]
    assert "Rebuild" in labels and "Rebuild and allow the drop" not in labels

    build(2)
    app = open_page("tables", table="sales")
    assert "A run of **report** builds **sales** and 2 other tables" in words(app)
    app.selectbox(key="rebuild job sales True").select("build").run()
    assert "It does not rebuild board" in words(app)
    press(app, "Rebuild and allow the drop")
    press(app, "Rebuild and allow the drop")  # a double click
    [run_id] = set(opened_runs)
    assert in_process.finish(workspace, run_id).status is Status.SUCCEEDED
    steps = runs.detail(admin, run_id).steps
    assert [each.step for each in steps if each.status is Status.SUCCEEDED] == ["sales", "totals"]
    assert tables.listing(admin, "sales")[0].rows == 2


def test_a_loaded_table_can_be_verified_and_shows_its_sources_changes(
    workspace, define, tmp_path, open_page, opened_runs, admin
):
    Helpdesk(workspace, define, tmp_path / "helpdesk.db", "").put(1)
    run = run_now(workspace, "nightly")
    with workspace.store.write() as session:
        problems.report(
            session, "columns", "ods_tickets", "Column a is new.", workspace.now(), run.id
        )

    app = open_page("tables", table="ods_tickets")
    assert "equal to the source" in words(app) and "on the connection helpdesk" in words(app)
    press(app, "Dismiss")
    assert not app.info and lists.column(app, "Change", "Changes to") == ["Column a is new."]
    press(app, "Verify")
    assert runs.get(admin, opened_runs[0]).request["dataset"] == "tickets"
    press(open_page("tables"), "Verify all")
    assert runs.get(admin, opened_runs[1]).job == "verify everything"


def test_a_table_that_is_not_a_step_has_a_page_and_is_rebuilt_by_its_step(
    build, open_page, opened_runs, workspace, admin, request
):
    build(10)
    request.addfinalizer(lineage_of.cache_clear)
    lineage, name = lineage_of(workspace.definitions()), 'a "model" <b>'
    for derived in ("readers", "tables_of_job", "jobs_of_table", "in_order"):
        vars(lineage).pop(derived, None)
    lineage.step_of[name], lineage.inputs[name] = "totals", ("sales",)
    for built in lineage.tables_of_job.values():
        if "totals" in built:
            built.append(name)

    app = open_page("tables", table=name)
    assert "Built by the select step totals" in words(app)
    assert lists.graph_titles(app) == [["rates"], ["sales"], [name]]
    press(app, "Rebuild")
    assert runs.get(admin, opened_runs[0]).options == {"start_at": ["totals"]}


def test_a_super_user_sees_only_the_name_status_and_age_of_their_sites_tables(
    build, open_page, super_user
):
    build(10)
    build(10, empty=7)

    app = open_page("tables", super_user("London"))
    assert lists.rows(app) == [
        {"Table": "sales", "Status": "✕ Failed", "Age": "1 min"},
        {"Table": "totals", "Status": "✕ Blocked", "Age": "1 min"},
        {"Table": "rates", "Status": "✓ OK", "Age": "Under 1 min"},
    ]
    linked = open_page("tables", super_user("London"), table="sales")
    assert lists.column(linked, "Table") == ["sales"] and "amount" not in words(linked)
    # The indicator is hidden from an account that was not granted indicators.
    assert lists.column(open_page("tables", super_user("Lima")), "Table") == ["staff"]
    assert "wait for no table" in words(open_page("tables", super_user()))
    with pytest.raises(ForbiddenError):
        table_detail.detail(super_user("London"), "sales")


def test_an_empty_workspace_and_an_unknown_table_get_a_message(build, open_page, monkeypatch):
    monkeypatch.setattr(navigation, "page_link", lambda *arguments, **query: None)
    assert "There are no tables yet" in words(open_page("tables"))
    build(1)
    assert "'sales'" in words(open_page("tables", table="sale"))
    assert "It has never been built" in words(open_page("tables", table="unused"))
