"""A simulated year of faults, with recovery and with three retries five minutes apart.

Run: python -m tests.benchmarks.recovery [--days N] [--seed N]

The scheduler, the store, recovery and the on-time record are the real ones, on an injected clock.
The steps' work is simulated: each only takes time, and meets whatever fault is on at that time.
"""

import argparse
import math
import tempfile
import time
from bisect import bisect_right
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple

from sqlmodel import select

from core.errors import OverdueError, TransientError
from core.freshness.status import SiteStatus
from core.model.problems import Hold, ProblemKind
from core.model.roles import Role
from core.monitoring import on_time
from core.planning.starts import plan_starts
from core.services import definitions
from core.services.access import Caller
from core.steps.context import Outcome, RescheduleError
from core.store.on_time import OnTimeResult
from core.store.workspace import Workspace
from core.timing.windows import Window
from tests.support.classic import CLASSIC
from tests.support.clock import SetClock, at
from tests.support.clocked_engine import TWO_EXTRACTS, ClockedEngine
from tests.support.engine import all_runs
from tests.support.plans import parsed

FIRST_DAY = at("2027-01-01T00:00Z")
WARM_UP = timedelta(days=2)  # with no faults, and not counted

JOB = (
    TWO_EXTRACTS
    + """
rates = { layer = "ods", files = "inbox/*.csv", wait = { tries = 1, pause = "5m" } }
sales = { layer = "mart", select = "select * from orders, people, rates" }
[jobs.global]
targets = ["sales"]
trigger = "plan"
"""
)

# Lengths are log-normal. Each is given as its median in minutes, and a spread as its sigma.
STEP_MINUTES = {"orders": 40, "people": 20, "rates": 5, "sales": 80}
STEP_SPREAD = 0.25
FAULT_SPREAD = 1.0  # one fault in 20 lasts over five times the median
# The mean days from one to the next, and the median minutes that one lasts.
SOURCE_OUTAGES = 3, 30
WAREHOUSE_OUTAGES = 30, 30
REPLICA_STALLS = 7, 45
# The share of starts whose file is late, and its median minutes late.
LATE_FILES = 0.03, 30

RETRIES, RETRY_PAUSE = 3, timedelta(minutes=5)


def length(random, median_minutes, spread):
    return timedelta(minutes=random.lognormvariate(math.log(median_minutes), spread))


class Faults:
    """All that goes wrong, drawn once so that both policies meet the same."""

    def __init__(self, seed, counted):
        self.seed, random = seed, Random(seed)
        self.source, self.warehouse, self.replica = (
            list(self._spells(random, counted, *each))
            for each in (SOURCE_OUTAGES, WAREHOUSE_OUTAGES, REPLICA_STALLS)
        )
        whole = Window(counted.start - WARM_UP, counted.end + WARM_UP)
        self.starts = [each.at for each in plan_starts(parsed(CLASSIC), whole)]
        self.late_files = {
            start: start + length(random, LATE_FILES[1], FAULT_SPREAD)
            for start in self.starts
            if counted.start <= start < counted.end and random.random() < LATE_FILES[0]
        }

    @staticmethod
    def _spells(random, window, days_apart, median_minutes):
        began = window.start
        while (began := began + timedelta(days=random.expovariate(1 / days_apart))) < window.end:
            yield Window(began, began + length(random, median_minutes, FAULT_SPREAD))

    def start_before(self, now):
        return self.starts[bisect_right(self.starts, now) - 1]

    def meet(self, step, now):
        """How long the step runs if it begins now, and what comes of it."""
        start = self.start_before(now)
        took = length(Random(f"{self.seed} {step} {start}"), STEP_MINUTES[step], STEP_SPREAD)
        outages = self.warehouse + self.source if step == "orders" else self.warehouse
        if hit := [each.start for each in outages if each.start < now + took and now < each.end]:
            return max(min(hit) - now, timedelta()), TransientError("The server is down.")
        if step == "rates":
            arrived = self.late_files.get(start, start)
            if arrived > now:
                return timedelta(), OverdueError("The file has not come.")
            return took, Outcome(data_through=arrived)
        stalls = [each.start for each in self.replica if each.start <= now < each.end]
        if step == "people" and stalls:
            hold = Hold(ProblemKind.REPLICA, "crm", "The replica is behind.")
            return took, Outcome(data_through=min(stalls), held_back=hold)
        return took, Outcome(data_through=now)


def with_recovery(faults):
    return lambda attempt: faults.meet(attempt.step.step, attempt.started_at)


def with_three_retries(faults):
    """To be generous, a step also retries when it finds its replica behind."""

    def work(attempt):
        took, result = faults.meet(attempt.step.step, attempt.started_at)
        has_failed = isinstance(result, Exception)
        if (has_failed or result.held_back) and attempt.step.waits < RETRIES:
            return took, RescheduleError("It will try again.", RETRY_PAUSE)
        # Not a TransientError, which would get bynine's own quick retries as well.
        return took, OverdueError(str(result)) if has_failed else result

    return work


class Result(NamedTuple):
    mornings: int
    missed: int
    bad_days: int  # dates on which any site was late
    late_hours: float  # in all, from each missed deadline until its data came
    recovery_runs: int


def live(counted, work, job):
    with tempfile.TemporaryDirectory() as folder:
        clock = SetClock(counted.start - WARM_UP)
        workspace = Workspace(Path(folder) / "home", clock)
        file = Path(folder) / "workspace.toml"
        file.write_text(CLASSIC + job, encoding="utf-8")
        definitions.apply(Caller(workspace, "admin", Role.ADMIN), file)
        engine = ClockedEngine(workspace, clock, work)
        engine.run_until(counted.start)
        on_time.record_deadlines(workspace)
        engine.run_until(counted.end + WARM_UP)
        on_time.record_deadlines(workspace)
        with workspace.store.read() as session:
            days = session.exec(select(OnTimeResult)).all()
        recovery_runs = sum(bool(run.recovers) for run in all_runs(workspace))
        workspace.close()
    days = [day for day in days if counted.start <= day.deadline < counted.end]
    missed = [day for day in days if day.status not in (SiteStatus.READY, SiteStatus.PARTIAL)]
    late = sum((day.arrived_at - day.deadline for day in missed), timedelta())
    hours = late / timedelta(hours=1)
    return Result(len(days), len(missed), len({day.day for day in missed}), hours, recovery_runs)


def compare(days, seed):
    """The faults, and the results with three retries and with recovery."""
    counted = Window(FIRST_DAY, FIRST_DAY + timedelta(days=days))
    faults = Faults(seed, counted)
    retried = live(counted, with_three_retries(faults), JOB + "recover = false")
    return faults, retried, live(counted, with_recovery(faults), JOB)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    faults, retried, recovered = compare(options.days, options.seed)
    print(
        f"A simulation of {options.days} days: {len(faults.source)} source outages, "
        f"{len(faults.warehouse)} warehouse outages, {len(faults.replica)} replica stalls and "
        f"{len(faults.late_files)} late files."
    )
    for name, each in (("Three retries", retried), ("Recovery", recovered)):
        print(
            f"{name}: {each.missed:,} of {each.mornings:,} mornings missed, on {each.bad_days} "
            f"dates, and {each.late_hours:,.0f} hours late in all. "
            f"Recovery runs: {each.recovery_runs:,}."
        )
    if retried.missed:
        print(f"Recovery missed {recovered.missed / retried.missed:.1%} as many.")
    print(f"It took {time.process_time():.0f} CPU seconds.")


if __name__ == "__main__":
    main()
