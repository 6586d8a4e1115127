"""Each site's forecast, from its jobs' past starts and from what is known now."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache, lru_cache

import numpy as np
from sqlmodel import Session

from core.freshness.durations import Start
from core.freshness.forecast import (
    Basis,
    Forecast,
    JobForecast,
    Situation,
    coming_starts,
    job_forecast,
    site_forecast,
)
from core.freshness.jobs import GRACE, RunSummary
from core.freshness.outcomes import JobHistory, PastRun, start_at, trigger_of
from core.freshness.promises import required_through, serving_jobs
from core.freshness.replay import Conditions, StartProgress
from core.model.problems import STEP_FAILURES, ProblemKind
from core.model.sites import Site
from core.model.steps import Layer
from core.monitoring.freshness import FreshnessReader
from core.monitoring.job_history import job_history
from core.monitoring.on_time import MAX_GAP_BETWEEN_FILES
from core.planning.coverage import Promise
from core.planning.site_days import SiteCalendar
from core.planning.triggers import INSTANT
from core.store import past_runs, runs
from core.store.workspace import Workspace
from core.timing.zones import local

# Further back than this, how the latest start went says nothing about the coming one.
_MAX_STARTS_SINCE_LAST = 6
# How many days ahead to look for a site's next working day.
_MAX_DAYS_OFF = 31
# A recovery run that has lasted this long has probably got past the cause of the last failure.
_MOST_TRIES_FAIL_WITHIN = timedelta(minutes=1)

_UNTIL_MENDED = (*STEP_FAILURES, ProblemKind.SET_ASIDE)
_LAGS = (ProblemKind.REPLICA, ProblemKind.HIDDEN_LAG)


class Forecaster:
    """Forecasts as of now. Each job is read once, and sites with the same promise share one."""

    def __init__(self, workspace: Workspace, session: Session) -> None:
        self.session, self.reader = session, FreshnessReader(workspace, session)
        self.definitions, self.now = self.reader.definitions, self.reader.now
        self.history: Callable[[str], JobHistory] = cache(
            lambda job: job_history(workspace, session, job)
        )
        self._open_problem = cache(self._find_open_problem)
        self._attempts: dict[int, StartProgress] = {}
        self._by_calendar: dict[object, tuple[date, Forecast]] = {}
        self._by_promise: dict[tuple[Promise, tuple[str, ...]], Forecast] = {}

    def site(self, site: Site, day: date | None, *, awaited: bool = False) -> tuple[date, Forecast]:
        """The site's forecast for that date, or else for its next deadline.

        With `awaited`, deadlines whose data has already arrived are skipped.
        """
        key = (SiteCalendar.of(self.definitions, site), site.jobs, day, awaited)
        if key not in self._by_calendar:
            found = (day, self._on(site, day)) if day else self._next(site, awaited)
            self._by_calendar[key] = found
        return self._by_calendar[key]

    def _next(self, site: Site, awaited: bool) -> tuple[date, Forecast]:
        today = local(self.now, site.zone).date()
        for ahead in range(_MAX_DAYS_OFF):
            day = today + timedelta(ahead)
            found = self._on(site, day)
            is_settled = awaited and found.basis is Basis.DELIVERED
            if found.basis not in (Basis.DAY_OFF, Basis.PASSED) and not is_settled:
                break
        return day, found

    def _on(self, site: Site, day: date) -> Forecast:
        promise = self.reader.plans.promise(site, day, self.now)
        if promise.status == "day_off":
            return Forecast(promise, Basis.DAY_OFF)
        if promise.deadline <= self.now:
            return Forecast(promise, Basis.PASSED)
        jobs = serving_jobs(self.definitions, site, promise)
        if (promise, jobs) not in self._by_promise:
            found = [self._job(job, promise) for job in jobs]
            self._by_promise[promise, jobs] = site_forecast(promise, found)
        return self._by_promise[promise, jobs]

    def _job(self, job: str, promise: Promise) -> JobForecast:
        progress, history = self.reader.job(job), self.history(job)
        required = required_through(promise)
        if progress.has(required):
            brought = (run.ended for run in history.runs if run.has(required))
            arrived = min(brought, default=self.now)
            return JobForecast(job, Basis.DELIVERED, 1.0, arrived, len(history))
        running = progress.running
        if situation := self._open_problem(job):
            return JobForecast(job, Basis.BLOCKED, 0.0, None, len(history), situation)
        is_trying = running is not None and self.now - running.began > _MOST_TRIES_FAIL_WITHIN
        recovery = progress.recovery
        if recovery and recovery.brings(required) and not is_trying:
            first = next((run for run in history.runs if run.id == recovery.run), None)
            if first:
                return self._during_recovery(job, history, promise, first)
        if running and running.data_through and running.data_through >= required:
            found = self._replay(job, history, promise, running.began, self._attempt(job, running))
            return replace(found, situation=Situation.RUNNING, since=running.began)
        if blocked := self._blocked(job, history, required):
            return blocked
        if running and running.began >= required:  # a step has failed, or brought old data
            return self._after_failure(job, history, promise, running.began, running.ends_at)
        start, tried = history.outcomes[-1] if len(history) else (None, ())
        if start and tried and tried[0].began >= required and not running:
            earlier = _without_last(history)
            return self._after_failure(job, earlier, promise, tried[0].began, tried[0].ended)
        return self._before_a_run(job, history, promise)

    def _find_open_problem(self, job: str) -> Situation | None:
        """The situation, if an open problem is expected to stop the job's next run too."""
        progress, found = self.reader.job(job), self.reader.health.problems_of_job(job)
        if found and progress.running:
            run = runs.get(self.session, progress.running.run)
            if run.requested_by != runs.SCHEDULER and not progress.running.failure:
                return None  # whoever started it has presumably mended the cause
        if any(each.kind in _UNTIL_MENDED and not each.can_pass for each in found):
            return Situation.NEEDS_A_PERSON
        kinds = {each.kind for each in found}
        # The past runs already reflect a replica's ordinary lag.
        is_far_behind = progress.last and not progress.has(progress.last.began - timedelta(days=1))
        if ProblemKind.STALE in kinds or (is_far_behind and not kinds.isdisjoint(_LAGS)):
            return Situation.STALE_SOURCE
        return None

    def _blocked(self, job: str, history: JobHistory, required: datetime) -> JobForecast | None:
        """What will keep the job from running until somebody acts."""
        progress = self.reader.job(job)
        last = history.runs[-1] if history.runs else None
        since: datetime | None = None
        if progress.paused and not progress.queued_for:
            situation = Situation.PAUSED
        elif progress.external:
            if not last or last.is_imported or self.now - last.ended <= MAX_GAP_BETWEEN_FILES:
                return None
            situation, since = Situation.SILENT, last.ended
        elif last and (since := progress.missed(self.now)) and since >= required:
            situation = Situation.NOT_STARTED
        else:
            return None
        return JobForecast(job, Basis.BLOCKED, 0.0, None, len(history), situation, since)

    def _after_failure(
        self, job: str, history: JobHistory, promise: Promise, began: datetime, ended: datetime
    ) -> JobForecast:
        """Forecast from the job's past failures or, with too few, from the starts still to come."""
        found = self._replay(job, history, promise, began, StartProgress(began, failed_at=ended))
        if found.chance is None or self.reader.job(job).queued_for:
            found = self._from_coming_starts(job, history, promise, self.now)
        return replace(found, situation=Situation.FELL_SHORT, since=began)

    def _during_recovery(
        self, job: str, history: JobHistory, promise: Promise, first: PastRun
    ) -> JobForecast:
        """Forecast from the job's past recoveries. With too few of those, the chance is None."""
        attempt = StartProgress(first.began, failed_at=first.ended)
        found = self._replay(job, _without_last(history), promise, first.began, attempt)
        return replace(found, situation=Situation.RECOVERING, since=first.began)

    def _before_a_run(self, job: str, history: JobHistory, promise: Promise) -> JobForecast:
        progress, since = self.reader.job(job), required_through(promise)
        if len(history):
            since = max(since, history.outcomes[-1].start.at + INSTANT)
        starts = coming_starts(self.definitions, job, history, since, promise)
        first = next((start for start in starts if start.at >= since), None)
        if progress.external and first and first.at <= self.now:
            found = self._replay(job, history, promise, first.at, StartProgress())
            later = self._from_coming_starts(job, history, promise, self.now)
            if found.chance is None and later.basis is Basis.MEASURED:
                found = later
            return replace(found, situation=Situation.UNREPORTED, since=first.at)
        found = self._from_coming_starts(job, history, promise, max(since, self.now - GRACE))
        if not progress.external and history.runs and (missed := progress.missed(self.now)):
            return replace(found, situation=Situation.NOT_STARTED, since=missed)
        if len(history) and history.missed[-1] and not history.missed.all():
            return replace(found, situation=Situation.FELL_SHORT, since=history.outcomes[-1][0].at)
        return found

    def _from_coming_starts(
        self, job: str, history: JobHistory, promise: Promise, since: datetime
    ) -> JobForecast:
        """Forecast from the starts that are still to come, and from any run that is queued."""
        progress = self.reader.job(job)
        coming = coming_starts(self.definitions, job, history, since, promise)
        starts = [start for start in coming if start.at >= min(since, self.now)]
        if progress.queued_for:
            starts = [self._start(job, self.now), *(s for s in starts if s.at > self.now)]
        required = required_through(promise)
        first = next((start.at for start in starts if start.at >= required), self.now)
        busy_until = progress.running.ends_at if progress.running else None
        known = Conditions(self.now, None, busy_until, _starts_since_last(history, first))
        return job_forecast(job, history, starts, promise, known)

    def _replay(
        self, job: str, history: JobHistory, promise: Promise, at: datetime, attempt: StartProgress
    ) -> JobForecast:
        later = coming_starts(self.definitions, job, history, at + INSTANT, promise)
        starts = [self._start(job, at), *(start for start in later if start.at > at)]
        since_last = None if attempt.failed_at else _starts_since_last(history, at)
        known = Conditions(self.now, attempt, None, since_last)
        return job_forecast(job, history, starts, promise, known)

    def _start(self, job: str, began: datetime) -> Start:
        """The start of a run that began then. Seconds are ignored in finding its time of day."""
        trigger = trigger_of(self.definitions.jobs[job])
        on_the_minute = began.replace(second=0, microsecond=0)
        return start_at(self.definitions, trigger, on_the_minute)._replace(at=began)

    def _attempt(self, job: str, running: RunSummary) -> StartProgress:
        """The running run's progress, compared with past runs at the last step that it finished."""
        if running.run in self._attempts:
            return self._attempts[running.run]
        steps = [(Layer(s.layer).rank, s) for s in runs.steps_of(self.session, running.run)]
        first_layer = min((rank for rank, step in steps if not step.reused_from), default=0)
        # For a rerun, the layers that it reuses count as done at the moment that it began.
        done = [
            (running.began if step.reused_from else step.finished_at, rank, step)
            for rank, step in steps
            if step.is_done and (rank < first_layer or not step.reused_from)
        ]
        attempt = StartProgress(running.began)
        if done:
            ended, _, step = max(done, key=lambda each: each[:2])
            began = {own[0].id: own[0].began for _, own in self.history(job).outcomes if own}
            past = past_runs.step_times(self.session, began, [step.step])[step.step]
            offsets = {run: (end - began[run]).total_seconds() for run, (_, end) in past.items()}
            if len(offsets) > len(began) / 2:  # a new step has no past to be measured against
                attempt = StartProgress(running.began, None, ended, offsets)
        self._attempts[running.run] = attempt
        return attempt


@lru_cache(maxsize=64)
def _without_last(history: JobHistory) -> JobHistory:
    """The history without its last start, which is the one being forecast."""
    return JobHistory(history.outcomes[:-1], history.queues)


def _starts_since_last(history: JobHistory, start: datetime) -> int | None:
    if len(history) < 2 or not (spacing := float(np.median(np.diff(history.times)))):
        return None
    count = max(round((start.timestamp() - history.times[-1]) / spacing), 1)
    return count if count <= _MAX_STARTS_SINCE_LAST else None
