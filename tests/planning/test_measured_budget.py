from datetime import timedelta

import pytest

from core.services import planner
from core.store.runs import Status
from core.timing.clock import system_clock
from tests.support.classic import CLASSIC
from tests.support.past_runs import OUTSIDE_ETL, add_plan_runs, add_run

MINUTE = timedelta(minutes=1)


@pytest.fixture
def measured(define, admin, workspace):
    def measure(minutes, more=""):
        define(CLASSIC + OUTSIDE_ETL + more)
        add_plan_runs(workspace, "etl", minutes)
        return planner.measured_budget(admin)

    return measure


def test_it_is_a_slow_day_and_room_to_recover_but_not_the_one_freak_run(measured):
    found = measured([100, 100, 100, 140] * 5 + [400] + [100, 100, 100, 140] * 5)
    assert (found.slowest.slow, found.budget) == (140 * MINUTE, 180 * MINUTE)


def test_too_few_runs_give_no_budget(measured):
    assert measured([100] * 9) is None


def test_it_allows_for_a_month_of_growth(measured):
    found = measured([70 + number / 2 for number in range(90)])  # 45 minutes a month
    assert found.slowest.slow + found.slowest.growth == pytest.approx(159 * MINUTE, abs=3 * MINUTE)
    assert found.budget == 195 * MINUTE


@pytest.mark.parametrize(("waited", "room"), [(5, 55), (300, 90)])
def test_the_room_is_what_past_recoveries_cost_up_to_a_second_run(
    define, admin, workspace, clock, waited, room
):
    define(CLASSIC + OUTSIDE_ETL)
    now = clock()
    clock.set(now - timedelta(days=1))
    failed = add_plan_runs(workspace, "etl", [60] * 20)[-1] + timedelta(hours=8)
    clock.set(now)
    add_run(workspace, "etl", failed, 50, status=Status.FAILED)
    add_run(workspace, "etl", failed + (50 + waited) * MINUTE, 60, data_through=failed)
    assert planner.measured_budget(admin).slowest.room == pytest.approx(room * MINUTE, abs=MINUTE)


def test_it_respects_a_declared_runtime_and_names_what_it_could_not_measure(measured):
    declared = OUTSIDE_ETL.replace("etl", "slow") + 'runtime = "4h"\n'
    found = measured([60] * 12, declared + OUTSIDE_ETL.replace("etl", "new"))
    assert found.budget == 240 * MINUTE
    said = " ".join(found.reasons())
    assert "'slow' declares that runtime" in said and "does not allow for 'new'" in said


def test_the_command_plans_for_it_and_gives_each_sites_chance(define, workspace, clock, bynine):
    clock.set(system_clock())
    define(CLASSIC + OUTSIDE_ETL)
    assert "no measured budget yet" in bynine("plan", "--budget", "measured", status=2)
    add_plan_runs(workspace, "etl", [90] * 30)
    options = ["--year", 2025, "--zone", "UTC"]
    assert "add --budget measured" in bynine("plan", *options)
    found = bynine("plan", "--budget", "measured", *options, "--adopt", "--json")
    assert (found["budget"], found["full_days"], len(found["schedules"])) == ("2h", 8030, 3)
    assert "can end the partial days at" in found["notes"][-1]
    assert len(found["chances"]) == 22
    assert all(each["current"] > 0.95 and each["proposed"] > 0.95 for each in found["chances"])
    assert workspace.definitions().plan.budget == 120 * MINUTE
