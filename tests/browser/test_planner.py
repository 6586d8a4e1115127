from playwright.sync_api import expect

from core.services import coverage
from tests.support.classic import CLASSIC

FOLD = "Change the starts, the budget or the search"


def downloaded(page, button):
    page.get_by_role("button", name=button).click()
    with page.expect_download() as download:
        page.get_by_role("dialog").get_by_role("button", name="Save").click()
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    return download.value.path().read_text(encoding="utf-8")


def test_judge_a_job_export_a_draft_then_find_and_adopt_the_best_plan(define, admin, visit):
    define(CLASSIC)
    page = visit("planner?year=2025&view=Admit+a+job&runtime=7h")
    expect(page.get_by_text("Not a global job: once a day only")).to_be_visible()
    page.get_by_label("How long would the job take").fill("6h")  # and no Enter
    assert "New York: 28" in downloaded(page, "Download the verdict")

    # The whole day fits a phone, and its hours are UTC whatever the browser's zone.
    page.set_viewport_size({"width": 390, "height": 1000})
    page.wait_for_function("document.querySelector('.main-svg')?.clientWidth < 390")
    expect(page.locator(".xtick").first).to_have_text("00:00")
    tick, band = (page.locator(each).first.bounding_box() for each in (".xtick", ".shape-group"))
    assert abs(tick["x"] + tick["width"] / 2 - band["x"]) < 3  # the run at 00:00
    page.set_viewport_size({"width": 1400, "height": 1000})

    page.get_by_role("tab", name="Export").click()
    assert downloaded(page, "Download iCalendar").count("BEGIN:VEVENT") == 3 * 365
    page.get_by_text(FOLD).click()
    page.get_by_test_id("stTimeInput").nth(2).get_by_role("spinbutton").first.click()
    page.keyboard.type("1915")  # and no Enter
    assert "15 19 * * *" in downloaded(page, "Download crontab")
    page.reload()
    expect(page.get_by_text("This draft gets")).to_be_visible()
    expect(page.get_by_test_id("stCode")).to_contain_text("15 19 * * *")

    page.set_viewport_size({"width": 1100, "height": 1000})
    page.get_by_text(FOLD).click()
    fields = page.locator(".st-key-plan-draft input[role=combobox]")
    expect(fields).to_have_count(6)
    assert fields.evaluate_all("all => all.map(e => e.scrollWidth <= e.clientWidth)") == [True] * 6

    page.get_by_role("button", name="Find the best plan").click()
    expect(page.get_by_text("Left out: Los Angeles (127 days)")).to_be_visible()
    page.get_by_role("button", name="Adopt this draft").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("would be partial at Los Angeles")
    define('schedules.extra = { at = "12:00", zone = "UTC" }')  # in another tab
    dialog.get_by_role("button", name="Adopt", exact=True).click()
    expect(dialog).to_contain_text("Another plan was adopted meanwhile")
    assert "extra" in admin.workspace.definitions().schedules
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Adopt this draft").click()
    expect(dialog).to_contain_text("adopting the draft would replace it")
    dialog.get_by_role("button", name="Adopt", exact=True).click()
    expect(page.get_by_text("The current plan gets")).to_contain_text("7,903 of 8,030")
    assert coverage.over(admin, 2025).totals.full_days == 7903
