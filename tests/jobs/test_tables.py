"""The Jobs and Run history pages show each table's checks, and its rows over time."""

from tests.support import lists
from tests.support.steps import run_now

STEP = """
steps.sales.layer = "mart"
steps.sales.select = "select range as id, nullif(range, {empty}) as amount from range({rows})"
steps.sales.checks = {{ not_null = ["amount"], min_rows = 1 }}
jobs.build.targets = ["sales"]
"""


def table(app, column):
    return next(each.value for each in app.dataframe if column in each.value).to_dict("records")


def test_a_failed_check_is_shown_with_its_rows_beside_the_sizes_before(
    define, workspace, open_page
):
    for rows, empty in ((10, -1), (12, -1), (13, 7)):
        define(STEP.format(rows=rows, empty=empty))
        run = run_now(workspace, "build")

    [sales] = table(open_page("jobs", job="build"), "Trend")
    assert (sales["Rows"], sales["Change"], list(sales["Trend"])) == ("12", "+2", [10, 12])
    assert sales["Checks"] == f"not_null, in run {run.id}"
    page = open_page("history", run=str(run.id))
    assert lists.column(page, "Found", "Each check")[0] == "1 row with no amount."
    assert table(page, "amount") == [{"id": "7", "amount": None}]
    assert table(open_page("history", run=str(run.id - 2)), "Checks")[0]["Rows"] == "10"
