from datetime import timedelta

import pytest

from core.errors import BynineError, TransientError
from core.model.problems import Hold, ProblemKind
from core.steps.context import Outcome
from tests.support.clock import at
from tests.support.clocked_engine import TWO_EXTRACTS, ClockedEngine
from tests.support.engine import all_runs, live, start_worker, steps  # noqa: F401
from tests.support.receivers import hook  # noqa: F401
from tests.support.timeline import PLAN

PIPELINE = (
    TWO_EXTRACTS
    + """
sales = { layer = "mart", select = "select * from orders" }
staff = { layer = "mart", select = "select * from people" }
[jobs.global]
targets = ["sales", "staff"]
trigger = "plan"
"""
)


class Company:
    """Three sites and one job. Each extract takes 30 minutes, and each mart an hour."""

    def __init__(self, workspace, clock, define):
        self.workspace, self._define = workspace, define
        self.engine = ClockedEngine(workspace, clock, self._work)
        self.run_until = self.engine.run_until
        self.faults = {}  # by step: an error, or the instant that its replica has replayed
        self.minutes = {"orders": 30, "people": 30}

    def define(self, more="", text=PLAN + PIPELINE):
        self._define(text + more)

    def take_down(self, step, connection="shop"):
        self.faults[step] = error = BynineError("The server is down.")
        error.can_pass, error.culprit = True, ("connection", connection)

    def drop_connection(self, step):
        self.faults[step] = TransientError("The connection was lost.")

    def runs(self, since="2025-03-11T16:00Z", job="global"):
        found = all_runs(self.workspace)
        return [run for run in found if run.due_at >= at(since) and run.job == job]

    def starts(self, **filters):
        return [f"{run.started_at:%H:%M}" for run in self.runs(**filters)]

    def ran(self, run):
        return sorted(name for name, step in steps(self.workspace, run).items() if step.attempts)

    def _work(self, attempt):
        name = attempt.step.step
        fault, took = self.faults.get(name), timedelta(minutes=self.minutes.get(name, 60))
        if isinstance(fault, Exception):
            return timedelta(), fault
        if fault:
            hold = Hold(ProblemKind.REPLICA, "shop", "The replica is behind.")
            return timedelta(), Outcome(data_through=at(fault), held_back=hold)
        return took, Outcome(data_through=attempt.started_at)


@pytest.fixture
def company(workspace, clock, define):
    """It is 15:00Z on Tuesday 11 March 2025, and the start at 08:00Z went well.

    The next, at 16:00Z, is for Tokyo (due at 00:00Z) and Singapore (01:00Z).
    """
    clock.set("2025-03-11T07:00Z")
    made = Company(workspace, clock, define)
    made.define()
    made.run_until("2025-03-11T15:00Z")
    return made


@pytest.fixture
def down(company):
    """The shop is down from the start at 16:00Z, and the rest of that run takes no time."""
    company.minutes["people"] = company.minutes["staff"] = 0
    company.take_down("orders")
    return company
