"""Finding the cause of each late day while its runs are still kept, and storing it with the day."""

from datetime import date, datetime, timedelta
from functools import partial
from typing import Literal

from sqlmodel import Session

from core.freshness.explain import Explanation, LateDay, RunRecord, StepRecord, explain_late
from core.freshness.on_time import MAX_WAIT, job_result
from core.freshness.outcomes import trigger_of
from core.freshness.promises import required_through, serving_jobs
from core.freshness.sentences import near
from core.freshness.status import SiteStatus, delivered
from core.model.definitions import Definitions
from core.monitoring.freshness import REACH, plans_of
from core.monitoring.health import Health
from core.planning.coverage import Promise
from core.planning.critical_path import critical_path
from core.store import data_through, on_time, past_runs, runs, runtimes
from core.store.on_time import OnTimeResult
from core.store.runs import Run, RunKind, Status
from core.store.workspace import Workspace
from core.timing.dates import zone_city
from core.timing.durations import in_minutes
from core.timing.windows import Window
from core.timing.zones import local

_BATCH = 500  # each write is short, so that runs go on meanwhile
_MAX_DAYS_OFF = 31
_ENDINGS: dict[Status, Literal["succeeded", "failed", "cancelled"]] = {
    Status.SUCCEEDED: "succeeded",
    Status.FAILED: "failed",
    Status.CRASHED: "failed",
    Status.CANCELLED: "cancelled",
}


def explain_days(workspace: Workspace) -> None:
    """Store the cause of every late day that has none. Revising a day's result clears its cause."""
    with workspace.store.read() as session:
        is_any_left = bool(on_time.unexplained(session, 1))
    while is_any_left:
        with workspace.store.write() as session:
            rows = on_time.unexplained(session, _BATCH)
            found: dict[object, Explanation] = {}
            for row in rows:
                key = (row.promise, row.zone, *row.by_job.items())
                if key not in found:
                    found[key] = _explain_late(workspace, session, row)
                row.explain(found[key])
        is_any_left = len(rows) == _BATCH


def day_outcome(
    workspace: Workspace, session: Session, name: str, day: date | None
) -> tuple[date, SiteStatus, Explanation]:
    """A site's status on a day, and its explanation. The default day is the last that was due.

    A day that has no stored result yet is worked out from the runs.
    """
    definitions, now = workspace.definitions(session), workspace.now()
    site, plans = definitions.sites[name], plans_of(workspace, definitions)
    if day is None:
        for back in range(_MAX_DAYS_OFF):
            day = local(now, site.zone).date() - timedelta(back)
            promise = plans.promise(site, day, now)
            if promise.status != "day_off" and promise.deadline <= now:
                break
    assert day
    row = session.get(OnTimeResult, (name, day))
    if row is None:
        promise = plans.promise(site, day, now)
        if promise.status == "day_off":
            return day, SiteStatus.DAY_OFF, Explanation(None, "It is not a working day there.")
        if promise.deadline > now:
            said = "That deadline is still to come. `bynine forecast` gives its chances."
            return day, SiteStatus.PENDING, Explanation(None, said)
        since, until = promise.cutoff - REACH, promise.deadline + MAX_WAIT
        health = Health(session, definitions)
        by_job = {
            job: job_result(promise, health.data_through_history(job, since, until))
            for job in serving_jobs(definitions, site, promise)
        }
        row = OnTimeResult(
            site=name, day=day, zone=site.zone, **on_time.columns(promise, by_job, imported=False)
        )
    if row.status is SiteStatus.LATE:
        # Until its data has come, more may be known than when the cause was stored.
        is_open = row.arrived_at is None and now < row.deadline + MAX_WAIT
        stored = None if is_open else row.explanation
        return day, row.status, stored or _explain_late(workspace, session, row)
    return day, row.status, row.explanation or Explanation(None, _uneventful(row))


def _uneventful(row: OnTimeResult) -> str:
    if row.status is SiteStatus.READY and row.arrived_at:
        return (
            f"All of the day before was there at {near(row.arrived_at, row.zone, row.deadline)} "
            f"{zone_city(row.zone)} time, {in_minutes(row.deadline - row.arrived_at)} before the "
            "deadline."
        )
    if unknown := [job for job, result in row.by_job.items() if result is None]:
        return f"The job '{unknown[0]}' has no run on record from before that deadline."
    return "No job delivers data to this site yet."


def _explain_late(workspace: Workspace, session: Session, row: OnTimeResult) -> Explanation:
    definitions, now, promise = workspace.definitions(session), workspace.now(), row.promise
    late = {
        job: result.arrived_at
        for job, result in row.by_job.items()
        if result and not delivered(promise, result.data_through)
    }
    job = max(late, key=lambda name: late[name] or promise.deadline + 2 * MAX_WAIT)
    required, arrived_at = required_through(promise), late[job]
    nearest = data_through.runs_around(session, job, required)
    if not any(run.due_at < promise.deadline for run in nearest):
        said = f"The job '{job}' was late, and its runs from that time are no longer kept."
        return Explanation(None, said, job)
    found = {run.id: run for run in nearest}
    for at in (promise.deadline, arrived_at or promise.deadline):
        found |= {run.id: run for run in data_through.runs_around(session, job, at)}
    found |= {
        r.id: r for r in past_runs.requested_between(session, job, required, promise.deadline)
    }
    records = sorted(map(_record, found.values()), key=lambda run: run.began)
    usual = runtimes.job_runtimes(session, job, required)
    return explain_late(
        LateDay(
            promise=promise,
            zone=row.zone,
            job=job,
            is_external=any(run.kind is RunKind.OUTSIDE for run in nearest),
            arrived_at=arrived_at,
            due=_first_start(workspace, definitions, job, promise),
            usual=usual.typical if usual else None,
            runs=[run for run in records if found[run.id].status is not Status.QUEUED],
            steps_of=partial(_steps, session, definitions, job, now),
            now=now,
        )
    )


def _first_start(
    workspace: Workspace, definitions: Definitions, job: str, promise: Promise
) -> datetime | None:
    window = Window(required_through(promise), promise.deadline)
    if job not in definitions.jobs:
        return promise.starts_at
    trigger = trigger_of(definitions.jobs[job])
    if trigger.interval:  # a fixed-rate job is always about to start
        return window.start
    return next(plans_of(workspace, definitions).starts(trigger, window, workspace.now()), None)


def _record(run: Run) -> RunRecord:
    began = run.started_at or run.due_at
    return RunRecord(run.id, began, run.finished_at, _ENDINGS.get(run.status), run.data_through)


def _steps(
    session: Session, definitions: Definitions, job: str, now: datetime, run_id: int
) -> list[StepRecord]:
    steps = {step.step: step for step in runs.steps_of(session, run_id)}
    spans = {
        name: Window(step.started_at, step.finished_at or now)
        for name, step in steps.items()
        if step.started_at
    }
    if not spans:
        return []
    usual = runtimes.step_runtimes(session, job, min(span.start for span in spans.values()))
    critical = critical_path(definitions.graph.steps, spans)
    return [
        StepRecord(
            name,
            span.end - span.start,
            usual[name].typical if name in usual else None,
            steps[name].status.is_broken,
            steps[name].data_through,
            name in critical,
        )
        for name, span in sorted(spans.items(), key=lambda each: each[1].start)
    ]
