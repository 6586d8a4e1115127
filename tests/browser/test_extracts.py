"""An extract from request to download, in a real browser."""

import zipfile

from playwright.sync_api import expect

from core.services import request_progress
from tests.support.browser import choose_dataset
from tests.support.tenants import helpdesk  # noqa: F401


def test_a_double_click_makes_one_delta_that_downloads(visit, admin, helpdesk):  # noqa: F811
    page = visit("extracts")
    choose_dataset(page, "tickets")
    page.get_by_text("Dated delta").click()
    page.get_by_label("First GMT day").fill("9 March 2025")
    page.get_by_label("Last GMT day").fill("2025-03-09")
    page.get_by_text("CSV", exact=True).click()
    expect(page.get_by_text("not including, 2025-03-10 00:00:00 GMT")).to_be_visible()
    expect(page.get_by_text("Exact text for programs")).to_be_visible()
    page.get_by_role("button", name="Extract", exact=True).dblclick()

    with page.expect_download() as download:
        page.get_by_role("link", name="Download Acme").click()
    lines = zipfile.ZipFile(download.value.path()).read("tickets.csv").decode().splitlines()
    assert lines[1:] == [
        '2,7,"Last of the day","2025-03-09T23:59:59.999999Z","2025-03-10 07:59:59"'
    ]
    assert len(request_progress.newest(admin)) == 1
