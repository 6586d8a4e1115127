"""Backfills by page and by client, done by the engine."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from core.client import Client
from core.model.roles import Grants, Role
from core.services import accounts, runs
from tests.support.engine import job, step
from tests.support.processes import wait_for

STEPS = step("facts", "sql = \"select '{start}', '{end}'\"", "fact") + job("nightly", "facts")


def test_by_page_and_by_client(visit, define, admin):
    define(STEPS)
    page = visit("jobs?job=nightly")
    page.get_by_role("button", name="Backfill").click()
    page.get_by_role("button", name="Start the backfill").click()
    expect(page.get_by_text("The backfill is queued as run 1.")).to_be_visible()
    wait_for(lambda: runs.get(admin, 1).status == "succeeded")
    assert runs.get(admin, 1).job == "backfill nightly"

    accounts.add(admin, "robot", Grants(role=Role.ADMIN), None)
    token = accounts.add_token(admin, "robot", days=3650)
    client = Client(f"http://{urlsplit(page.url).netloc}", token)
    made = client.backfill("nightly", "2025-03-01", "2025-03-31", only=["facts"], key="march")
    assert client.backfill("nightly", "2025-03-01", "2025-03-31", key="march")["run"] == made["run"]
    client.wait(made["run"], poll=0.2)
    page = visit(f"history?run={made['run']}")
    expect(
        page.get_by_text("GMT days 2025-03-01 to 2025-03-31, starting from facts")
    ).to_be_visible()
