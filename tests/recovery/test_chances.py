"""Forecasts and causes count a start with its recovery runs as one outcome."""

from datetime import date, timedelta

import pytest

from core.monitoring import on_time as recording
from core.services import forecast, on_time
from tests.recovery.conftest import Company
from tests.support.clock import at

FIRST = at("2025-03-03T00:00Z")


@pytest.fixture
def company(workspace, clock, define):
    clock.set(FIRST - timedelta(hours=1))
    made = Company(workspace, clock, define)
    made.define()
    return made


def live(company, outages, starts):
    """`outages` has, by a start's number, for how many hours the shop is down from just before."""
    for number in range(starts):
        start = FIRST + timedelta(hours=8 * number)
        if number in outages:
            company.take_down("orders")
            company.run_until(start + timedelta(hours=outages[number]))
            company.faults.clear()
        company.run_until(start + timedelta(hours=7.9))


def tokyo(admin):
    return forecast.ForecastReport.of(forecast.sites(admin, "Tokyo")[0])


def test_the_chance_during_a_recovery_is_how_past_ones_went(admin, company):
    # A failed run ends after 90 minutes, when its other branch does. A recovery takes 90 more.
    live(company, {2: 0.1, 3: 0.1, 5: 1.6, 8: 1.6, 9: 1.6}, 11)
    before = tokyo(admin)
    assert (before.date, before.runs) == (date(2025, 3, 7), 11) and before.chance > 0.9
    company.take_down("orders")
    for instant, words in (("16:02", "did not bring"), ("17:32", "trying again")):
        company.run_until(f"2025-03-06T{instant}Z")
        during = tokyo(admin)
        assert during.runs == 5 and during.chance > 0.9 and words in during.reason
        assert at("2025-03-06T19:00Z") < during.expected_at < at("2025-03-06T19:10Z")
    company.run_until("2025-03-06T20:00Z")
    assert (tokyo(admin).chance, tokyo(admin).basis) == (None, "unprecedented")


def test_a_day_that_recovery_could_not_save_blames_the_first_failure(admin, workspace, company):
    live(company, {2: 7}, 4)
    recording.record_deadlines(workspace)
    found = on_time.why(admin, "Tokyo", date(2025, 3, 4))
    assert (found.status, found.cause, found.run, found.step) == ("late", "failed", 3, "orders")
    assert "later runs fared no better. A successful rerun that began by 07:30" in found.sentence
