from dataclasses import replace
from datetime import date, timedelta

import pytest

from core.planning.coverage import promise, year_coverage
from core.planning.execution_days import execution_days, needed_week
from core.planning.starts import plan_starts, year_days, year_starts
from core.timing.windows import Window, gmt_days
from tests.support.classic import CLASSIC
from tests.support.clock import at
from tests.support.plans import parsed, plain_promise, plain_runs

OFFICES = parsed(CLASSIC.replace('workweek = "Mon-Sun"', "holidays = true"))
AUTO = replace(OFFICES, schedules={n: s.on_demand() for n, s in OFFICES.schedules.items()})


def asia(days="daily", tokyo=""):
    return parsed(f"""
        schedules.asia = {{ at = "16:00", zone = "Europe/London", days = "{days}" }}
        sites.Tokyo = {{ zone = "Asia/Tokyo"{tokyo} }}
    """)


def instants(plan, first, last):
    return [start.at for start in plan_starts(plan, gmt_days(first, last))]


@pytest.mark.parametrize(
    ("wall", "zone", "day", "expected"),
    [
        ("02:30", "America/New_York", date(2026, 3, 8), "2026-03-08T07:00Z"),
        ("01:30", "Europe/London", date(2018, 10, 28), "2018-10-28T00:30Z"),
        ("01:30", "Europe/Dublin", date(2018, 10, 28), "2018-10-28T00:30Z"),
    ],
)
def test_a_skipped_or_repeated_start_happens_once(wall, zone, day, expected):
    plan = parsed(f'schedules.a = {{ at = "{wall}", zone = "{zone}" }}')
    assert instants(plan, day, day) == [at(expected)]


def test_a_window_holds_its_first_instant_and_not_its_last():
    window = Window(at("2024-12-31T16:00Z"), at("2025-01-02T16:00Z"))
    assert [s.at for s in plan_starts(asia(), window)] == [window.start, at("2025-01-01T16:00Z")]


def test_weekdays_are_those_of_the_schedules_own_zone():
    plan = parsed('schedules.a = { at = "00:00", zone = "Europe/London", days = "Mon" }')
    assert instants(plan, date(2025, 7, 1), date(2025, 7, 7)) == [at("2025-07-06T23:00Z")]


def test_asias_monday_needs_sunday_in_the_uk():
    days = execution_days(asia(), 2025)["asia"]
    assert needed_week(days) == "Sun-Thu"
    assert (days[-1].weekday, days[-1].why, days[-1].weeks) == (6, "Monday in Tokyo", 52)


def test_a_needed_day_that_the_schedule_skips_is_pointed_out():
    days = execution_days(asia("Mon-Fri"), 2025)["asia"]
    assert [day.weekday for day in days if day.left_out] == [6]


def test_a_skipped_day_that_another_schedule_makes_full_is_not_needed():
    plan = parsed("""
        schedules.week = { at = "01:00", zone = "UTC", days = "Mon-Fri" }
        schedules.weekend = { at = "02:00", zone = "UTC", days = "Sat-Sun" }
        plan.budget = "1h"
        sites.Leeds = { zone = "Europe/London", workweek = "daily" }
    """)
    needed = {name: needed_week(days) for name, days in execution_days(plan, 2025).items()}
    assert needed == {"week": "Mon-Fri", "weekend": "Sat-Sun"}


def test_a_start_pushed_past_midnight_keeps_its_own_weekday():
    plan = parsed("""
        schedules.late = { at = "23:30", zone = "America/Nuuk" }
        sites.Nuuk = { zone = "America/Nuuk", workweek = "Sun" }
    """)
    assert needed_week(execution_days(plan, 2025)["late"]) == "Sat"


def test_auto_runs_exactly_the_serving_runs_across_clock_changes_and_holidays():
    days = [date(2024, 12, 31), *year_days(2025), date(2026, 1, 1), date(2026, 1, 2)]
    serving = set()
    for day in days:
        runs = plain_runs(OFFICES, day - timedelta(2), day)
        promised = (plain_promise(OFFICES, runs, site, day) for site in OFFICES.sites.values())
        serving |= {(name, start) for status, name, start, *_ in promised if status != "day_off"}
    made = {(start.schedule, start.at) for start in year_starts(AUTO, 2025)}
    assert made == {(name, start) for name, start in serving if start.year == 2025}
    assert len(made) < 3 * 365
    daily, auto = (year_coverage(plan, 2025).served for plan in (OFFICES, AUTO))
    assert (daily.shortfall == auto.shortfall).all()


def test_auto_follows_a_need_that_only_one_season_has():
    sundays = {s.at.date() for s in year_starts(AUTO, 2025) if s.schedule == "americas"}
    # Wellington's Monday falls back on Sunday's 08:00 run only while the UK is on winter time.
    assert date(2025, 1, 12) in sundays
    assert date(2025, 7, 13) not in sundays


def test_auto_skips_the_eve_of_a_holiday():
    week = date(2025, 2, 9), date(2025, 2, 11)  # the 11th is a holiday in Japan
    assert [each.day for each in instants(asia("auto"), *week)] == [9, 10, 11]
    assert [each.day for each in instants(asia("auto", ", holidays = true"), *week)] == [9, 11]


def test_a_planned_site_causes_no_run_but_is_shown_what_it_would_get():
    plan = asia("auto", ", planned = true")
    assert year_starts(plan, 2025) == []
    assert execution_days(plan, 2025) == {"asia": []}
    assert promise(plan, plan.sites["Tokyo"], date(2025, 3, 10)).status == "full"
