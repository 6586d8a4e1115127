"""Seeing a growing job coming: its trend, its steps, and the notice a month ahead."""

from datetime import date, timedelta
from random import Random

import pytest
from streamlit.testing.v1 import AppTest

from core.freshness.outcomes import JobHistory
from core.monitoring import slowing
from core.services import doctor, problems, runtimes
from pages.widgets import viewer
from tests.support import lists
from tests.support.clock import at
from tests.support.past_runs import add_run
from tests.support.simulated_runs import simulate
from tests.support.timeline import OWN_JOB, PLAN

FIRST = at("2025-06-01T23:00Z")


@pytest.fixture
def ran(workspace, define, clock):
    """Runs three times a day. The feed takes 30 minutes, and the whole run `minutes(day)`."""
    define('plan.budget = "3h"\n' + PLAN + OWN_JOB)
    noise = Random(7)

    def run(minutes, days, first=0):
        for number in range(3 * first, 3 * days):
            start, feed = FIRST + timedelta(hours=8 * number), 30 * noise.uniform(0.9, 1.1)
            end = minutes(number / 3) * noise.uniform(0.92, 1.08)
            steps = {"feed": (0, feed), "sales": (feed, end)}
            add_run(workspace, "global", start, steps=steps, data_through=start)
        clock.set(FIRST + timedelta(days))

    return run


def report(admin):
    return runtimes.RuntimesReport.of(runtimes.of_jobs(admin, "global")[0])


def doctors_word(admin):
    (found,) = (each for each in doctor.examine(admin) if each.check == "runtimes")
    return found.result, found.detail


def notices(admin):
    slowing.review(admin.workspace)
    return [each for each in problems.listing(admin) if each.kind == "slowing"]


@pytest.mark.parametrize("flat_days", [0, 40])
def test_a_job_that_grows_from_70_to_160_minutes_in_35_days(admin, ran, flat_days):
    ran(lambda day: 70 + max(day - flat_days, 0) * 90 / 35, flat_days + 35)
    found, began = report(admin), FIRST.date() + timedelta(flat_days + 1)
    assert abs((found.over_budget_on - began).days - 42.8) <= 2
    assert found.growing_steps == ["sales"]
    assert found.hours_per_month == pytest.approx(90 * 121 / 60, rel=0.03)
    # Tokyo has the least time, eight hours in winter, which the line reaches after 160 days.
    assert found.first_late_site == "Tokyo"
    assert abs((found.first_late_on - began).days - 160) <= 10
    (notice,) = notices(admin)
    assert f"passes the budget of 3 h on {found.over_budget_on.day} " in notice.text
    assert doctors_word(admin) == ("warning", notice.text)


def _jobs_page():
    from pages import jobs

    jobs.page()


def test_the_jobs_page_flags_it_and_names_the_step(admin, ran, monkeypatch):
    ran(lambda day: 90 + 3 * day, 20)
    slowing.review(admin.workspace)
    monkeypatch.setattr(viewer, "caller", lambda: admin)
    app = AppTest.from_function(_jobs_page, default_timeout=60).run()
    assert not app.exception
    assert lists.column(app, "Advice", "Every job") == ["▲ Outgrowing the budget"]
    assert lists.column(app, "Growing step", "getting slower") == ["sales"]
    assert any("passes the budget of 3 h" in each.value for each in app.warning)


def test_a_steady_job_raises_nothing(admin, ran):
    ran(lambda _: 165, 15)
    found = report(admin)
    assert (found.over_budget_on, found.growing_steps, notices(admin)) == (None, [], [])
    assert doctors_word(admin)[0] == "ok"
    assert found.median_minutes == pytest.approx(165, abs=5) and found.p95_minutes > 173
    assert found.hours_per_month == pytest.approx(90 * 165 / 60, rel=0.03)


@pytest.mark.parametrize(
    "kind", ["steady", "weekdays", "failures", "step change", "two speeds", "heavy tail"]
)
def test_noise_is_not_growth(kind):
    for seed in range(600, 610):
        outcomes = simulate(kind, seed)
        assert not any(JobHistory(outcomes[:end], False).durations.growth for end in (90, 270, 450))


def test_the_notice_comes_a_month_ahead_once_and_goes_when_the_job_is_mended(admin, ran, clock):
    def growing(day):
        return 60 + 2 * day

    ran(growing, 22)
    assert report(admin).over_budget_on > date(2025, 7, 25) and notices(admin) == []
    ran(growing, 36, first=22)
    (notice,) = notices(admin)
    assert notices(admin) == [notice]
    problems.dismiss(admin, notice.id)
    assert notices(admin) == []
    ran(growing, 51, first=36)
    assert len(notices(admin)) == 1
    ran(lambda _: 60, 54, first=51)
    assert (report(admin).over_budget_on, notices(admin)) == (None, [])
