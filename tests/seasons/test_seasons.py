from dataclasses import replace
from datetime import date, time, timedelta
from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from core.model.definitions import Definitions
from core.model.plan import Plan, Schedule
from core.model.sites import Site
from core.planning.coverage import promise
from core.planning.seasons import Shift, coming_changes, in_words, longest, seasons, shifts
from pages.seasons import coming
from tests.support.classic import CLASSIC

HOUR = timedelta(hours=1)
NEW_YEAR = date(2025, 1, 1)


def test_the_classic_cities_have_eight_seasons(define):
    found = seasons(define(CLASSIC), 2025)
    assert [(season.name, f"{season.first:%m-%d}", f"{season.last:%m-%d}") for season in found] == [
        ("UK winter", "01-01", "03-08"),
        ("UK winter, US summer", "03-09", "03-29"),
        ("UK summer, southern summer", "03-30", "04-05"),
        ("UK summer", "04-06", "09-27"),
        ("UK summer (forward in Auckland)", "09-28", "10-04"),
        ("UK summer, southern summer", "10-05", "10-25"),
        ("UK winter, US summer", "10-26", "11-01"),
        ("UK winter", "11-02", "12-31"),
    ]
    assert longest(found, uk_summer=True).typical_day == date(2025, 7, 2)
    assert longest(found, uk_summer=False).typical_day == date(2025, 2, 5)


def test_dublins_january_is_winter_and_its_clocks_go_forward_in_march():
    dublin = Definitions(sites={"Dublin": Site(zone="Europe/Dublin")})
    assert seasons(dublin, 2018)[0].name == "UK winter"
    assert [
        (s.day, s.by) for s in shifts(["Europe/Dublin"], date(2018, 1, 1), date(2018, 12, 31))
    ] == [
        (date(2018, 3, 25), HOUR),
        (date(2018, 10, 28), -HOUR),
    ]


def test_a_change_at_midnight_belongs_to_the_morning_after():
    found = shifts(["America/Santiago", "Africa/Cairo"], NEW_YEAR, date(2025, 12, 31))
    assert [f"{shift.day:%a %m-%d}" for shift in found] == [
        "Sun 04-06",
        "Fri 04-25",
        "Sun 09-07",
        "Fri 10-31",
    ]


@pytest.mark.parametrize("year", [1970, 2011, 2200])
def test_seasons_tile_any_year(year):
    found = seasons(Definitions(sites={"Apia": Site(zone="Pacific/Apia")}), year)
    assert (found[0].first, found[-1].last) == (date(year, 1, 1), date(year, 12, 31))
    assert [s.first for s in found[1:]] == [s.last + timedelta(1) for s in found[:-1]]


def test_whom_each_change_hurts_under_the_classic_plan(define):
    changes = {f"{c.day:%m-%d}": c for c in coming_changes(define(CLASSIC), NEW_YEAR, 364)}
    assert {day: {e.site for e in change.hurt} for day, change in changes.items()} == {
        "03-09": set(),
        "03-30": {"Delhi", "Dhaka", "Bangkok", "Singapore", "Reykjavik", "Praia"},
        "04-06": set(),
        "09-28": set(),
        "10-05": set(),
        "10-26": {"Islamabad", "Wellington", "Buenos Aires", "Nuuk"},
        "11-02": set(),
    }
    spring = changes["03-30"]
    assert in_words(spring.shifts, define(CLASSIC)) == (
        "Clocks go forward in London, Paris, Helsinki and Nuuk on Sunday 30 March"
    )
    london = Shift(date(2025, 3, 30), "Europe/London", HOUR)
    singapore = ("Singapore", date(2025, 3, 31), timedelta(), HOUR, False, (london,), 210)
    assert singapore in spring.hurt
    assert [e.site for e in changes["10-26"].hurt if e.once] == ["Nuuk"]


def test_each_city_has_its_own_date_and_each_shortfall_its_cause(define):
    definitions = define("""
        schedules.night = { at = "23:30", zone = "UTC" }
        schedules.asia = { at = "16:00", zone = "Europe/London" }
        [sites]
        Berlin.zone = "Europe/Berlin"
        "Tel Aviv" = { zone = "Asia/Jerusalem", deadline = "07:00" }
        Singapore.zone = "Asia/Singapore"
    """)
    today = date(2027, 3, 1)
    (change,) = coming_changes(definitions, today, 40)
    assert in_words(change.shifts, definitions) == (
        "Clocks go forward in Tel Aviv on Friday 26 March, and in Berlin and London on "
        "Sunday 28 March"
    )
    assert {e.site: [shift.zone for shift in e.causes] for e in change.hurt} == {
        "Tel Aviv": ["Asia/Jerusalem", "Europe/London"],
        "Singapore": ["Europe/London"],
    }
    only_singapore = replace(change, hurt=[e for e in change.hurt if e.site == "Singapore"])
    assert coming.answer(definitions, [only_singapore], today).replace("\\", "") == (
        "The next change that hurts: clocks go forward in London on Sunday 28 March, which moves "
        "the start asia. **Singapore** will miss 1 h of yesterday from **Monday 29 March 2027**, "
        "for 155 working days."
    )


def test_a_six_hour_budget_hurts_new_york_while_the_uk_and_us_disagree(define):
    changes = coming_changes(define(CLASSIC.replace('"5h"', '"6h"')), NEW_YEAR, 364)
    hurt = [c.day for c in changes if "New York" in {effect.site for effect in c.hurt}]
    assert hurt == [date(2025, 3, 9), date(2025, 10, 26)]


def test_a_schedule_that_rests_at_weekends_and_a_holiday_are_not_blamed_on_the_clocks(define):
    definitions = define("""
        [schedules]
        daily = { at = "01:00", zone = "UTC", days = "Mon-Fri" }
        [sites]
        London = { zone = "Europe/London", workweek = "Mon-Sun" }
        Paris = { zone = "Europe/Paris", workweek = "Mon-Sun", holidays = true }
        Boston = { zone = "America/New_York", workweek = "Mon-Sun", holidays = true }
    """)
    # Easter Monday followed the change of 31 March 2024.
    (change,) = coming_changes(definitions, date(2024, 3, 20), 20)
    assert change.hurt == ()


ZONES = ["Europe/London", "America/New_York", "Australia/Sydney", "Asia/Jerusalem", "Asia/Kolkata"]


@given(st.sampled_from(ZONES), st.sampled_from(ZONES), st.integers(0, 23), st.integers(1, 8))
@example("Australia/Sydney", "Europe/London", 0, 1)
def test_every_growth_from_one_wednesday_to_the_next_is_announced(own, anchor, hour, budget):
    site = Site(zone=own, workweek="Mon-Fri")
    definitions = Definitions(
        plan=Plan(budget=budget * HOUR),
        schedules={"only": Schedule(at=time(hour), zone=anchor)},
        sites={"site": site},
    )
    wednesdays = [NEW_YEAR + timedelta(7 * week) for week in range(52)]
    missing = [promise(definitions, site, day).shortfall for day in wednesdays]
    grown = [(a, b) for a, b in pairwise(missing) if b > a]
    changes = coming_changes(definitions, NEW_YEAR, 364)
    assert [(e.before, e.after) for c in changes for e in c.hurt if not e.once] == grown


@given(
    st.sampled_from(ZONES),
    st.sampled_from(ZONES),
    st.integers(0, 23),
    st.sampled_from(["Sun", "Mon", "Thu", "Sat", "Tue, Fri"]),
)
@example("Asia/Kolkata", "Europe/London", 19, "Sat")
@example("Asia/Kolkata", "Europe/London", 19, "Sun")
def test_every_loss_under_a_weekly_schedule_is_announced(own, anchor, hour, days):
    site = Site(zone=own, workweek="daily")
    definitions = Definitions(
        schedules={"only": Schedule(at=time(hour), zone=anchor, days=days)}, sites={"site": site}
    )
    announced = [e for c in coming_changes(definitions, NEW_YEAR, 364) for e in c.hurt]
    weeks = [date(2025, 2, 3), date(2025, 7, 7), date(2025, 12, 1)]
    for earlier, later in pairwise(weeks):
        missing = [
            [promise(definitions, site, monday + timedelta(n)).shortfall for n in range(7)]
            for monday in (earlier, later)
        ]
        if any(after > before for before, after in zip(*missing, strict=True)):
            assert [each for each in announced if earlier < each.day < later and not each.once]
    for each in announced:
        assert promise(definitions, site, each.day).shortfall


def test_a_weekly_run_hurts_from_its_first_start_after_the_change(define):
    definitions = define("""
        schedules.weekly = { at = "16:00", zone = "Europe/London", days = "Sat" }
        sites.Singapore = { zone = "Asia/Singapore", workweek = "Sun" }
    """)
    (effect,) = coming_changes(definitions, date(2025, 3, 1), 60)[0].hurt
    assert (effect.day, effect.before, effect.after) == (date(2025, 4, 6), timedelta(), HOUR)
    assert effect.days == 30


def test_the_headline_names_lost_full_days_before_a_brief_extra_hour(define):
    definitions = define("""
        schedules.asia = { at = "16:00", zone = "Europe/London" }
        schedules.pacific = { at = "11:00", zone = "UTC" }
        plan.budget = "4h"
        [sites]
        Delhi.zone = "Asia/Kolkata"
        Halifax.zone = "America/Halifax"
        Singapore.zone = "Asia/Singapore"
    """)
    today = date(2027, 3, 20)
    changes = coming_changes(definitions, today, 365)
    assert [each.site for each in changes[0].hurt][:2] == ["Singapore", "Delhi"]
    assert "**Singapore** will miss 1 h" in coming.answer(definitions, changes, today)
    # From a lesser change that comes first, it looks ahead to that one.
    lesser = replace(changes[0], hurt=changes[0].hurt[1:])
    said = coming.answer(definitions, [lesser, changes[0]], today)
    assert "**Singapore** will miss 1 h" in said and "Before that, Delhi will miss 1 h more" in said
