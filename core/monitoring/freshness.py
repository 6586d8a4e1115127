"""Gathering what the store knows into each site's freshness, for pages, commands and alerts."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from itertools import islice

from sqlmodel import Session

from core.freshness.data_through import oldest
from core.freshness.jobs import GRACE, Cause, JobProgress, RunSummary, time_left
from core.freshness.promises import PlanHistory, serving_jobs
from core.freshness.status import Freshness, site_freshness
from core.model.definitions import Definitions
from core.model.jobs import Job, Trigger
from core.model.problems import TableStatus
from core.monitoring.health import Health
from core.monitoring.recovery.progress import RecoveryReader
from core.planning.coverage import Promise
from core.planning.critical_path import pipeline_time
from core.planning.site_days import SiteCalendar
from core.planning.triggers import anchor_of, trigger_starts
from core.store import data_through, job_state, runs, runtimes, table_state
from core.store.definitions import plan_history
from core.store.job_state import JobState
from core.store.runs import BROKEN, Run, RunKind, Status, StepRun
from core.store.workspace import Workspace
from core.timing.windows import Window
from core.timing.zones import local

# How far from today to look for starts. It is over a week, to allow for weekly schedules.
REACH = timedelta(days=10)

_FAILURES = {Status.SUCCEEDED: None, Status.CANCELLED: Cause.CANCELLED}


@lru_cache(maxsize=4)
def plans_of(workspace: Workspace, definitions: Definitions) -> PlanHistory:
    """The history of plans. It is cached, since it changes only when the definitions do."""
    with workspace.store.read() as session:
        return PlanHistory(definitions, plan_history(session))


class FreshnessReader:
    """Sites' freshness and jobs' progress at one instant. Each job is read once, on demand."""

    def __init__(self, workspace: Workspace, session: Session, at: datetime | None = None) -> None:
        self.session, self.now = session, at or workspace.now()
        self.definitions = workspace.definitions(session)
        self.plans = plans_of(workspace, self.definitions)
        self._is_now = at is None or at >= workspace.now()
        self._is_past = self.now < workspace.now() - GRACE
        self.health = Health(session, self.definitions)
        self.recoveries = RecoveryReader(
            session, self.definitions, self.plans, self.health, self.now
        )
        self._jobs: dict[str, JobProgress] = {}

    def sites(self, names: Iterable[str]) -> dict[str, Freshness]:
        by_calendar: dict[object, Freshness] = {}
        by_promise: dict[tuple[Promise, tuple[str, ...]], Freshness] = {}
        found = {}
        for name in names:
            site = self.definitions.sites[name]
            calendar = (SiteCalendar.of(self.definitions, site), site.jobs)
            if calendar not in by_calendar:
                promise = self.plans.promise(site, local(self.now, site.zone).date(), self.now)
                jobs = serving_jobs(self.definitions, site, promise)
                if (promise, jobs) not in by_promise:
                    by_promise[promise, jobs] = site_freshness(
                        promise, [self.job(j) for j in jobs], self.now
                    )
                by_calendar[calendar] = by_promise[promise, jobs]
            found[name] = by_calendar[calendar]
        return found

    def job(self, name: str) -> JobProgress:
        if name not in self._jobs:
            self._jobs[name] = self._progress(name, self.definitions.jobs[name])
        return self._jobs[name]

    def _progress(self, name: str, job: Job) -> JobProgress:
        now, budget = self.now, self.definitions.plan.budget
        around = data_through.runs_around(self.session, name, now)
        ended = [run for run in around if run.finished_at and run.finished_at <= now]
        # An outside run is known only once it has ended.
        open_ = [run for run in around if run not in ended and run.kind is RunKind.JOB]
        running = next((run for run in open_ if run.started_at and run.started_at <= now), None)
        queued = [r.due_at for r in open_ if r is not running and r.requested_at <= now]
        success = next((run for run in ended if run.status is Status.SUCCEEDED), None)
        last = max(map(_ended, ended), key=lambda each: (each.ends_at, each.run), default=None)
        measured = runtimes.expected_runtime(self.session, name, now)
        runtime = (job.runtime or budget) if measured is None else measured
        allowance = 2 * runtime if job.trigger.kind in ("cron", "every", "delay") else budget
        grace = max(allowance, GRACE) if job.external else GRACE
        state = job_state.of_job(self.session, name)
        delivered = data_through.data_through(self.session, success) if success else None
        through = delivered
        # Table states have no history, so they apply only to the present.
        if not (self._is_past or job.external):
            reached = table_state.tables_through(self.session, self.definitions.targets_of(job))
            # A stale source's tables look fresh from their load until its staleness check at the
            # run's end.
            is_settled = self._is_now and not (delivered and self._held_back(name))
            through = oldest(reached if is_settled else [delivered, *reached])
        is_lost = False
        if success and state.lost_at and (success.started_at or now) <= state.lost_at <= now:
            if self._is_past and (success.finished_at or now) < state.lost_at:
                through = None
            is_lost = through is None
        under_way = self._under_way(running, runtime) if running else None
        is_recoverable = not (self._is_past or job.external)
        has_all_delivered = through and delivered and through >= delivered
        return JobProgress(
            name=name,
            data_through=through,
            runtime=runtime,
            starts=self._starts_of(job, state, last, grace, running is not None),
            grace=grace,
            external=job.external,
            paused=state.paused and not job.external and not self._is_past,
            last=last,
            running=under_way,
            # A run that is queued for a later time does not count as the next start.
            queued_for=min((due for due in queued if due <= now), default=None),
            old_targets_through=None if has_all_delivered else delivered,
            is_lost=is_lost,
            has_failed=self._has_failed(name),
            quiet_since=self._quiet_since(name),
            held_back=self._held_back(name),
            recovery=self.recoveries.of_job(state, under_way, runtime) if is_recoverable else None,
        )

    def _held_back(self, name: str) -> tuple[str, ...]:
        """Why some of the job's tables are behind, in words that every viewer may read."""
        if self._is_past:
            return ()
        return tuple(p.public_text for p in self.health.problems_of_job(name) if p.public_text)

    def _has_failed(self, name: str) -> bool:
        own = self.health.troubled(self.health.lineage.tables_of_job[name])
        return not self._is_past and TableStatus.FAILED in own.values()

    def _quiet_since(self, name: str) -> datetime | None:
        """The newest row of the quietest of the job's sources that are quieter than usual."""
        if self._is_past or not self._quiet_tables:
            return None
        tables = self.health.lineage.upstream(self.health.lineage.tables_of_job[name])
        return min(
            (at for table, at in self._quiet_tables.items() if table in tables), default=None
        )

    @cached_property
    def _quiet_tables(self) -> dict[str, datetime]:
        return table_state.quiet(self.session)

    def _starts_of(
        self, job: Job, state: JobState, last: RunSummary | None, grace: timedelta, running: bool
    ) -> tuple[datetime, ...]:
        trigger, now = job.trigger, self.now
        if job.external and trigger.kind == "manual":
            trigger = Trigger(plan=True)
        if trigger.interval is None:
            # A cron line's starts do not depend on the plan, so they are cached for an hour.
            at = now.replace(minute=0, second=0, microsecond=0) if trigger.cron else now
            return _clock_starts(self.plans, trigger, at)
        booked = None if self._is_past else state.booked_for(trigger)
        first = last and anchor_of(trigger, booked, Window(last.began, last.ends_at))
        if not last or not first:
            return ()
        if first + grace <= now and not running:
            return last.began, first  # an overdue fixed-rate job has no next start
        after = max(first, now)
        anchor = after + trigger.delay if trigger.delay else first
        return last.began, first, next(trigger_starts(self.definitions, trigger, after, anchor)).at

    def _under_way(self, run: Run, runtime: timedelta) -> RunSummary:
        began, steps = run.started_at or run.due_at, runs.steps_of(self.session, run.id)
        done = [s for s in steps if _was_built_before(s) or self._had_succeeded(s)]
        reached = [step.data_through for step in done]
        reach = None if None in reached else min([began, *filter(None, reached)])
        failures = [step for step in steps if self._had_failed(step)]
        failed = [table for step in failures for table in (step.step, *step.failed_tables)]
        left_out = self.definitions.graph.blocked_by(failed, {step.step for step in steps})
        left_out.update(step.step for step in done)
        left = self._steps_left(run, [step for step in steps if step.step not in left_out])
        if left is None:
            left = time_left(runtime, self.now - began)
        if failed:
            return RunSummary(run.id, began, self.now + left, None, Cause.FAILED)
        return RunSummary(run.id, began, self.now + left, reach)

    def _steps_left(self, run: Run, steps: Sequence[StepRun]) -> timedelta | None:
        """How long these steps still need, or None if none has a past runtime.

        A new step among old ones is taken to need no time.
        """
        past = runtimes.step_runtimes(self.session, run.job, self.now)
        defined = self.definitions.graph.steps
        left = {}
        for step in steps:
            if step.step in past and step.step in defined:
                elapsed = max(self.now - (step.started_at or self.now), timedelta())
                left[step.step] = time_left(past[step.step].typical, elapsed)
        parallel = self.definitions.settings.parallel_steps
        return pipeline_time(defined, left, parallel) if left else None

    def _had_succeeded(self, step: StepRun) -> bool:
        return step.status is Status.SUCCEEDED and (step.finished_at or self.now) <= self.now

    def _had_failed(self, step: StepRun) -> bool:
        is_broken = step.status in BROKEN
        return is_broken and (step.finished_at or self.now) <= self.now


def _was_built_before(step: StepRun) -> bool:
    """Whether the step was skipped, so that its run uses the table that an earlier run built."""
    return bool(step.reused_from or (step.status is Status.SKIPPED and step.data_through))


def _ended(run: Run) -> RunSummary:
    failure = _FAILURES.get(run.status, Cause.FAILED)
    began = run.started_at or run.due_at
    return RunSummary(run.id, began, run.finished_at or began, run.data_through, failure)


@lru_cache(maxsize=256)
def _clock_starts(plans: PlanHistory, trigger: Trigger, now: datetime) -> tuple[datetime, ...]:
    """The trigger's starts around now.

    The limit covers a cron line that fires every minute, from two days ago until past tomorrow.
    """
    window = Window(now - (timedelta(days=2) if trigger.cron else REACH), now + REACH)
    return tuple(islice(plans.starts(trigger, window, now), 5000))
