from datetime import timedelta

import pytest

from core.errors import InputError
from core.model.jobs import Job
from core.planning.admission import admit
from core.planning.runtimes import budget_pressure, cautions
from core.services import external_runs, planner
from tests.support.classic import CLASSIC
from tests.support.plans import parsed

PLAN = parsed(CLASSIC)
HOUR = timedelta(hours=1)


@pytest.mark.parametrize("hours", [0.1, 5])
def test_a_job_within_the_budget_is_admitted(hours):
    verdict = admit(PLAN, hours * HOUR, 2025)
    assert (verdict.headline, verdict.lost, verdict.once_a_day) == ("Admitted", [], None)


def test_a_six_hour_job_is_told_what_it_would_lose_and_when_to_run_instead():
    verdict = admit(PLAN, 6 * HOUR, 2025)
    assert not verdict.admitted
    assert verdict.days_lost == 5320 - 4527
    assert "Delhi" not in [each.site for each in verdict.lost]  # partial already
    (start,) = verdict.once_a_day.draft.schedules.values()
    letter = verdict.letter()
    assert "Not a global job: once a day only." in letter
    assert "New York: 28 (9 to 29 Mar, 26 Oct to 1 Nov), up to 5 h missing" in letter
    assert f"best single daily start is {start}" in letter


def test_a_job_over_the_budget_that_costs_nobody_points_to_the_budget():
    leeds = parsed("""
        schedules.night = { at = "00:00", zone = "Europe/London" }
        sites.Leeds.zone = "Europe/London"
    """)
    verdict = admit(leeds, 6 * HOUR, 2025)
    assert (verdict.admitted, verdict.lost) == (False, [])
    assert "a longer budget could admit it" in verdict.letter()


def test_a_job_longer_than_a_day_has_no_daily_start():
    verdict = admit(PLAN, 30 * HOUR, 2025)
    assert (verdict.headline, verdict.days_lost, verdict.once_a_day) == (
        "Not a global job",
        5320,
        None,
    )
    assert "do not fit in a day" in verdict.letter()


def test_there_must_be_a_plan_and_a_runtime():
    with pytest.raises(InputError, match="no plan yet"):
        admit(parsed(""), HOUR, 2025)
    with pytest.raises(InputError, match="longer than nothing"):
        admit(PLAN, timedelta(), 2025)


@pytest.mark.parametrize(
    ("minutes", "pressure"), [(269, None), (270, "near"), (300, "near"), (301, "over")]
)
def test_a_slow_day_is_flagged_from_nine_tenths_of_the_budget(minutes, pressure):
    slow = timedelta(minutes=minutes)
    assert budget_pressure(PLAN, Job(external=True, trigger="plan"), slow) == pressure
    assert budget_pressure(PLAN, Job(external=True), slow) is None


def test_an_outside_job_is_judged_by_its_slow_days_not_its_usual_ones(define, admin, clock):
    plan = define(CLASSIC + '[jobs.legacy]\nexternal = true\ntrigger = "plan"')
    for days_ago, hours in enumerate([3, 3, 3, 3, 5.5], 1):
        started = clock() - timedelta(days_ago)
        external_runs.record(admin, "legacy", started, started + hours * HOUR)
    assert list(cautions(plan, planner.slow_days(admin))) == [
        "On a slow day 'legacy' takes 5 h 30 min, over the budget of 5 h."
    ]
