"""Reading what a measured budget needs from the store."""

from datetime import datetime, timedelta

from sqlmodel import Session

from core.freshness.forecast import MIN_STARTS
from core.freshness.outcomes import JobHistory, trigger_of
from core.monitoring.job_history import job_history
from core.planning.measured_budget import MeasuredBudget, MeasuredJob
from core.store.runtimes import RECENT_RUNS, Runtimes, job_runtimes
from core.store.workspace import Workspace

_LOOK_AHEAD = timedelta(days=30)


def measured_budget(workspace: Workspace, session: Session) -> MeasuredBudget | None:
    """The budget that past runs justify. None until a job on the plan has enough successes."""
    measured, declared, unmeasured = [], [], []
    for name, job in workspace.definitions(session).jobs.items():
        if trigger_of(job).kind not in ("plan", "schedule"):
            continue
        if job.runtime:
            declared.append((job.runtime, name))
        runtimes = job_runtimes(session, name)
        if runtimes and runtimes.count >= MIN_STARTS:
            history = job_history(workspace, session, name)
            growth = _growth(history, runtimes, workspace.now())
            measured.append(
                MeasuredJob(name, runtimes.count, runtimes.slow, growth, _recoveries(history))
            )
        elif not job.runtime:
            unmeasured.append(name)
    if not measured:
        return None
    slowest = max(measured, key=lambda job: (job.budget, job.slow))
    return MeasuredBudget(slowest, max(declared, default=None), unmeasured)


def _growth(history: JobHistory, runtimes: Runtimes, now: datetime) -> timedelta:
    """How much longer a slow day will be, if each past run grows as the trend does."""
    durations = history.durations
    if not durations or not durations.growth:
        return timedelta()
    # Project from the job's last run, since a job that has stopped running has stopped growing.
    ahead = durations.level(min(now, durations.growth.until) + _LOOK_AHEAD)
    scaled = history.took[history.succeeded] * ahead / durations.levels
    slow = Runtimes.of(timedelta(seconds=each) for each in scaled[-RECENT_RUNS:]).slow
    return max(slow - runtimes.slow, timedelta())


def _recoveries(history: JobHistory) -> list[timedelta]:
    """For each start whose first run fell short, how much later than usual its data came."""
    if not history.durations:
        return []
    arrivals = history.deliveries[0][:, 1]
    return [
        timedelta(seconds=arrived - history.durations.usual(outcome.start))
        for outcome, took, arrived in zip(history.outcomes, history.took, arrivals, strict=True)
        if took < arrived < float("inf")
    ]
