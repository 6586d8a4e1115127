"""Real Chromium. A request to anywhere but loopback is blocked, and fails the test."""

import os
import shutil
from contextlib import contextmanager
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from core.model.roles import Role
from core.store import accounts
from core.store.accounts import Account, Purpose
from core.timing.clock import system_clock
from core.web.server import cookie_name

expect.set_options(timeout=45_000)

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def chromium():
    names = ["chromium", "chromium-browser", "google-chrome", "chrome", "msedge"]
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.skip("Chromium is not installed; set CHROMIUM to its path")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield launched
        launched.close()


@contextmanager
def guarded_page(launched, **options):
    defaults = {"viewport": {"width": 1400, "height": 1000}, "timezone_id": "Europe/London"}
    context = launched.new_context(**defaults | options)
    context.set_default_timeout(45_000)
    outside = []

    def block(route):
        outside.append(route.request.url)
        route.abort()

    context.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", "localhost"), block)
    try:
        yield context.new_page()
    finally:
        context.close()
    assert outside == []


def settled(page):
    """Wait until Streamlit has drawn the page, and check that nothing on it crashed."""
    expect(page.locator("h1").first).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)
    expect(page.get_by_test_id("stException")).to_have_count(0)
    expect(page.get_by_text("Something went wrong")).to_have_count(0)
    return page


def choose_dataset(page, name):
    """In the request form."""
    page.get_by_role("combobox", name="Datasets").click()
    page.get_by_role("option", name=name, exact=True).click()
    page.keyboard.press("Escape")
    expect(page.get_by_text("Choose at least one dataset")).to_have_count(0)
    settled(page)


def new_session(workspace, name="admin", role=Role.ADMIN, sites=()):
    """An account and its session's secret, without the cost of a password."""
    with workspace.store.write() as session:
        session.merge(Account(name=name, role=role, sites=list(sites)))
        session.flush()
        return accounts.issue(session, Purpose.SESSION, name, system_clock(), timedelta(1))


def sign_in(page, workspace, address):
    cookie = {"name": cookie_name(workspace), "value": new_session(workspace), "url": address}
    page.context.add_cookies([cookie])


def type_sign_in(page, name, password):
    page.get_by_label("Name or email").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with guarded_page(browser) as opened:
        yield opened


@pytest.fixture
def visit(page, serve, workspace):
    """Opens a path on a server for the test's workspace, signed in as an admin."""
    address = []

    def open_path(path=""):
        if not address:
            address.append(serve())
            sign_in(page, workspace, address[0])
        page.goto(f"{address[0]}/{path}")
        return settled(page)

    return open_path
