"""Nobody is woken for a blip. See `company` for the times."""

from datetime import timedelta

import pytest

from core.errors import BynineError
from core.monitoring.alerts import evaluate, send
from tests.recovery.conftest import PIPELINE
from tests.support.clock import at
from tests.support.timeline import PLAN


@pytest.fixture
def heard(company, workspace, clock, hook):
    """Lives until an instant, and returns when each message came, with its title."""
    company.channel = f'[alerts.team]\nurl = "{hook.url}/team"\nadmins = true\n'
    company.define(company.channel)

    def until(when, every=10):
        found = []
        while clock() < at(when):
            company.run_until(clock() + timedelta(minutes=every))
            before = len(hook.messages)
            evaluate.look(workspace)
            send.send_due(workspace)
            titles = (each["title"].removeprefix("bynine: ") for each in hook.messages[before:])
            found += (f"{clock():%H:%M} {title}" for title in titles)
        return found

    company.run_until("2025-03-11T15:54Z")
    assert until("2025-03-11T15:55Z", every=1) == ["15:55 Singapore will lose its full day"]
    return until


@pytest.mark.parametrize("fault", ["down", "behind"])
def test_an_outage_that_is_over_in_good_time_wakes_nobody(company, heard, hook, fault):
    if fault == "down":
        company.take_down("orders")
    else:
        company.faults["orders"] = "2025-03-11T14:00Z"
    assert heard("2025-03-11T18:30Z", every=25) == []
    company.faults.clear()
    assert heard("2025-03-11T20:30Z", every=25) == []
    assert len(company.runs()) > 5


def test_admins_hear_an_hour_before_it_is_too_late_and_again_when_it_is_mended(company, heard):
    company.take_down("orders")
    company.run_until("2025-03-11T21:15Z")
    assert heard("2025-03-11T21:50Z") == ["21:35 global failed"]
    company.faults.clear()
    company.run_until("2025-03-11T23:15Z")
    assert heard("2025-03-11T23:40Z") == ["23:35 global has recovered"]


def test_what_needs_a_person_is_told_at_once(company, heard):
    company.faults["orders"] = BynineError("The password was refused.")
    assert len(heard("2025-03-11T16:05Z")) == 1


def test_a_failure_that_leaves_no_site_lacking_waits_for_the_next_start(company, heard):
    company.run_until("2025-03-15T07:55Z")  # a Saturday
    company.take_down("orders")
    assert heard("2025-03-15T15:00Z", every=235) == []
    company.faults.clear()
    assert heard("2025-03-15T18:00Z", every=45) == []


def test_with_no_site_waiting_admins_hear_once_the_quick_tries_have_failed(company, heard):
    trigger = '{ cron = "0 16 * * *", zone = "UTC" }\nrecover = true'
    company.define(company.channel, (PLAN + PIPELINE).replace('"plan"', trigger))
    company.take_down("orders")
    assert heard("2025-03-11T16:30Z", every=5) == ["16:15 global failed"]


def test_with_no_engine_to_try_again_a_failure_is_told(company, heard, workspace, clock, hook):
    company.take_down("orders")
    assert heard("2025-03-11T17:35Z", every=50) == []
    clock.advance(minutes=1)
    evaluate.look(workspace)
    send.send_due(workspace)
    assert "The server is down" in hook.messages[-1]["message"]
