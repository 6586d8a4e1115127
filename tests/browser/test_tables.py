from playwright.sync_api import expect

from tests.support import lists
from tests.support.browser import settled
from tests.support.steps import run_now

STEPS = """
steps.sales = {{ layer = "fact", select = "from range({})", checks = {{ max_drop = "50%" }} }}
steps.totals = {{ layer = "mart", select = "select count(*) as n from sales" }}
jobs.nightly.targets = ["totals"]
"""


def test_a_blocked_table_leads_to_its_cause_where_the_drop_is_allowed(visit, define, workspace):
    for rows in (10, 2):
        define(STEPS.format(rows))
        run_now(workspace, "nightly")
    page = visit("tables")
    page.get_by_label("Find a table").press_sequentially("tot")
    expect(lists.table(page).get_by_role("rowheader")).to_have_text(["totals"])
    lists.table(page).get_by_text("Blocked").click()
    expect(page.get_by_role("heading", name="totals")).to_be_visible()
    page.get_by_role("button", name="All tables").click()
    expect(page.get_by_label("Find a table")).to_have_value("tot")

    lists.table(settled(page)).get_by_role("link", name="totals").press("Enter")
    lists.table(page, "feed it").get_by_role("link", name="sales").click()
    expect(page.get_by_role("heading", name="sales")).to_be_visible()
    settled(page).go_back()
    expect(page.get_by_role("heading", name="totals")).to_be_visible()
    page.get_by_role("group", name="nearest tables").get_by_role("link", name="sales").click()

    page.get_by_role("button", name="Allow the drop").click()
    page.get_by_role("button", name="Rebuild and allow the drop").click()
    expect(page.get_by_role("heading", name="Run 3 of nightly")).to_contain_text("Succeeded")
    expect(visit("tables").get_by_text("Both tables are OK.")).to_be_visible()
