from dataclasses import replace
from datetime import timedelta

import pytest

from core.errors import ForbiddenError, InputError, StaleError
from core.services import indicators, jobs, runs
from core.store.indicators import IndicatorValue
from pages.indicators import _figure
from tests.support.inbox import Inbox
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


def state(admin):
    [only] = indicators.listing(admin)
    return only.state, only.cause


def test_old_data_is_late_however_often_it_is_refreshed(admin, workspace, define, tmp_path):
    inbox = Inbox(admin, define, tmp_path)
    inbox.drop("a.csv", "id,name\n1,a\n", age=3 * 86_400)
    define(STEPS.replace('needs = ["tickets"]', 'needs = ["tickets", "ledger"]'))
    run_now(workspace, indicators.give_job(admin, "open_tickets", "every", "1m"))
    assert state(admin) == ("late", "Its input 'ledger' is out of date.")


def test_a_shared_cron_job_that_fails_or_stops_makes_it_late(admin, workspace, define, clock):
    cron = STEPS + 'trigger = { cron = "0 * * * *", zone = "UTC" }'
    define(cron.replace("select 1 as n", "select no_such_column"))
    assert run_now(workspace, "open_tickets").status == "failed"
    define(cron)
    run_now(workspace, "open_tickets")
    assert state(admin) == ("with_other_jobs", "")
    clock.advance(hours=3, minutes=2)
    assert state(admin) == ("late", "The job 'open_tickets' has not refreshed it in time.")
    run_now(workspace, "open_tickets")
    define(cron.replace("select 1234 as n", "select no_such_column"))
    run_now(workspace, "open_tickets")
    assert state(admin) == ("late", "The job 'open_tickets' failed.")


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0.9996, "0.9996"),
        (99.999, "99.999"),
        (0.5, "0.5"),
        (0.012345, "0.0123"),
        (1234.5, "1,234.50"),
        (-0.9996, "-0.9996"),
        (0.1 + 0.2, "0.3"),
        (1 - 1e-12, "1.000"),
        (2e-7, "2e-07"),
        (1200.0, "1,200"),
    ],
)
def test_a_fraction_never_shows_as_a_whole_number(value, shown):
    assert _figure(value) == shown


def test_a_job_that_changed_since_the_form_opened_is_not_overwritten(admin, workspace):
    for interval in ("1m", "2m"):
        opened = workspace.definitions()
        indicators.give_job(admin, "open_tickets", "every", interval)
        with pytest.raises(StaleError):
            indicators.give_job(admin, "open_tickets", "delay", "5m", opened)
    with pytest.raises(StaleError):
        indicators.remove_job(admin, "open_tickets", opened)


@pytest.mark.parametrize("count", [60, 61, 62, 200])
def test_a_thinned_trend_keeps_its_oldest_and_newest_values(admin, workspace, clock, count):
    with workspace.store.write() as session:
        for n in range(count):
            at = clock() - timedelta(seconds=count - n)
            session.add(IndicatorValue(step="x", at=at, value=n, data_through=None, run_id=1))
    values = [each.value for each in indicators.trends(admin, ["x"], timedelta(1))["x"]]
    assert (len(values), values[0], values[-1]) == (60, 0, count - 1)


def test_an_indicator_with_its_own_cron_job_is_live(admin, workspace, define):
    define(STEPS.replace(', "unrelated"]', "]") + 'trigger = { cron = "0 * * * *", zone = "UTC" }')
    run_now(workspace, "open_tickets")
    assert state(admin) == ("live", "")
