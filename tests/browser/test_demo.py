"""A newcomer's first visit: the demo from cold, every page, and a delta checked at its source.

The tour of the pages also checks that they and their dialogs fit screens of every width.
"""

import io
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx2
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from tests.support import clipping
from tests.support.browser import choose_dataset, settled
from tests.support.processes import ROOT, environment, free_port, started, wait_until_serving

# Each page, and words that it shows only when it has data.
PAGES = {
    "Freshness": "all of yesterday's data",
    "Coverage map": "working sites",
    "Seasons": "The sites that change",
    "Planner": "There is a better plan",
    "Tables": "fact_tickets",
    "Jobs": "8 jobs",
    "Indicators": "Open tickets",
    "Run history": "last 24 hours",
    "Settings": "22 sites",
    "Extracts": "awaiting your approval",
}

# Words in the row that opens one site, table, job or run, and words that this then shows.
DETAILS = {
    "Freshness": ("Islamabad", "Islamabad time"),
    "Coverage map": ("Islamabad", "Times are Islamabad time"),
    "Tables": ("fact_tickets", "Lineage"),
    "Jobs": ("legacy_etl", "Another scheduler runs this job"),
    "Run history": ("Recovered by run", "recovered by itself"),
}

# The buttons in each view that open a dialog.
DIALOGS = {
    "Coverage map, Islamabad": ["Accept this shortfall"],
    "Jobs": ["Backfill", "Change the trigger", "Remove"],
    "Indicators": ["Choose intervals"],
    "Settings": ["Add a site"],
    "Settings, Slices": ["Add a slice"],
    "Settings, Accounts": ["Add an account"],
    "Extracts, Deliveries": ["Set up a delivery"],
}

SHOWN_ELEMENTS = "main => new Set(main.querySelectorAll('.stElementContainer > *'))"
HAS_A_NEW_ELEMENT = """before =>
    [...document.querySelectorAll('.stMain .stElementContainer > *')].some(e => !before.has(e))"""


def open_page(page, title):
    clipping.resize(page, max(clipping.WIDTHS))
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    return settled(page)


def tour(page, title):
    """Opens each view of the page in turn, and yields its name."""
    main = open_page(page, title).get_by_test_id("stMain")
    expect(main).to_contain_text(PAGES[title])
    yield title
    tabs = main.get_by_role("tab").or_(main.locator(".st-key-section button")).all()
    for tab in tabs[1:]:
        redraw(page, tab)
        yield f"{title}, {tab.inner_text()}"
    if title in DETAILS:
        row, words = DETAILS[title]
        if tabs:
            redraw(page, tabs[0])
        main.locator(".list tbody", has_text=row).first.get_by_role("link").first.click()
        expect(main).to_contain_text(words)
        yield f"{title}, {row}"
    if title == "Settings":
        redraw(page, main.locator(".st-key-section button", has_text="Datasets"))
        redraw(page, main.locator(".list").get_by_role("link", name="tickets", exact=True))
        for folded in main.locator("details:not([open]) > summary").all()[::-1]:
            folded.click()
        expect(main.get_by_text("List the ones to read instead")).to_be_visible()
        yield "A dataset's form"
    if title == "Planner":
        main.get_by_text("Change the starts").click()
        expect(main.get_by_label("Quiet hours", exact=True)).to_be_visible()
        yield "The Planner's options"
    if title == "Run history":
        redraw(page, main.get_by_role("radio", name="Log"))
        yield "A run's log"


def with_dialogs(page, views):
    """Yields each view, and then each of its dialogs while that is open."""
    for view in views:
        yield view
        for button in DIALOGS.get(view, ()):
            page.get_by_test_id("stMain").get_by_role("button", name=button).first.click()
            dialog = page.get_by_role("dialog")
            expect(dialog.locator(".stElementContainer:visible").first).to_be_visible()
            yield f"{view}, {button}"
            dialog.get_by_role("button", name="Close", exact=True).first.click()
            expect(dialog).to_have_count(0)
            settled(page)


def redraw(page, control):
    """Clicks a tab, and waits until the new view has replaced the old."""
    main = page.get_by_test_id("stMain")
    before = main.evaluate_handle(SHOWN_ELEMENTS)
    control.click()
    page.wait_for_function(HAS_A_NEW_ELEMENT, arg=before)
    expect(main.locator('[data-stale="true"]')).to_have_count(0)
    settled(page)


@pytest.mark.timeout(480)
def test_every_page_fits_every_screen_and_a_delta_matches_the_source(serve, page, tmp_path):
    address = serve("demo")
    page.goto(address)
    expect(page.get_by_text("Sample data", exact=True)).to_be_visible()
    faults = {
        view: clipping.faults_at_every_width(settled(page))
        for title in PAGES
        for view in with_dialogs(page, tour(page, title))
    }
    assert {view: found for view, found in faults.items() if found} == {}
    assert {"Planner, Export", "Settings, System", "Extracts, Ledger", *DIALOGS} < set(faults)
    clipping.resize(page, max(clipping.WIDTHS))
    redraw(page, page.get_by_role("tab", name="Requests"))

    # Long enough ago that none of these tickets is still open, and so about to change.
    first = datetime.now(UTC).date() - timedelta(days=30)
    last = first + timedelta(days=2)
    choose_dataset(page, "tickets")
    page.get_by_text("Dated delta").click()
    page.get_by_label("First GMT day").fill(str(first))
    page.get_by_label("Last GMT day").fill(str(last))
    page.get_by_label("Reason").fill("The newcomer's delta")
    page.get_by_label("Reason").blur()
    expect(page.get_by_text(f"{last + timedelta(days=1)} 00:00:00 GMT")).to_be_visible()
    asia = settled(page).get_by_role("link", name="Download Sample Asia")
    sample = asia.get_attribute("href")
    page.get_by_role("button", name="Extract", exact=True).click()
    # Counting alone would not do: as its card moves down, the sample's link is briefly there twice.
    expect(asia.first).not_to_have_attribute("href", sample)
    expect(asia).to_have_count(2)
    with page.expect_download() as download:
        asia.first.click()

    package = zipfile.ZipFile(download.value.path())
    parts = [io.BytesIO(package.read(n)) for n in package.namelist() if n.endswith(".parquet")]
    got = [row for part in parts for row in pq.read_table(part).to_pylist()]
    with closing(sqlite3.connect(tmp_path / "home/demo/helpdesk.sqlite")) as source:
        wanted = source.execute(
            "SELECT id, subject, modified_at, datetime(substr(modified_at, 1, 19), '+8 hours') "
            "FROM tickets WHERE slice_id = 3 AND substr(modified_at, 1, 10) BETWEEN ? AND ?",
            (str(first), str(last)),
        ).fetchall()
    assert len(wanted) > 100
    assert sorted(
        (r["id"], r["subject"], f"{r['modified_at']:%Y-%m-%d %H:%M:%S.%f}", r["modified_at_text"])
        for r in got
    ) == sorted(wanted)

    page.get_by_test_id("stMain").get_by_role("link", name="Run ").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Run history")
    expect(page.get_by_text("The newcomer's delta")).to_be_visible()

    page.get_by_text("Super user", exact=True).click()
    expect(page.get_by_role("link", name="Settings")).to_have_count(0)
    assert httpx2.get(address, headers={"Host": "elsewhere.example"}).status_code == 400


def test_streamlit_run_opens_the_demo_where_there_is_no_workspace(page, tmp_path, bynine):
    port, log = free_port(), tmp_path / "server.log"
    command = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py"]
    with started("--server.port", port, log=log, command=command, cwd=tmp_path) as process:
        page.goto(wait_until_serving(process, port, log) + "/jobs")
        expect(settled(page).get_by_text("Sample data", exact=True)).to_be_visible()
        assert {each.laddr.ip for each in process.net_connections("tcp")} == {"127.0.0.1"}
        assert "running already" in bynine("demo", "--port", free_port(), status=2)
        assert "Cannot listen" in bynine("demo", "--port", port, status=2)

    (tmp_path / "own.toml").write_text('connections.own.url = "sqlite:///own.db"')
    assert "demo cannot" in bynine("apply", "own.toml", "--home", "home/demo", status=2)
    assert "no workspace" in bynine("runs", status=2)


def test_streamlit_run_refuses_a_bad_public_url_plainly(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "streamlit", "run", ROOT / "app.py"],
        capture_output=True,
        encoding="utf-8",
        cwd=tmp_path,
        env=environment(BYNINE_PUBLIC_URL="bi.example", STREAMLIT_SERVER_PORT=str(free_port())),
    )
    assert done.returncode and "'bi.example' is not a public URL" in done.stderr
    assert "Traceback" not in done.stdout + done.stderr
