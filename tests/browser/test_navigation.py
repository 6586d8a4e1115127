"""Clicks that change the address, while the page is also refreshing itself."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support import clipping
from tests.support.browser import settled
from tests.support.processes import wait_for
from tests.support.steps import run_now

STEPS = """
steps.sales = { layer = "fact", select = "from range(3)" }
jobs.nightly.targets = ["sales"]
"""
FIRE_TIMERS = """
const timers = new Map();
const { setInterval: start, clearInterval: stop } = window;
window.setInterval = (work, pause) => {
  const id = start(work, pause);
  timers.set(id, work);
  return id;
};
window.clearInterval = (id) => {
  timers.delete(id);
  stop(id);
};
window.fireTimers = () => timers.forEach((work) => work());
"""


@pytest.fixture
def refreshing_meanwhile(page, define, workspace):
    """Around a click. The page's timers fire when the server's answer is still on its way."""
    define(STEPS)
    run_now(workspace, "nightly")
    link = {"on_the_way": None}

    def connect(browser_side):
        def pass_on(message):
            if link["on_the_way"] is None:
                browser_side.send(message)
            else:
                link["on_the_way"].append(message)

        link["browser"] = browser_side
        browser_side.connect_to_server().on_message(pass_on)

    def has_answered(held):
        before = len(held)
        page.wait_for_timeout(300)
        return len(held) == before > 0

    @contextmanager
    def around():
        link["on_the_way"] = held = []
        yield
        wait_for(lambda: has_answered(held), "the server's answer")
        page.evaluate("fireTimers()")
        link["on_the_way"] = None
        for message in held:
            link["browser"].send(message)

    page.add_init_script(FIRE_TIMERS)
    page.route_web_socket("**/_stcore/stream", connect)
    return around


def assert_shows(page, heading):
    page.wait_for_timeout(1000)  # for the server to answer the timers
    expect(page.get_by_role("heading", name=heading)).to_be_visible()
    settled(page)


def test_a_link_in_a_list_or_a_graph(visit, refreshing_meanwhile):
    page = visit("jobs")
    with refreshing_meanwhile():
        page.get_by_role("link", name="Run 1: Succeeded").first.click()
    assert_shows(page, "Run 1 of nightly")

    page.go_back()
    box = page.get_by_role("group", name="The job's steps").get_by_role("link", name="sales")
    expect(box).to_be_visible()
    settled(page)
    with refreshing_meanwhile():
        box.click()
    assert_shows(page, "sales")
    assert page.url.endswith("/tables?table=sales")


def test_a_row_that_opens_on_the_same_page(visit, refreshing_meanwhile):
    page = visit("history?job=nightly")
    with refreshing_meanwhile():
        page.get_by_role("link", name="1", exact=True).click()
    assert_shows(page, "Run 1 of nightly")
    assert page.url.endswith("/history?job=nightly&run=1")


def test_a_row_that_chooses_another_job(visit, define, refreshing_meanwhile):
    define('jobs.weekly.targets = ["sales"]')
    page = visit("jobs")
    with refreshing_meanwhile():
        page.get_by_role("link", name="weekly").click()
    assert_shows(page, "Jobs")
    assert page.url.endswith("/jobs?job=weekly")
    page.get_by_role("button", name="Run now").click()
    page.get_by_role("link", name="Steps and log of run 2").click()
    assert_shows(page, "Run 2 of weekly")


def test_a_button_that_starts_a_run(visit, refreshing_meanwhile):
    page = visit("tables?table=sales")
    clipping.resize(page, min(clipping.WIDTHS))  # where the sidebar is folded away
    page.get_by_role("button", name="Rebuild from here").click()
    rebuild = page.get_by_role("button", name="Rebuild", exact=True)
    expect(rebuild).to_be_visible()
    with refreshing_meanwhile():
        rebuild.click()
    assert_shows(page, "Run 2 of nightly")

    page.go_back()
    assert_shows(page, "sales")
