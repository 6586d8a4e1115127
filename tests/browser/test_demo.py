"""A newcomer's first visit: the demo from cold, every page, and a delta checked at its source."""

import io
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx2
import pyarrow.parquet as pq
from playwright.sync_api import expect

from tests.support.browser import choose_dataset, settled
from tests.support.processes import ROOT, environment, free_port, started, wait_until_serving

# Each page, and words that it shows only when it has data.
PAGES = {
    "Coverage map": "working sites",
    "Seasons": "The sites that change",
    "Planner": "There is a better plan",
    "Tables": "fact_tickets",
    "Jobs": "8 jobs",
    "Indicators": "Open tickets",
    "Run history": "last 24 hours",
    "Settings": "22 sites",
    "Freshness": "all of yesterday's data",
    "Extracts": "awaiting your approval",
}


def open_page(page, title):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    return settled(page)


def test_every_page_and_a_delta_that_matches_the_source(serve, page, tmp_path):
    address = serve("demo")
    page.goto(address)
    expect(page.get_by_text("Sample data", exact=True)).to_be_visible()
    for title, words in PAGES.items():
        expect(open_page(page, title).get_by_test_id("stMain")).to_contain_text(words)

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
