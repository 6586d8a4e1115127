"""The check for clipped pages finds planted faults, and finds none on pages with long names."""

import pytest
from playwright.sync_api import expect

from tests.support import clipping
from tests.support.browser import settled
from tests.support.steps import run_now

WORDS = "The source refused the login, and so nothing was read."
NO_WRAP = "white-space: nowrap"
PLANTED = {
    f'<p style="width: 9em; overflow: hidden; text-overflow: ellipsis; {NO_WRAP}">{WORDS}': "cut",
    f'<p style="width: 9em; height: 1.2em; overflow: hidden">{WORDS}': "cut",
    f'<input placeholder="{WORDS}" style="width: 9em">': "cut",
    f'<input role="combobox" value="{WORDS}" style="width: 9em">': "cut",
    f'<div style="width: 9em; overflow: auto; {NO_WRAP}">{WORDS}': "scrolls sideways",
    '<div style="width: 200vw; height: 1em">': "scrolls sideways",
    '<div><template shadowrootmode="open">'
    f'<p style="width: 9em; overflow: hidden; {NO_WRAP}">{WORDS}</template>': "cut",
    f'<svg width="99"><text y="20">{WORDS}</text></svg>': "outside its chart",
    f'<svg width="99" viewBox="0 0 999 99"><text y="20">{WORDS}</text></svg>': "too small to read",
    '<div class="js-plotly-plot"><svg><g class="xtick"><text y="20">January</text>'
    '<text x="20" y="20">February</text></g></svg>': "labels overlap",
}


def kinds(page, html):
    page.set_content(html)
    return {fault.partition(":")[0] for fault in clipping.faults(page)}


def test_each_planted_fault_is_found(page):
    for html, kind in PLANTED.items():
        assert kind in kinds(page, html), html


def test_wrapped_hidden_and_downward_scrolling_text_is_no_fault(page):
    assert not kinds(
        page,
        f'<p style="width: 9em; height: 2em; overflow-y: auto">{WORDS}</p>'
        f'<p style="width: 1px; height: 1px; overflow: hidden">{WORDS}</p>'
        f'<svg width="999"><text y="20">{WORDS}</text></svg>',
    )


@pytest.mark.parametrize("start", [390, 1440])
def test_a_fault_is_reported_only_at_the_widths_that_have_it(page, start):
    clipping.resize(page, start)
    page.set_content('<div style="width: 1200px; height: 1em">')
    assert set(clipping.faults_at_every_width(page, patience=0)) == {
        f"{width} px, scrolls sideways: the page" for width in (390, 1100)
    }


LONG_STEP = "fact_monthly_recurring_revenue_by_product_and_by_sales_region"
LONG_SITE = "Shared Service Centre, Rawalpindi and Islamabad Capital Territory"
LONG_NAMES = f"""
schedules.the-nightly-run-for-europe-africa-and-the-middle-east = {{ at = "00:00", zone = "UTC" }}
sites."{LONG_SITE}".zone = "Asia/Karachi"
steps.rates = {{ layer = "ods", select = "select null as rate, repeat('x', 70) as token" }}
steps.{LONG_STEP} = {{ layer = "fact", select = "from rates", checks = {{ not_null = ["rate"] }} }}
jobs.nightly_load_of_{LONG_STEP[:40]} = {{ targets = ["{LONG_STEP}"], trigger = "plan" }}
"""


def test_pages_about_a_failure_fit_with_the_longest_names(visit, define, workspace):
    """The demo, which test_demo.py tours, has short names and nothing that is broken."""
    (job,) = define(LONG_NAMES).jobs
    run_now(workspace, job)
    page = visit()
    expect(page.get_by_text("Needs you")).to_be_visible()
    assert clipping.faults_at_every_width(page) == []

    page.get_by_role("link", name=LONG_STEP).click()
    expect(page.get_by_role("group", name="nearest tables")).to_be_visible()
    assert clipping.faults_at_every_width(settled(page)) == []

    page.get_by_role("link", name="Steps and log of run 1").click()
    expect(page.get_by_text("critical path").first).to_be_visible()
    assert clipping.faults_at_every_width(settled(page)) == []


@pytest.mark.parametrize("more", [0, 40])  # Streamlit draws a long list in another way
def test_a_first_runs_timeline_and_the_options_of_a_narrow_field_fit(
    visit, define, workspace, more
):
    others = "".join(f'jobs.other_{n}.targets = ["rates"]\n' for n in range(more))
    job, *_ = define(LONG_NAMES + others).jobs
    run_now(workspace, job)
    page = visit("history")
    expect(page.locator(".xtick").first).to_be_visible()
    page.get_by_role("combobox", name="Job").click()
    expect(page.get_by_role("option", name=job)).to_be_visible()
    assert clipping.faults_at_every_width(page) == []
    expect(page.get_by_role("option", name=job)).to_be_visible()
