"""A super user and an admin, each in a browser of their own, from request to download."""

import zipfile

from playwright.sync_api import expect

from core.model.roles import Grants, Role
from core.services import accounts, audit
from tests.support.browser import guarded_page, settled, type_sign_in
from tests.support.company import TENANTS, two_tenants

PASSWORD = "correct horse"


def test_request_approval_and_download(admin, define, tmp_path, visit, browser):
    two_tenants(admin, define, tmp_path)
    accounts.add(admin, "analyst", Grants(role=Role.SUPER_USER, sites=("Singapore",)), PASSWORD)
    admins_page = visit("extracts")
    with guarded_page(browser, timezone_id="Asia/Singapore") as page:
        page.goto(admins_page.url)
        type_sign_in(page, "analyst", PASSWORD)
        settled(page).get_by_text("Full", exact=True).click()
        page.get_by_text("CSV", exact=True).click()
        expect(page.get_by_text("Exact text for programs")).to_be_visible()
        page.get_by_label("Reason").fill("The monthly review")
        page.get_by_role("button", name="Ask for approval").click()
        expect(page.get_by_text("Reason: The monthly review")).to_be_visible()
        download_link = page.get_by_role("link", name="Download")
        expect(download_link).to_have_count(0)
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)

        admins_page.get_by_role("button", name="Approve").click()

        with page.expect_download() as download:
            download_link.click()
        rows = zipfile.ZipFile(download.value.path()).read("tickets.csv").decode()
    assert TENANTS["1"] in rows and TENANTS["2"] not in rows
    trail = [(each.who, each.action) for each in audit.entries(admin, audit.AuditFilter(), limit=3)]
    assert trail == [("analyst", "download"), ("admin", "approve"), ("analyst", "request")]
