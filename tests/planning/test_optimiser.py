from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from core.errors import BynineError, InputError
from core.model.plan import Plan
from core.model.sites import Site
from core.planning.optimiser import constraints
from core.planning.optimiser.constraints import Constraints, QuietHours
from core.planning.optimiser.search import best_plan, frontier
from core.planning.starts import runs, timetable, year_starts
from core.timing.zones import local
from tests.support.classic import CLASSIC
from tests.support.plans import parsed

CITIES = parsed(CLASSIC)
UK, UTC = ("Europe/London",), ("UTC",)
HOUR = timedelta(hours=1)


def best(budget="5h", overlap=False, among=CITIES, **options):
    return best_plan(
        replace(among, plan=Plan(budget=budget, overlap=overlap)), Constraints(2025, **options)
    )


def starts_of(found):
    return [str(schedule) for schedule in found.draft.schedules.values()]


@pytest.mark.parametrize(
    ("starts", "zones", "budget", "overlap", "full_days"),
    [
        (3, UK, "5h", False, 6050),
        (3, UTC, "5h", False, 6050),
        (4, UK, "5h", False, 7510),
        (4, UTC, "5h", False, 7748),
        (5, UTC, "5h", True, 8030),
        (4, (), "4h", False, 8030),
        (3, (), "2h", False, 8030),
        # One plan that mixes the two clocks does better than either.
        (3, (), "5h", False, 6205),
        (4, (), "5h", False, 7903),
    ],
)
def test_the_known_optima(starts, zones, budget, overlap, full_days):
    found = best(budget, overlap, starts=starts, zones=zones)
    assert (found.totals.full_days, found.totals.site_days) == (full_days, 8030)
    assert found.optimal
    assert len(found.draft.schedules) == starts
    made = runs(timetable(found.draft), 2024, 2026)
    assert (made.end - made.start == found.draft.plan.budget.total_seconds()).all()


@pytest.mark.parametrize(("budget", "fewest"), [("2h", 3), ("4h", 4), ("5h", 4), ("11h", 1)])
def test_with_no_count_it_uses_the_fewest_starts_that_do_best(budget, fewest):
    assert len(best(budget, zones=UTC).draft.schedules) == fewest


def test_it_names_who_is_left_out_and_the_longest_budget_that_serves_everyone():
    found = best()
    assert [(each.site, each.days) for each in found.left_out] == [("Los Angeles", 127)]
    assert "No plan can serve everyone on a budget of 5 h." in found.findings()
    assert best(found.suggestion.budget, starts=found.suggestion.starts).serves_everyone
    assert not best(found.suggestion.budget + HOUR / 4).serves_everyone


def test_it_says_when_no_budget_would_do():
    assert "A shorter budget would not be enough either." in best(starts=2).findings()


def test_users_outweigh_sites():
    sites = """
        sites.London = { zone = "Europe/London", users = 5 }
        sites.Paris = { zone = "Europe/Paris", users = 5 }
        sites.Tokyo = { zone = "Asia/Tokyo", users = %d }
    """
    for users, left_out in [(9, {"Tokyo"}), (11, {"London", "Paris"})]:
        found = best(among=parsed(sites % users), starts=1)
        assert {each.site for each in found.left_out} == left_out


def test_a_lone_site_gets_the_start_with_the_most_slack():
    found = best(among=parsed('sites.Delhi.zone = "Asia/Kolkata"'))
    assert (starts_of(found), found.slack) == (["18:30 UTC"], 4 * HOUR)
    assert list(found.draft.schedules) == ["asia"]


def test_a_margin_is_kept():
    found = best("4h", starts=3, zones=UTC, margin=HOUR)
    assert found.full_with_margin == 6050
    assert found.slack >= HOUR


def test_a_margin_that_cannot_be_kept_costs_no_real_day():
    found = best(
        among=parsed('sites.Delhi = { zone = "Asia/Kolkata", workweek = "daily" }'), margin=5 * HOUR
    )
    assert (found.full_with_margin, found.totals.full_days) == (0, 365)


def test_no_run_touches_quiet_hours_in_any_season():
    found = best("2h", zones=UTC, quiet=(QuietHours.parse("22:00-02:00 Europe/London"),))
    for start in year_starts(found.draft, 2025):
        during = (start.at + timedelta(minutes=m) for m in (0, 60, 119))
        assert all(2 <= local(moment, "Europe/London").hour < 22 for moment in during)


def test_a_run_may_end_as_quiet_hours_begin():
    leeds = parsed('sites.Accra.zone = "Africa/Accra"')
    assert starts_of(best(among=leeds, quiet=(QuietHours.parse("5am to 11:45pm UTC"),))) == [
        "00:00 UTC"
    ]


def test_a_kept_start_stays_as_it_is_even_off_the_grid():
    odd = parsed(CLASSIC.replace('at = "08:00"', 'days = "Mon-Fri", at = "08:07"'))
    found = best(among=odd, starts=4, keep=("americas",))
    assert found.draft.schedules["americas"] == odd.schedules["americas"]
    made = runs(timetable(found.draft), 2025, 2025)
    assert np.diff(made.start).min() >= 5 * 3600


def test_a_single_start_obeys_quiet_hours_and_what_is_kept():
    assert starts_of(best(starts=1, keep=("americas",))) == ["08:00 Europe/London"]
    assert starts_of(best(starts=1, quiet=(QuietHours.parse("06:00-01:00 UTC"),))) == ["01:00 UTC"]


def test_auto_days_carry_over():
    auto = replace(CITIES, schedules={n: s.on_demand() for n, s in CITIES.schedules.items()})
    assert {each.days for each in best(among=auto).draft.schedules.values()} == {"auto"}


def test_the_chart_has_each_best_and_omits_what_cannot_fit():
    found = frontier(CITIES, Constraints(2025, zones=UTC), range(3, 6), [2 * HOUR, 5 * HOUR])
    days = {(each.starts, each.budget / HOUR): round(each.share * 8030) for each in found}
    assert days == {(3, 2): 8030, (4, 2): 8030, (5, 2): 8030, (3, 5): 6050, (4, 5): 7748}


def test_a_search_that_runs_out_of_time_claims_nothing():
    with pytest.raises(BynineError, match="in the time allowed"):
        best_plan(CITIES, Constraints(2025, starts=4), seconds=0)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"starts": 5}, "5 starts of 5h do not fit in 24 hours"),
        ({"starts": 0}, "1 to 24 starts"),
        ({"starts": 3, "budget": "8h", "zones": UK}, "fits around the clock changes"),
        ({"starts": 1, "keep": ("americas", "europe-africa")}, "2 starts cannot be kept"),
        ({"keep": ("america",)}, "Did you mean 'americas'"),
        ({"budget": "9h", "keep": ("americas", "europe-africa")}, "around the kept starts"),
        ({"quiet": (QuietHours.parse("01:00-23:00 UTC"),)}, "around the quiet hours"),
        ({"zones": ("IST",)}, "abbreviation"),
        ({"margin": 20 * HOUR}, "longer than a day"),
        ({"among": parsed("")}, "no sites"),
    ],
)
def test_what_cannot_be_planned_is_refused_with_the_reason(asked, message):
    with pytest.raises(InputError, match=message):
        best(**asked)


@pytest.mark.parametrize("text", ["22:00-02:00", "night UTC", "02:00-02:00 UTC", "25:00-02:00 UTC"])
def test_unclear_quiet_hours_are_refused(text):
    with pytest.raises(InputError):
        QuietHours.parse(text)


def offices(*zones):
    return replace(CITIES, schedules={}, sites={zone: Site(zone=zone) for zone in zones})


def test_one_zone_is_searched_for_each_pattern_of_clock_changes():
    sites = offices("Asia/Tokyo", "Europe/Paris", "America/Chicago", "America/Denver")
    sites.sites["America/Denver"] = Site(zone="America/Denver", users=9)
    assert Constraints(2025).anchors(sites) == ["UTC", "America/Denver", "Europe/Paris"]
    # The plan's own zone stands for its pattern.
    planned = replace(sites, schedules=CITIES.schedules)
    assert Constraints(2025).anchors(planned) == ["UTC", "Europe/London", "America/Denver"]


def test_with_no_plan_yet_the_sites_clocks_are_searched_too():
    found = best(among=replace(CITIES, schedules={}))
    assert (found.totals.full_days, found.optimal) == (7903, True)  # UTC alone serves 7,748


def test_a_search_that_left_out_a_clock_says_so_and_claims_nothing(monkeypatch):
    monkeypatch.setattr(constraints, "MAX_ZONES", 2)
    found = best(among=offices("Europe/Paris", "Europe/Rome", "Australia/Sydney"), starts=1)
    said = " ".join(found.findings())
    assert not found.optimal and "left out the clocks of Sydney" in said
    assert "No plan" not in said and "on the clocks of UTC and " in said


def test_among_equal_plans_it_takes_the_fewest_clocks():
    sites = offices("Europe/Paris", "America/New_York", "Australia/Sydney")
    assert len({each.zone for each in best(among=sites).draft.schedules.values()}) == 1


def test_it_says_when_faster_runs_would_allow_fewer_starts():
    found = best("4h", zones=UTC)
    fewer = found.fewer_starts
    assert (len(found.draft.schedules), fewer.starts) == (4, 3)
    assert "Faster runs would allow fewer starts: 3 would" in " ".join(found.findings())
    assert best(fewer.budget, starts=3, zones=UTC).serves_everyone
    assert not best(fewer.budget + HOUR / 4, starts=3, zones=UTC).serves_everyone


def test_with_many_clocks_it_says_that_it_compared_only_some_equal_plans():
    zones = "Europe/Paris America/Denver Australia/Sydney Pacific/Auckland Asia/Jerusalem"
    found = best(among=offices(*zones.split(), "Africa/Cairo"), starts=1)
    assert len(found.zones) == 7 and found.totals.full_days > 0
    assert "compared only some of the plans that serve as many" in " ".join(found.findings())
