"""A site's forecast. Tokyo's serving start is 15:00Z in summer, with nine hours to its deadline,
and Chicago's is 07:00Z, with seven."""

import tomllib
from dataclasses import replace
from datetime import date, timedelta
from random import Random

import pytest

from core.errors import BynineError, InputError
from core.model.plan import Schedule
from core.planning.starts import plan_starts
from core.services import external_runs, forecast, jobs
from core.store.runs import Status
from core.timing.clock import system_clock
from core.timing.windows import Window
from tests.support.clock import at
from tests.support.past_runs import add_run
from tests.support.servers import on_both_stores
from tests.support.simulated_runs import KINDS, band, calls
from tests.support.timeline import OUTSIDE_JOB, OWN_JOB, PLAN, Timeline, report, site

CHICAGO = 'sites.Chicago = { zone = "America/Chicago", workweek = "Mon-Sun" }'
LAST_START = at("2025-07-30T23:00Z")
THURSDAY, FRIDAY = date(2025, 7, 31), date(2025, 8, 1)


def starts(count):
    return [LAST_START - timedelta(hours=8 * n) for n in reversed(range(count))]


@pytest.fixture
def sites(define, clock):
    clock.set("2025-07-31T06:00Z")
    define(PLAN)
    define(CHICAGO)


@pytest.fixture
def imported(admin, define, sites):
    """Imports a run for each start. `minutes(number, start)` is negative for a failure."""

    def load(minutes, count=90, job="legacy"):
        define(OUTSIDE_JOB.replace("legacy", job))
        rows = ["job,started,finished,failed"]
        for number, start in enumerate(starts(count)):
            if took := minutes(number, start):
                rows.append(f"{job},{start},{start + timedelta(minutes=abs(took))},{took < 0}")
        external_runs.import_file(admin, "runs.csv", "\n".join(rows).encode())

    return load


@pytest.fixture
def own(workspace, define, sites, clock):
    """Our own job has run 60 times: a feed of about an hour, then a mart of two to five."""
    define(OWN_JOB)
    random = Random(1)
    for start in starts(60)[:-1]:
        feed = random.uniform(50, 70)
        steps = {"feed": (0, feed), "sales": (feed, feed + random.uniform(120, 300))}
        add_run(workspace, "global", start, steps=steps, data_through=start)
    timeline = Timeline(workspace, clock)
    timeline.tick("2025-07-30T22:00Z")
    timeline.whole_run("2025-07-30T23:00Z", "2025-07-31T00:00Z", "2025-07-31T03:00Z")
    clock.set("2025-07-31T06:00Z")
    return timeline


def of(caller, name="Chicago", on=None):
    return forecast.ForecastReport.of(forecast.sites(caller, name, on=on)[0])


def test_of_the_days_called_90_percent_about_90_come_true():
    found = [call for kind in KINDS for seed in (501, 502) for call in calls(kind, seed, every=13)]
    for low, high in ((0, 0.3), (0.3, 0.7), (0.85, 0.95), (0.95, 1)):
        count, said, came_true = band(found, low, high)
        assert count > 150 and came_true == pytest.approx(said, abs=0.05)


@on_both_stores
def test_the_chance_is_the_share_of_past_runs_that_would_be_in_time(super_user, imported):
    viewer = super_user()
    slow = set(Random(3).sample(range(85), 18))
    imported(lambda number, _: 450 if number in slow else 120)
    chicago, tokyo = of(viewer), of(viewer, "Tokyo")
    assert (chicago.date, chicago.runs) == (THURSDAY, 90)
    assert chicago.chance == pytest.approx(0.8, abs=0.01)
    assert chicago.expected_at.isoformat() == "2025-07-31T04:00:00-05:00"
    assert chicago.reason == "Of 90 comparable past runs of 'legacy', 72 would be in time."
    assert tokyo.date == FRIDAY and 0.99 < tokyo.chance < 1


def test_too_few_runs_give_no_figure(admin, imported):
    imported(lambda *_: 120, count=9)
    found = of(admin)
    assert (found.chance, found.expected_at, found.runs) == (None, None, 9)
    assert "has 9 runs on record, and a forecast needs at least 10" in found.reason


def test_a_rerun_counts_from_the_start_that_it_mends(admin, imported):
    failing = starts(90)[4:85:10]
    imported(lambda _, start: -30 if start in failing else 120)
    assert of(admin, "Tokyo").chance == pytest.approx(0.9, abs=0.02)
    for start in failing:
        report(admin, str(start + timedelta(hours=5.5)), str(start + timedelta(hours=7.5)))
    assert of(admin, "Tokyo").chance > 0.99
    assert of(admin).chance == pytest.approx(0.9, abs=0.02)


def test_a_slow_weekday_is_forecast_for_that_weekday_alone(admin, imported):
    noise = Random(1)
    imported(lambda _, start: (460 if start.weekday() == 4 else 200) * noise.uniform(0.95, 1.05))
    assert of(admin, on=THURSDAY).chance > 0.95
    assert of(admin, on=FRIDAY).chance < 0.05


def test_one_long_run_a_week_is_forecast_for_that_start_alone(admin, imported):
    noise = Random(1)
    long_ones = {start for start in starts(150) if (start.weekday(), start.hour) == (4, 7)}
    imported(lambda _, start: (500 if start in long_ones else 90) * noise.uniform(0.9, 1.1), 150)
    assert of(admin, on=THURSDAY).chance > 0.99
    assert of(admin, on=FRIDAY).chance < 0.01


def test_a_job_that_answers_one_start_a_day_serves_only_that_starts_sites(admin, imported):
    imported(lambda _, start: 120 * (start.hour == 15))
    assert of(admin, "Tokyo").chance > 0.95
    assert of(admin).chance < 0.05


def test_growth_is_carried_forward(admin, imported):
    noise = Random(1)
    imported(lambda number, _: (200 + 1.5 * number) * noise.uniform(0.95, 1.05))
    assert of(admin).chance > 0.95
    later = of(admin, on=date(2025, 9, 1))
    assert later.chance < 0.05 and "growing by 3" in later.reason


def test_an_outage_that_is_going_on_lowers_the_chance(admin, imported):
    imported(lambda number, _: -5 if number in (20, 21, 22, 23, 24, 87, 88, 89) else 120)
    found = of(admin)
    assert found.chance < 0.45 and "did not bring new data" in found.reason
    assert of(admin, on=date(2025, 8, 7)).chance == pytest.approx(0.9, abs=0.02)


def test_jobs_that_fail_together_are_not_counted_twice(admin, imported):
    for job in ("first", "second", "third"):
        imported(lambda number, _: -5 if number % 10 == 3 else 120, job=job)
    assert of(admin, on=date(2025, 8, 7)).chance == pytest.approx(0.9, abs=0.01)
    imported(lambda number, _: -5 if number % 10 == 6 else 120, job="fourth")
    assert of(admin, on=date(2025, 8, 7)).chance == pytest.approx(0.8, abs=0.01)


def test_silence_from_another_scheduler_lowers_the_chance_as_it_lasts(admin, imported, clock):
    random = Random(2)
    imported(lambda *_: random.choice([random.uniform(100, 200)] * 4 + [random.uniform(300, 600)]))
    before = of(admin)
    clock.set("2025-07-31T11:00Z")
    after = of(admin)
    assert before.chance > 0.8 and after.chance < 0.6
    assert "has not yet reported its run of 02:00 Chicago time" in after.reason
    report(admin, "2025-07-31T07:00Z", "2025-07-31T11:00Z")
    assert (of(admin).chance, of(admin).expected_at) == (1, at("2025-07-31T11:00Z"))
    assert forecast.sites(admin, "Chicago", awaited=True)[0].day == FRIDAY


def test_it_moves_as_a_run_proceeds(admin, own, clock):
    before = of(admin)
    assert before.chance > 0.98 and before.runs == 60
    own.tick("2025-07-31T07:00Z")
    own.end("feed", "2025-07-31T10:30Z")
    behind = of(admin)
    assert 0.3 < behind.chance < 0.7 and "has been running since 02:00" in behind.reason
    assert abs(behind.expected_at - before.expected_at - timedelta(hours=2.5)) < timedelta(
        hours=0.3
    )
    clock.set("2025-07-31T13:45Z")
    assert of(admin).chance < behind.chance - 0.15
    own.end("sales", "2025-07-31T13:50Z")
    assert of(admin).chance == 1


def test_a_run_slower_than_any_before_it_gets_no_figure(admin, own, clock):
    own.tick("2025-07-31T07:00Z")
    clock.set("2025-07-31T13:30Z")
    assert (of(admin).chance, of(admin).basis) == (None, "unprecedented")


def test_a_paused_job_will_be_late(admin, own):
    jobs.set_paused(admin, "global", True)
    found = of(admin, on=FRIDAY)
    assert (found.chance, found.expected_at) == (0, None)
    assert found.reason.startswith("The job 'global' is paused. The site will be late unless")


def test_a_failure_that_needs_a_person_will_be_late_until_it_is_mended(super_user, own):
    viewer = super_user()
    own.tick("2025-07-31T07:00Z")
    own.end("feed", "2025-07-31T08:00Z")
    own.end("sales", "2025-07-31T08:05Z", error=BynineError("No column secret_value."))
    found = of(viewer, on=FRIDAY)
    assert found.chance == 0 and "needs a person" in found.reason and "secret" not in found.reason
    own.tick("2025-07-31T15:00Z")
    assert of(viewer, "Tokyo").chance == 0
    own.end("feed", "2025-07-31T16:00Z")
    own.end("sales", "2025-07-31T18:00Z")
    assert of(viewer, on=FRIDAY).chance > 0.9


def test_a_start_that_no_worker_took(admin, own, clock):
    clock.set("2025-07-31T08:00Z")
    found = of(admin)
    assert found.chance == 0 and "did not start at 02:00 Chicago time" in found.reason


def test_a_job_on_its_own_trigger(admin, workspace, define, sites):
    define(OWN_JOB.replace('"plan"', '{ cron = "0 20 * * *", zone = "UTC" }'))
    define(CHICAGO.replace(" }", ', jobs = ["global"] }'))
    for days in range(20, 0, -1):
        start = at("2025-07-31T20:00Z") - timedelta(days)
        add_run(workspace, "global", start, 30, data_through=start)
    assert (of(admin, on=FRIDAY).chance, of(admin, on=FRIDAY).basis) == (0, "not_due")
    assert of(admin, on=FRIDAY).expected_at == at("2025-08-01T20:30Z")


def test_a_frequent_job_whose_data_lags(admin, workspace, define, sites, clock):
    define(OWN_JOB.replace('"plan"', '{ every = "5m" }'))
    define(CHICAGO.replace(" }", ', jobs = ["global"] }'))
    for number in range(40, 0, -1):
        start = clock() - timedelta(minutes=5 * number)
        status = Status.FAILED if number % 4 == 0 else Status.SUCCEEDED
        add_run(workspace, "global", start, data_through=start - timedelta(hours=3), status=status)
    found = of(admin, on=FRIDAY)
    assert found.chance > 0.95
    assert at("2025-08-01T08:00Z") <= found.expected_at < at("2025-08-01T09:00Z")


def test_days_with_nothing_to_forecast(admin, imported):
    imported(lambda *_: 120)
    assert of(admin, "Tokyo", date(2025, 8, 2)).basis == "day_off"
    assert "`bynine why`" in of(admin, "Tokyo", THURSDAY).reason
    with pytest.raises(InputError, match="366 days"):
        of(admin, on=date(2027, 1, 1))


def test_a_draft_plan_is_judged_by_the_same_runs(admin, workspace, imported):
    random = Random(4)
    imported(lambda *_: random.uniform(200, 400))
    present = workspace.definitions()
    later = Schedule.model_validate(tomllib.loads('at = "10:00"\nzone = "Europe/London"'))
    draft = replace(present, schedules={**present.schedules, "americas": later})
    now, then = (forecast.under_plan(admin, plan) for plan in (present, draft))
    assert now["Chicago"].chance > 0.99 and then["Chicago"].chance == pytest.approx(0.5, abs=0.12)
    assert now["Tokyo"].chance == then["Tokyo"].chance


def test_freshness_at_an_instant_to_come_points_here(admin, imported):
    imported(lambda *_: 120)
    cause = site(admin, "Tokyo", "2025-08-01T01:00Z").cause
    assert "`bynine forecast`" in cause and "has not reported" not in cause


def test_a_sites_next_arrival_follows_a_job_that_has_grown(admin, imported):
    imported(lambda number, _: 100 + 2 * number)
    expected = of(admin).expected_at
    assert expected == pytest.approx(at("2025-07-31T11:40Z"), abs=timedelta(minutes=3))
    ready_at = site(admin, "Chicago").freshness.next_ready_at
    assert ready_at == pytest.approx(expected, abs=timedelta(minutes=5))


def test_the_three_commands(bynine, admin, define, clock):
    clock.set(system_clock())
    define(PLAN.replace("Mon-Fri", "Mon-Sun") + OUTSIDE_JOB)
    window = Window(clock() - timedelta(days=20), clock() - timedelta(hours=3))
    rows = [f"legacy,{s.at},{s.at + timedelta(hours=2)}" for s in plan_starts(define(""), window)]
    external_runs.import_file(
        admin, "runs.csv", "\n".join(["job,started,finished", *rows]).encode()
    )
    day = str(clock().date() + timedelta(3))
    (tokyo,) = bynine("forecast", "--site", "tokyo", "--on", day, "--json")
    assert (tokyo["site"], tokyo["date"], tokyo["runs"]) == ("Tokyo", day, len(rows))
    assert tokyo["chance"] > 0.95 and tokyo["expected_at"].endswith(":00:00+09:00")
    why = bynine("why", "--site", "Tokyo", "--on", "yesterday", "--json")
    assert (why["status"], why["cause"]) == ("ready", None)
    (job,) = bynine("runtimes", "--json")
    assert (job["median_minutes"], job["hours_per_month"], job["over_budget_on"]) == (
        120,
        180,
        None,
    )
