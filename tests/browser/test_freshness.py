from datetime import timedelta

import openpyxl
import pytest
from playwright.sync_api import expect

from core.planning.starts import plan_starts
from core.services import doctor, external_runs
from core.timing.clock import system_clock
from core.timing.windows import Window
from tests.support.browser import settled
from tests.support.engine import all_runs
from tests.support.inbox import Inbox
from tests.support.receivers import hook  # noqa: F401
from tests.support.timeline import OUTSIDE_JOB, PLAN


@pytest.fixture
def today(define, clock):
    clock.set(system_clock())
    define(PLAN.replace("Mon-Fri", "Mon-Sun") + OUTSIDE_JOB)
    return clock()


def test_a_bookmark_on_a_phone_answers_at_once_and_keeps_itself_fresh(
    visit, page, admin, today, clock
):
    page.set_viewport_size({"width": 375, "height": 667})
    visit("?site=Singapore")
    card = page.locator(".fresh-card")
    expect(card).to_contain_text("Unknown")
    expect(card).to_be_in_viewport(ratio=1)
    main = page.get_by_test_id("stMain")
    assert main.evaluate("element => element.scrollWidth <= element.clientWidth")
    # As if nothing had come from the server for some minutes. The next drawing ends that.
    gone_quiet = "it => (it.getAnimations().forEach(a => a.finish()), getComputedStyle(it).filter)"
    assert card.evaluate(gone_quiet) == "grayscale(1)"
    assert card.get_attribute("data-minute")
    clock.set(system_clock())
    external_runs.record(admin, "legacy", clock(), clock())
    expect(card).to_contain_text("All of yesterday is there")
    expect(card).to_have_css("filter", "none")


def test_an_admin_imports_runs_takes_the_report_and_tests_a_channel(visit, today, hook, tmp_path):  # noqa: F811
    starts = [today - timedelta(days=12, hours=8 * n) for n in range(9)]
    rows = [f"legacy,{start},{start + timedelta(minutes=5)}" for start in starts]
    (tmp_path / "runs.csv").write_text("\n".join(["job,started,finished", *rows]), "utf-8")
    page = visit("?view=Outside+runs")
    page.locator("input[type=file]").set_input_files(tmp_path / "runs.csv")
    page.get_by_role("button", name="Import 9 runs").click()
    expect(page.get_by_text("Imported", exact=True)).to_be_visible()

    page.get_by_role("tab", name="On time").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Monthly report").click()
    download.value.save_as(tmp_path / "report.xlsx")
    sites = {row[0] for row in openpyxl.load_workbook(tmp_path / "report.xlsx").active.values}
    assert sites & {"Singapore", "Tokyo", "London"}

    page.get_by_role("tab", name="Now").click()
    page.get_by_role("button", name="More on Tokyo").click()
    expect(page.locator(".fresh-large")).to_contain_text("Tokyo")
    assert "site=Tokyo" in page.url

    visit("settings?section=Alerts")
    page.get_by_role("button", name="Add a channel").click()
    page.get_by_label("Name").fill("team")
    page.get_by_role("textbox", name="Apprise URL").fill(f"{hook.url}/secret-path")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("The test message was taken")).to_be_visible()
    assert "bynine: test message" in [each["title"] for each in hook.messages]
    assert "secret-path" not in settled(page).content()


def test_an_admins_home_shows_what_needs_them_until_it_is_dealt_with(
    visit, page, admin, today, define, tmp_path
):
    inbox = Inbox(admin, define, tmp_path)
    inbox.drop("a.csv", "id,name\n1,a\n", age=90)
    inbox.drop("b.csv", "id,name\n1,a\n")
    inbox.load()
    external_runs.record(
        admin, "legacy", today - timedelta(seconds=2), today - timedelta(seconds=1)
    )
    external_runs.record(admin, "legacy", today, today, failed=True)
    define('[steps.other]\nlayer = "ods"\nfiles = "nowhere/*.csv"')
    doctor.examine(admin)
    page.set_viewport_size({"width": 390, "height": 800})
    panel = visit().locator(".st-key-attention")
    expect(page.get_by_text("Every working site has all")).to_be_attached()
    expect(panel).to_contain_text("The job 'legacy' failed")
    assert page.get_by_test_id("stMain").evaluate("it => it.scrollWidth <= it.clientWidth")

    panel.get_by_role("button", name="Dismiss").first.click()
    expect(panel).not_to_contain_text("The check 'inbox' failed")
    panel.get_by_role("button", name="Accept").click()
    # The dialog outlives the refresh that brings this.
    later = today + timedelta(microseconds=1)
    external_runs.record(admin, "legacy", later, later)
    expect(panel).not_to_contain_text("The job 'legacy' failed")
    page.get_by_role("button", name="Accept the copy").click()
    expect(panel).to_contain_text("It is accepted")


def test_an_admin_takes_back_a_run_and_then_its_file(visit, today, admin, workspace, tmp_path):
    starts = [today - timedelta(days=12, hours=8 * n) for n in range(3)]
    rows = [f"legacy,{start},{start + timedelta(minutes=5)}" for start in starts]
    (tmp_path / "runs.csv").write_text("\n".join(["job,started,finished", *rows]), "utf-8")
    external_runs.import_file(admin, "runs.csv", tmp_path / "runs.csv")
    page = visit(f"history?run={all_runs(workspace)[0].id}")
    page.get_by_role("button", name="Take this run back").click()
    page.get_by_role("button", name="Yes, remove").click()
    expect(page.get_by_role("button", name="Take this run back")).to_have_count(0)
    assert len(all_runs(workspace)) == 2

    page = visit("?view=Outside+runs")
    page.locator("input[type=file]").set_input_files(tmp_path / "runs.csv")
    page.get_by_role("button", name="Take back 2 runs").click()
    expect(page.get_by_text("Taken back", exact=True)).to_be_visible()
    assert all_runs(workspace) == []


def test_a_site_has_a_forecast_and_a_click_explains_a_late_day(visit, today, admin, workspace):
    starts = plan_starts(workspace.definitions(), Window(today - timedelta(20), today))
    first, second = [start.at for start in starts if start.schedule == "asia"][-6:-2:2]
    rows = [
        f"legacy,{s.at},{s.at + timedelta(minutes=660 if s.at == first else 1)},{s.at == second}"
        for s in starts
    ]
    file = "\n".join(["job,started,finished,failed", *rows]).encode()
    external_runs.import_file(admin, "runs.csv", file)
    page = visit("?site=Tokyo")
    expect(page.locator(".fresh-forecast")).to_contain_text("comparable past runs of 'legacy'")
    why = page.locator(".st-key-why")
    expect(why).to_contain_text("A run failed")
    page.locator('[class*="st-key-day-late-"] button').locator("visible=true").first.click()
    expect(why).to_contain_text("took 11 h")
    assert f"day={(first + timedelta(1)).date()}" in page.url
