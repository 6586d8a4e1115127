"""The plan that BI teams are commonly advised to use, against its published table."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

from core.planning.coverage import promise, year_coverage
from core.planning.shortfalls import shortfalls
from core.timing.zones import local
from tests.support.classic import CLASSIC
from tests.support.plans import parsed

PLAN = parsed(CLASSIC)

# The serving schedule, when data is ready, and where a partial day's data stops.
UK_SUMMER = {
    "London": ("europe-africa", "05:00", None),
    "Paris": ("europe-africa", "06:00", None),
    "Helsinki": ("europe-africa", "07:00", None),
    "Muscat": ("europe-africa", "08:00", None),
    "Islamabad": ("europe-africa", "09:00", None),
    "Delhi": ("asia-australia", "01:30", "20:30"),
    "Dhaka": ("asia-australia", "02:00", "21:00"),
    "Bangkok": ("asia-australia", "03:00", "22:00"),
    "Singapore": ("asia-australia", "04:00", "23:00"),
    "Tokyo": ("asia-australia", "05:00", None),
    "Adelaide": ("asia-australia", "06:30", None),
    "Melbourne": ("asia-australia", "07:00", None),
    "Suva": ("asia-australia", "08:00", None),
    "Wellington": ("asia-australia", "09:00", None),
    "Reykjavik": ("europe-africa", "04:00", "23:00"),
    "Praia": ("europe-africa", "03:00", "22:00"),
    "Nuuk": ("europe-africa", "02:00", "21:00"),
    "Buenos Aires": ("americas", "09:00", None),
    "New York": ("americas", "08:00", None),
    "Chicago": ("americas", "07:00", None),
    "Denver": ("americas", "06:00", None),
    "Los Angeles": ("americas", "05:00", None),
}
UK_WINTER = {
    "London": ("europe-africa", "05:00", None),
    "Paris": ("europe-africa", "06:00", None),
    "Helsinki": ("europe-africa", "07:00", None),
    "Muscat": ("europe-africa", "09:00", None),
    "Islamabad": ("asia-australia", "02:00", "21:00"),
    "Delhi": ("asia-australia", "02:30", "21:30"),
    "Dhaka": ("asia-australia", "03:00", "22:00"),
    "Bangkok": ("asia-australia", "04:00", "23:00"),
    "Singapore": ("asia-australia", "05:00", None),
    "Tokyo": ("asia-australia", "06:00", None),
    "Adelaide": ("asia-australia", "07:30", None),
    "Melbourne": ("asia-australia", "08:00", None),
    "Suva": ("asia-australia", "09:00", None),
    "Wellington": ("americas", "02:00", "21:00"),
    "Reykjavik": ("europe-africa", "05:00", None),
    "Praia": ("europe-africa", "04:00", "23:00"),
    "Nuuk": ("europe-africa", "02:00", "21:00"),
    "Buenos Aires": ("europe-africa", "02:00", "21:00"),
    "New York": ("americas", "09:00", None),
    "Chicago": ("americas", "08:00", None),
    "Denver": ("americas", "07:00", None),
    "Los Angeles": ("americas", "06:00", None),
}


def row(name, day):
    site = PLAN.sites[name]
    found = promise(PLAN, site, day)
    ready, through = (
        f"{local(at, site.zone):%H:%M}" for at in (found.ready_at, found.data_through)
    )
    return found.schedule, ready, {"full": None, "partial": through}[found.status]


@pytest.mark.parametrize("site", PLAN.sites)
def test_the_published_summer_row(site):
    assert row(site, date(2017, 10, 11)) == UK_SUMMER[site]


@pytest.mark.parametrize("site", PLAN.sites)
def test_the_published_winter_row(site):
    assert row(site, date(2017, 3, 15)) == UK_WINTER[site]


def differences(table, day):
    return {site: row(site, day)[1] for site in table if row(site, day) != table[site]}


def test_in_july_the_south_is_on_winter_time():
    expected = {"Adelaide": "05:30", "Melbourne": "06:00", "Wellington": "08:00"}
    assert differences(UK_SUMMER, date(2017, 7, 12)) == expected


def test_in_february_the_us_is_on_winter_time():
    expected = {"New York": "08:00", "Chicago": "07:00", "Denver": "06:00", "Los Angeles": "05:00"}
    assert differences(UK_WINTER, date(2017, 2, 15)) == expected


def test_it_serves_two_thirds_of_2025():
    year = year_coverage(PLAN, 2025)
    assert (year.totals.full_days, year.totals.site_days) == (5320, 8030)
    partial = {each.site: each.days for each in shortfalls(year)}
    assert (partial["Singapore"], partial["Delhi"]) == (210, 365)


def test_a_six_hour_budget_costs_new_york_the_weeks_when_the_us_and_uk_disagree():
    year = year_coverage(replace(PLAN, plan=PLAN.plan.with_budget(timedelta(hours=6))), 2025)
    assert year.totals.full_days == 4527
    (new_york,) = (each for each in shortfalls(year) if each.site == "New York")
    assert new_york.dates == "9 to 29 Mar and 26 Oct to 1 Nov"
