"""What recovery is doing for each job now, for sites' statuses and for alerts."""

from datetime import datetime, timedelta
from functools import cached_property

from sqlmodel import Session

from core.freshness.jobs import RunSummary
from core.freshness.promises import PlanHistory
from core.freshness.recovery import Obstacle, Recovery
from core.model.definitions import Definitions
from core.model.problems import ProblemKind
from core.model.steps import FilesStep
from core.monitoring.health import Health
from core.monitoring.recovery import owed, timing
from core.monitoring.recovery.behind import Behind
from core.store import runs, workers
from core.store.job_state import JobState
from core.store.runs import SCHEDULER

_OBSTACLES = {
    ProblemKind.CONNECTION: Obstacle.SOURCE,
    ProblemKind.WAREHOUSE: Obstacle.WAREHOUSE,
    ProblemKind.REPLICA: Obstacle.REPLICA,
    ProblemKind.HIDDEN_LAG: Obstacle.REPLICA,
    ProblemKind.STALE: Obstacle.STALE,
}


class RecoveryReader:
    def __init__(
        self,
        session: Session,
        definitions: Definitions,
        plans: PlanHistory,
        health: Health,
        now: datetime,
    ) -> None:
        self._session, self._definitions, self._plans = session, definitions, plans
        self._health, self._now = health, now

    @cached_property
    def has_engine(self) -> bool:
        """Whether an engine is up. Without one, no recovery run would be started."""
        return bool(workers.live_engines(self._session, self._now))

    def of_job(
        self, state: JobState, running: RunSummary | None, runtime: timedelta
    ) -> Recovery | None:
        """The job's recovery.

        None unless it is recovering, or will be once its present run ends.
        """
        if not (running or state.recovers) or not owed.recovers(self._definitions, state.job):
            return None
        run = runs.get(self._session, running.run) if running else None
        first, since, tries = state.recovers, state.recovery_since, state.recovery_tries
        if run and running and not run.recovers:
            if _reaches(running, run.due_at):
                return None
            if run.requested_by == SCHEDULER or not (first or run.parsed_options.is_partial):
                first, since, tries = run.id, running.began, 0
        if first is None or since is None or not self.has_engine:
            return None
        lacking = owed.owed(self._session, self._definitions, self._plans, state.job, since)
        if not lacking:
            return None

        is_try = bool(run and run.recovers)
        is_on_course = is_try and _reaches(running, max(each.through for each in lacking))
        steps = runs.steps_of(self._session, run.id) if run and not is_on_course else []
        under_way = [step.step for step in steps if not step.status.is_over]
        behind = Behind(self._health, self._definitions, state.job, lacking, under_way)
        next_at: datetime | None
        if running and is_on_course:
            next_at, ends_at = None, running.ends_at
        elif state.paused or not behind.remaining:
            return None
        else:
            wanted = max(state.recover_at or self._now, self._now)
            if running:  # a try that has fallen short skips its other steps, so it ends at once
                wanted = (self._now if is_try else running.ends_at) + timing.pause_after(tries)
            next_at, ends_at = self._next_try(state, behind, wanted, runtime)
        return Recovery(
            run=first,
            since=since,
            obstacle=self._obstacle(behind),
            problems=tuple(each.id for each in behind.causes),
            tries=tries,
            next_at=next_at,
            ends_at=ends_at,
            is_enough=behind.is_enough,
        )

    def _next_try(
        self, state: JobState, behind: Behind, wanted: datetime, runtime: timedelta
    ) -> tuple[datetime, datetime]:
        """When the next try begins, and when it should end."""
        times = timing.RecoveryTiming(self._session, self._definitions, state.job)
        at = times.next_try(wanted, behind.steps, state.next_at)
        length = None if at == state.next_at else times.length_of(behind.remaining)
        at = max(at, self._now)
        return at, at + (runtime if length is None else length)

    def _obstacle(self, behind: Behind) -> Obstacle:
        steps = self._definitions.steps
        for problem in behind.causes:
            if problem.kind is ProblemKind.FAILED:
                is_file = isinstance(steps.get(problem.subject), FilesStep)
                return Obstacle.FILE if is_file else Obstacle.STEP
            if problem.kind in _OBSTACLES:
                return _OBSTACLES[problem.kind]
        has_files = any(isinstance(steps[name], FilesStep) for name in behind.remaining)
        return Obstacle.FILE if has_files else Obstacle.INPUTS


def _reaches(running: RunSummary | None, through: datetime) -> bool:
    """Whether a run under way can still deliver data up to that instant."""
    return bool(running and running.data_through and running.data_through >= through)
