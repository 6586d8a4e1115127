from datetime import UTC, datetime

from playwright.sync_api import expect

from core.engine import submit
from core.warehouse import WriterLease, opened
from tests.support import lists
from tests.support.browser import settled
from tests.support.helpdesk import Helpdesk
from tests.support.steps import run_now

STEPS = """
[steps.tickets]
layer = "ods"
select = "select 1234 as n"
[steps.open_tickets]
layer = "mart"
needs = ["tickets"]
select = "select n as value from tickets"
indicator = true
[jobs.first]
targets = ["tickets"]
[jobs.nightly]
targets = ["open_tickets"]
"""


def open_row(page, row, until):
    lists.table(page).locator("tbody").nth(row).locator("td").first.click()
    expect(until).to_be_visible()


def test_a_job_is_run_followed_and_found_in_the_history(visit, define):
    define(STEPS)
    page = visit("jobs")
    graph = page.get_by_role("group", name="The job's steps")
    open_row(page, 1, until=graph.filter(has_text="open_tickets"))
    expect(page.get_by_text("2 never built")).to_be_visible()
    page.get_by_role("button", name="Run now").dblclick()
    expect(graph.get_by_text("Succeeded")).to_have_count(2)
    expect(page.get_by_role("link", name="Run 1: Succeeded")).to_have_count(3)
    expect(page.get_by_text("never built")).to_have_count(0)

    page.get_by_role("link", name="All its runs").click()
    expect(page.get_by_text("1 run in the last 24 hours")).to_be_visible()
    expect(page.locator("td", has_text="nightly")).to_have_count(1)
    open_row(page, 0, until=page.get_by_role("heading", name="Run 1 of nightly"))
    assert "run=1" in page.url


def test_an_indicator_is_given_a_job_and_appears_by_itself(visit, define, workspace):
    define(STEPS)
    page = visit("indicators")
    page.get_by_role("button", name="Choose intervals").click()
    expect(page.get_by_text("Its job runs 2 steps")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_test_id("stMetricValue")).to_have_text("1,234")
    expect(page.get_by_text("1 of 1 indicator is live")).to_be_visible()

    page.get_by_role("button", name="Choose intervals").click()
    page.get_by_role("button", name="Remove its job").click()
    expect(page.get_by_text("no longer refreshes open_tickets")).to_be_visible()
    assert "open_tickets" in workspace.definitions().jobs
    page.get_by_role("button", name="Remove its job anyway").click()
    expect(page.get_by_text("No indicator is live")).to_be_visible()


def test_back_takes_one_press_and_keeps_the_filters(visit, define, workspace):
    define(STEPS)
    run_now(workspace, "nightly")
    page = visit("jobs?job=nightly")
    page.get_by_role("link", name="All its runs").click()
    heading, summary = page.get_by_role("heading", name="Run 1"), page.get_by_text("last 24 hours")
    expect(summary).to_be_visible()
    open_row(settled(page), 0, until=heading)
    settled(page).go_back()
    expect(summary).to_be_visible()
    assert settled(page).url.endswith("history?job=nightly")
    page.go_forward()
    page.get_by_role("link", name="Open the job").click()
    expect(page.get_by_role("button", name="Run now")).to_be_visible()
    settled(page).go_back()
    expect(heading).to_be_visible()


def test_the_trigger_dialog_forgets_when_abandoned_and_refuses_when_stale(visit, define, workspace):
    cron = '[jobs.first]\ntargets = ["tickets"]\ntrigger = { cron = "%s", zone = "UTC" }'
    define(STEPS)
    define(cron % "5 20 * * *")
    page = visit("jobs")
    change, line = (
        page.get_by_role("button", name="Change the trigger"),
        page.get_by_label("Minute"),
    )
    change.click()
    line.fill("* * * * *")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Every minute.")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    change.click()
    expect(line.first).to_have_value("5 20 * * *")
    expect(line).to_have_count(1)  # Streamlit leaves the old field until the new form is drawn
    define(cron % "0 6 * * *")
    line.fill("0 9 * * *")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("to see what is stored")).to_be_visible()
    assert workspace.definitions().jobs["first"].trigger.cron == "0 6 * * *"


def test_a_table_is_verified_and_repaired(visit, workspace, define, tmp_path):
    helpdesk = Helpdesk(workspace, define, tmp_path / "helpdesk.db", "")
    for id in (1, 2, 3):
        helpdesk.put(id)
    helpdesk.step()
    helpdesk.run("UPDATE tickets SET subject = 'cursor untouched' WHERE id = 2")
    page = visit("settings?section=Datasets&dataset=tickets")
    page.get_by_role("button", name="Verify its table").dblclick()
    expect(page.get_by_text("differs from tickets: 0 missing, 1 changed, 0 extra")).to_be_visible()
    expect(page.get_by_text("comparing 3 rows")).to_be_visible()
    settled(page).get_by_role("button", name="Repair").dblclick()
    expect(page.get_by_text("Repaired tickets: 0 missing, 1 changed, 0 extra")).to_be_visible()
    assert helpdesk.verify()["differences"] == []


def test_a_strangers_table_is_taken_over_from_the_failed_run(visit, define, workspace):
    define(STEPS)
    with opened(workspace.warehouse_url, WriterLease()) as warehouse:
        warehouse.execute("CREATE TABLE tickets AS SELECT 'theirs' AS owner")
    run_now(workspace, "first")
    page = visit("history?run=1")
    expect(page.get_by_text("this workspace did not make").first).to_be_visible()
    page.get_by_role("button", name="Take over", exact=True).click()
    expect(page.get_by_text("That cannot be undone")).to_be_visible()
    page.get_by_role("button", name="Take over and rerun").click()
    expect(page.get_by_role("heading", name="Run 2 of first")).to_be_visible()
    expect(page.get_by_text("It was allowed to take over tables and destinations.")).to_be_visible()
    expect(page.get_by_text("Succeeded").first).to_be_visible()


def test_a_square_of_the_grid_opens_its_log_and_a_run_is_cancelled_from_the_history(
    visit, define, workspace
):
    define(STEPS)
    run_now(workspace, "nightly")
    page = visit("jobs?job=nightly")
    page.get_by_role("link", name="open_tickets in run 1: Succeeded").click()
    expect(page.get_by_placeholder("Search the log")).to_be_visible()
    assert settled(page).url.endswith("history?run=1&view=Log&step=open_tickets")

    with workspace.store.write() as session:
        queued = submit.job(workspace, session, "first", requested_by="admin")
        queued.due_at = datetime(2190, 1, 1, tzinfo=UTC)  # so that it stays queued
    page.get_by_role("button", name="All runs").click()
    page.get_by_role("link", name="Cancel").click()
    expect(page.get_by_text("Stop run 2 of first?")).to_be_visible()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(lists.table(page).get_by_text("Cancelled by admin.")).to_be_visible()
