from datetime import date, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import InputError
from core.model.definitions import Definitions
from core.model.plan import Plan, Schedule
from core.model.sites import Site
from core.planning.coverage import coverage, percent, promise, year_coverage
from core.planning.site_days import dates
from tests.support.clock import at
from tests.support.plans import parsed, plain_promise, plain_runs

# Changes at midnight, by half an hour, by two hours, backwards in summer, and none.
ZONES = st.sampled_from(
    [
        *("UTC", "Europe/London", "Europe/Dublin", "America/New_York", "America/Havana"),
        *("Asia/Beirut", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll"),
        *("Africa/Casablanca", "Asia/Kathmandu", "Pacific/Kiritimati", "Pacific/Pago_Pago"),
    ]
)
TIMES = st.builds(time, st.integers(0, 23), st.sampled_from([0, 1, 30, 45]))
WEEKS = st.frozensets(st.integers(0, 6), min_size=1)
SCHEDULES = st.builds(Schedule, at=TIMES, zone=ZONES, days=st.just("daily") | WEEKS)
SITES = st.builds(Site, zone=ZONES, workweek=WEEKS, deadline=st.none() | TIMES)
# Each opens a month that holds clock changes, or the turn of a year.
MONTHS = st.sampled_from(
    [date(2018, 10, 6), date(2020, 3, 7), date(2023, 3, 11), date(2024, 12, 15)]
)


@given(
    st.lists(SCHEDULES, min_size=1, max_size=4),
    st.lists(SITES, min_size=1, max_size=4),
    st.integers(1, 345),
    st.booleans(),
    MONTHS,
)
def test_both_forms_agree_with_a_plain_loop(schedules, sites, minutes, overlap, first):
    plan = Definitions(
        plan=Plan(budget=timedelta(minutes=minutes), overlap=overlap),
        schedules={f"start {i}": each for i, each in enumerate(schedules)},
        sites={f"site {i}": each for i, each in enumerate(sites)},
    )
    days = dates(first, first + timedelta(30))
    runs = plain_runs(plan, first - timedelta(20), days[-1] + timedelta(2))
    month = coverage(plan, days)
    for day in days:
        for name, found in month.on(day).items():
            site = plan.sites[name]
            said = (found.status, found.schedule, found.starts_at, found.ready_at, found.shortfall)
            assert said == plain_promise(plan, runs, site, day)
            assert promise(plan, site, day) == found


def london_on(day, schedules, plan=""):
    definitions = parsed(f"[plan]\n{plan}\n[schedules]\n{schedules}")
    return promise(definitions, Site(zone="Europe/London", workweek="daily"), day)


CLOSE_STARTS = 'a = { at = "22:00", zone = "UTC" }\nb = { at = "00:00", zone = "UTC" }'


def test_a_start_that_waits_is_ready_late_and_holds_no_more():
    found = london_on(date(2025, 1, 15), CLOSE_STARTS)
    assert (found.data_through, found.ready_at) == (
        at("2025-01-15T00:00Z"),
        at("2025-01-15T08:00Z"),
    )


def test_a_wait_can_cost_the_day_unless_runs_may_overlap():
    waiting = london_on(date(2025, 1, 15), CLOSE_STARTS, 'budget = "6h"')
    assert (waiting.schedule, waiting.shortfall) == ("a", timedelta(hours=2))
    overlapping = london_on(date(2025, 1, 15), CLOSE_STARTS, 'budget = "6h"\noverlap = true')
    assert (overlapping.status, overlapping.ready_at) == ("full", at("2025-01-15T06:00Z"))


def test_with_no_idle_time_the_hour_lost_in_spring_lasts_until_autumn():
    starts = "\n".join(f'h{h} = {{ at = "{h}:00", zone = "Europe/London" }}' for h in (0, 8, 16))
    assert london_on(date(2025, 8, 1), starts, 'budget = "8h"').ready_at == at("2025-08-01T08:00Z")
    assert london_on(date(2025, 12, 1), starts, 'budget = "8h"').ready_at == at("2025-12-01T08:00Z")


def test_with_no_schedule_nothing_is_promised():
    found = london_on(date(2025, 1, 15), "")
    assert (found.status, found.schedule, found.ready_at) == ("partial", None, None)


def test_days_off_and_holidays_are_not_counted_and_users_weigh_the_rest():
    year = year_coverage(
        parsed("""
            schedules.night = { at = "00:00", zone = "Europe/London" }
            sites.Leeds = { zone = "Europe/London", users = 30 }
            sites.Tokyo = { zone = "Asia/Tokyo", users = 10, planned = true }
            sites.Berlin = { zone = "Europe/Berlin", holidays = true }
        """),
        2025,
    )
    assert year.working_days.tolist() == [261, 261, 252]
    assert year.full_days.tolist() == [261, 0, 252]
    assert (year.totals.full_user_days, year.totals.user_days) == (261 * 30 + 252, 261 * 40 + 252)
    assert str(year.totals) == "513 of 774 site-days (66.3%) and 75.6% of user-days"


def test_a_share_is_never_rounded_up_to_everything():
    assert (percent(0.99999), percent(1.0)) == ("99.9%", "100%")


@pytest.mark.parametrize("year", [0, 1969, 2201, 99999])
def test_years_out_of_range_are_refused(year):
    with pytest.raises(InputError, match="1970 to 2200"):
        year_coverage(Definitions(), year)
