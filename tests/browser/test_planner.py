from playwright.sync_api import expect

from core.services import coverage
from tests.support.classic import CLASSIC


def test_judge_a_job_then_find_and_adopt_the_best_plan(define, admin, visit):
    define(CLASSIC)
    page = visit("planner?year=2025&view=Admit+a+job&runtime=6h")
    expect(page.get_by_text("Not a global job: once a day only")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the verdict").click()
    assert "New York: 28" in download.value.path().read_text(encoding="utf-8")

    page.get_by_role("tab", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download iCalendar").click()
    assert download.value.path().read_bytes().count(b"BEGIN:VEVENT") == 3 * 365

    page.get_by_role("button", name="Find the best plan").click()
    expect(page.get_by_text("Left out: Los Angeles (127 days)")).to_be_visible()
    page.get_by_role("button", name="Adopt this draft").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("would be partial at Los Angeles")
    assert coverage.over(admin, 2025).totals.full_days == 5320
    dialog.get_by_role("button", name="Adopt", exact=True).click()
    expect(page.get_by_text("the current plan serves 7,903 of 8,030")).to_be_visible()
    assert coverage.over(admin, 2025).totals.full_days == 7903
