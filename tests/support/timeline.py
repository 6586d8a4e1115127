"""Runs on the injected clock: the engine's own scheduler and bookkeeping, with no step's work."""

from core.engine import run_state, scheduler, step_state
from core.services import external_runs, freshness
from core.steps.context import Outcome
from tests.support.clock import at

PLAN = """
[schedules]
europe = { at = "00:00", zone = "Europe/London" }
americas = { at = "08:00", zone = "Europe/London" }
asia = { at = "16:00", zone = "Europe/London" }

[sites]
Singapore = { zone = "Asia/Singapore", workweek = "Mon-Fri" }
Tokyo = { zone = "Asia/Tokyo", workweek = "Mon-Fri" }
London = { zone = "Europe/London", workweek = "Mon-Fri" }
"""

OUTSIDE_JOB = '[jobs.legacy]\nexternal = true\ntrigger = "plan"\n'

OWN_JOB = """
[steps]
feed = { layer = "ods", files = "inbox/*.csv" }
sales = { layer = "mart", needs = ["feed"], select = "select 1" }

[jobs.global]
targets = ["sales"]
trigger = "plan"
"""


def report(admin, started, finished, through=None, failed=False, job="legacy"):
    return external_runs.record(
        admin, job, at(started), at(finished), through and at(through), failed
    )


def site(caller, name, when=None):
    return freshness.sites(caller, name, at=when and at(when))[0]


class Timeline:
    def __init__(self, workspace, clock):
        self.workspace, self.clock = workspace, clock
        self.running = {}

    def tick(self, when):
        """Move the clock, fire what is due, and start every step that may start."""
        self.clock.set(when)
        fired = scheduler.tick(self.workspace)
        self.start_steps()
        return fired

    def start_steps(self):
        workspace, now = self.workspace, self.clock()
        with workspace.store.write() as session:
            for run in run_state.next_up(session, now):
                run_state.expand(workspace, session, run)
            for step in list(step_state.ready(session, now)):
                self.running[step.step] = run_state.start_step(
                    workspace, session, "timeline", step.run_id, step.step
                )

    def end(self, step, when, *, through=None, error=None, **more):
        """End a step. A feed is complete to its own start unless `through` says otherwise."""
        self.clock.set(when)
        attempt = self.running.pop(step)
        reached = at(through) if through else attempt.started_at
        with self.workspace.store.write() as session:
            outcome = Outcome(data_through=reached, **more)
            run_state.end_step(session, attempt, error or outcome)
        self.start_steps()

    def whole_run(self, start, feed_ends, sales_ends, **feed):
        self.tick(start)
        self.end("feed", feed_ends, **feed)
        self.end("sales", sales_ends)
