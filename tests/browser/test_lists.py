"""The list widget by itself, on a small page of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import lists
from tests.support.browser import settled
from tests.support.processes import free_port, wait_until_serving

MARKUP = "<img src=x onerror=alert(1)> **bold** :red[x] www.example.com"
NOTE = "The source refused the login, and so nothing was read. " * 3
SCRIPT = f"""
import streamlit as st
from pages.widgets import cells, lists

st.set_page_config(layout="wide")
st.title("Lists")
lists.show(
    [
        {{
            "Table": cells.choice(name, table=name),
            "Status": cells.status("failed"),
            "Data through": "Wed 12 Mar 2025 09:00 London",
            "Rows": rows,
            "Owner": "Finance",
            "Nothing": "",
            "Note": {NOTE!r},
        }}
        for name, rows in [("a__b", 9), ({MARKUP!r}, 1000), ("x" * 90, 20)]
    ],
    alt="Tables of a__b",
    lesser=["Note"],
    optional=["Owner"],
    sortable=["Rows"],
)
st.text("Opened " + st.query_params.get("table", "nothing"))
sites = [{{"Site": name}} for name in ("Oslo", "Lima", "Pune")]
ticked = lists.show(sites, alt="Sites", ticked=["Lima"], searchable=True, page_size=2)
st.text(f"Ticked {{ticked}}")
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("lists"), free_port()
    (folder / "page.py").write_text(SCRIPT, encoding="utf-8")
    command = [sys.executable, "-m", "streamlit", "run", folder / "page.py"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [*command, f"--server.port={port}"],
            cwd=Path(__file__).parents[2],
            stdout=log,
            stderr=log,
        )
    try:
        yield wait_until_serving(process, port, folder / "log")
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def shown(page, address):
    page.goto(address)
    return settled(page)


def test_lesser_columns_give_way_as_the_screen_narrows_and_no_text_is_lost(shown):
    headings = lists.table(shown).get_by_role("columnheader")
    shown.set_viewport_size({"width": 1440, "height": 900})
    expect(headings).to_have_text(["Table", "Status", "Data through", "Rows", "Owner", "Note"])
    wide = lists.rows(shown)
    assert (wide[1]["Table"], wide[1]["Rows"], wide[1]["Note"]) == (MARKUP, "1,000", NOTE)
    assert lists.table(shown).locator("img").count() == 0
    for row in wide:
        del row["Owner"]

    for width, kept in [
        (700, ["Table", "Status", "Data through", "Rows"]),
        (390, ["Table", "Status"]),
        (220, ["Table"]),
    ]:
        shown.set_viewport_size({"width": width, "height": 900})
        expect(headings).to_have_text(kept)
        assert lists.rows(shown) == wide
        assert lists.overflowing(shown) == []


def test_a_row_opens_by_mouse_and_by_keyboard_and_a_heading_sorts(shown):
    table = lists.table(shown)
    table.get_by_text("1,000", exact=True).click()
    expect(shown.get_by_text(f"Opened {MARKUP}")).to_be_visible()

    table.get_by_role("button", name="Rows").press("Enter")
    expect(table.locator("td.number")).to_have_text(["9", "20", "1,000"])
    shown.keyboard.press("Tab")  # from the heading, which kept the focus as the rows moved
    shown.keyboard.press("Enter")
    expect(shown.get_by_text("Opened a__b")).to_be_visible()
    assert shown.url.endswith("?table=a__b")


def test_ticks_are_kept_from_page_to_page_and_through_a_search(shown):
    shown.get_by_role("checkbox", name="Oslo").check()
    expect(shown.get_by_text("Ticked ['Oslo', 'Lima']")).to_be_visible()
    shown.get_by_role("button", name="Next").click()
    shown.get_by_role("rowheader", name="Pune").click()
    expect(shown.get_by_text("Ticked ['Oslo', 'Lima', 'Pune']")).to_be_visible()
    expect(shown.get_by_text("Page 2 of 2")).to_be_visible()

    shown.get_by_label("Search the list").fill("L")
    expect(lists.table(shown, "Sites").get_by_role("rowheader")).to_have_text(["Oslo", "Lima"])
    shown.get_by_role("checkbox", name="Every row").uncheck()
    expect(shown.get_by_text("Ticked ['Pune']")).to_be_visible()
