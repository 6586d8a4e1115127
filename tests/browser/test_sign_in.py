"""From the first start to a revoked session, behind a TLS proxy under a path prefix."""

import re

from playwright.sync_api import expect

from core.services import accounts, audit
from tests.support.browser import guarded_page, settled, type_sign_in
from tests.support.classic import CLASSIC
from tests.support.processes import free_port, wait_for
from tests.support.proxy import tls_proxy

PASSWORD = "correct horse"


def test_first_admin_adds_a_super_user_and_ends_their_session(
    admin, define, serve, browser, tmp_path
):
    define(CLASSIC)
    port = free_port()
    public = f"https://localhost:{port}/bynine"
    upstream = serve("up", "--public-url", public)
    link = re.search(r"https://\S+key=\w+", (tmp_path / "server.log").read_text())[0]
    with (
        tls_proxy(tmp_path, port, upstream),
        guarded_page(browser, ignore_https_errors=True) as first,
        guarded_page(browser, ignore_https_errors=True) as second,
    ):
        first.goto(link)
        first.get_by_label("Name or email").fill("first")
        first.get_by_label("Password (").fill(PASSWORD)
        first.get_by_label("Password again").fill(PASSWORD)
        first.get_by_role("button", name="Create admin").click()
        expect(first.get_by_role("link", name="Settings")).to_be_visible()
        cookies = [each for each in first.context.cookies() if each["name"].startswith("bynine_")]
        assert {(c["secure"], c["httpOnly"], c["path"]) for c in cookies} == {
            (True, True, "/bynine/")
        }

        first.goto(f"{public}/settings?section=Accounts")
        settled(first).get_by_role("button", name="Add an account").click()
        dialog = first.get_by_role("dialog")
        dialog.get_by_role("textbox", name="Name or email").fill("analyst")
        dialog.get_by_label("Password", exact=True).fill(PASSWORD)
        dialog.get_by_role("button", name="Add", exact=True).click()
        expect(first.get_by_text("1 admin and 1 super user.")).to_be_visible()
        expect(first.get_by_text("no extracts or packages, for analyst")).to_be_visible()

        second.goto(f"{public}/coverage")
        type_sign_in(second, "analyst", "a wrong guess")
        expect(second.get_by_role("alert")).to_contain_text("do not match")
        type_sign_in(second, "analyst", PASSWORD)
        expect(second.locator(".choroplethlocation").nth(300)).to_be_attached()
        expect(second.get_by_role("link", name="Settings")).to_have_count(0)
        # The script that leaves the page is fetched on demand, and may arrive after the end.
        slow = []
        second.route("**/static/js/Html.*", lambda route: slow.append(route))
        second.goto(f"{public}/settings")
        expect(second.get_by_text("Your account cannot open this page")).to_be_visible()

        accounts.end_sessions(admin, "analyst")
        expect(second.get_by_text("Your session has ended")).to_be_visible()
        wait_for(lambda: second.wait_for_timeout(10) or slow, "the script's request")[0].continue_()
        expect(second).to_have_url(f"{public}/login?next=settings")
        expect(second.get_by_text("Ask a bynine admin")).to_be_visible()

        second.unroute("**/static/js/Html.*")
        second.set_viewport_size({"width": 390, "height": 800})
        type_sign_in(second, "analyst", PASSWORD)
        settled(second).get_by_test_id("stExpandSidebarButton").click()
        second.get_by_role("button", name="analyst").click()
        second.get_by_role("button", name="Change password").click()
        expect(second.get_by_label("Current password", exact=True)).to_be_visible()
        expect(second.get_by_role("button", name="Sign out")).to_be_hidden()
        second.get_by_label("Current password", exact=True).fill(PASSWORD)
        for label in ("New password", "And again"):
            second.get_by_label(label, exact=True).fill(f"new {PASSWORD}")
        second.get_by_role("button", name="Change", exact=True).click()
        expect(second.get_by_text("Your password was changed")).to_be_visible()

        first.get_by_role("button", name="first").click()
        first.get_by_role("button", name="Sign out").click()
        expect(first).to_have_url(f"{public}/login")
    assert [each.action for each in audit.entries(admin, audit.AuditFilter(who="first"))] == [
        "sign out",
        "add account",
        "sign in",
        "add account",
    ]
