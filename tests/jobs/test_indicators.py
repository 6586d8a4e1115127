from dataclasses import replace
from datetime import timedelta

import pytest

from core.errors import ForbiddenError, InputError
from core.services import indicators, jobs, runs
from tests.support.steps import run_now

STEPS = """
[steps.tickets]
layer = "ods"
select = "select 1234 as n"
[steps.unrelated]
layer = "ods"
select = "select 1 as n"
[steps.open_tickets]
layer = "mart"
needs = ["tickets"]
select = "select n as value from tickets"
indicator = true
[jobs.open_tickets]
targets = ["open_tickets", "unrelated"]
"""


@pytest.fixture(autouse=True)
def steps(define):
    define(STEPS)


def test_an_indicators_job_holds_exactly_its_upstream_steps(admin, workspace):
    job = indicators.give_job(admin, "open_tickets", "every", "30s")
    assert job == "open_tickets_2" == indicators.give_job(admin, "open_tickets", "delay", "1m")
    ran = runs.detail(admin, run_now(workspace, job).id)
    assert [step.step for step in ran.steps] == ["tickets", "open_tickets"]
    indicators.remove_job(admin, "open_tickets")
    assert list(workspace.definitions().jobs) == ["open_tickets"]


@pytest.mark.parametrize(
    ("name", "interval", "said"),
    [("tickets", "1m", "not an indicator"), ("open_tickets", "soon", "not a duration")],
)
def test_a_wrong_choice_is_refused(admin, name, interval, said):
    with pytest.raises(InputError, match=said):
        indicators.give_job(admin, name, "every", interval)


def test_an_indicator_goes_live_then_late_and_keeps_its_last_value(admin, workspace, clock):
    job = indicators.give_job(admin, "open_tickets", "every", "1m")
    states = [indicators.listing(admin)[0].state]
    run_now(workspace, job)
    for _ in range(2):
        clock.advance(minutes=4)
        states.append(indicators.listing(admin)[0].state)
    jobs.set_paused(admin, job, True)
    assert [*states, indicators.listing(admin)[0].state] == ["no_value", "live", "late", "paused"]
    (reading,) = indicators.trends(admin, ["open_tickets"], timedelta(minutes=1))["open_tickets"]
    assert reading.value == 1234


def test_a_super_user_needs_the_grant_and_cannot_change_intervals(
    super_user, workspace, clock, open_page
):
    caller = super_user("London")
    with pytest.raises(ForbiddenError):
        indicators.listing(caller)
    with pytest.raises(ForbiddenError):
        indicators.trends(caller, ["open_tickets"], timedelta(1))
    run_now(workspace, "open_tickets")
    clock.advance(minutes=5)
    app = open_page("indicators", replace(caller, indicators=True))
    assert [metric.value for metric in app.metric] == ["1,234"] and not app.button
    assert any("Data is **5 min** old" in each.value for each in app.markdown)
