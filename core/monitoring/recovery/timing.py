"""When recovery tries next, and when it gives way to a scheduled start."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlmodel import Session

from core.model.definitions import Definitions
from core.planning.critical_path import pipeline_time
from core.store import runtimes

FIRST_PAUSES = tuple(timedelta(minutes=each) for each in (1, 2, 4, 8))
LATER_PAUSE = timedelta(minutes=15)


def pause_after(tries: int) -> timedelta:
    """The pause from the end of a run to the next try, after this many tries."""
    return FIRST_PAUSES[tries] if tries < len(FIRST_PAUSES) else LATER_PAUSE


class RecoveryTiming:
    """Recovery's timing, from a job's measured runtimes. With none, steps count as instant."""

    def __init__(self, session: Session, definitions: Definitions, job: str) -> None:
        self._session, self._definitions, self._job = session, definitions, job
        self._measured = runtimes.job_runtimes(session, job)

    def length_of(self, steps: Collection[str]) -> timedelta | None:
        """How long these steps usually take, at most a whole run's time. None with no past runs."""
        if self._measured is None:
            return None
        past = runtimes.step_runtimes(self._session, self._job)
        took = {name: past[name].typical for name in steps if name in past}
        parallel = self._definitions.settings.parallel_steps
        length = pipeline_time(self._definitions.graph.steps, took, parallel)
        return min(length, self._measured.typical)

    def gives_way_at(self, began: datetime, start: datetime) -> datetime:
        """When a recovery run that began before a scheduled start is cancelled for that start.

        A recovery run that has taken twice as long as a whole run may be hung, so the start would
        bring the data sooner. A planned start must also still be able to end within the budget.
        """
        if self._measured is None:
            return start
        limit = began + 2 * self._measured.typical
        if self._definitions.jobs[self._job].follows_plan:
            limit = min(limit, start + self._definitions.plan.budget - self._measured.slow)
        return max(limit, start)

    def next_try(
        self, wanted: datetime, steps: Collection[str], start: datetime | None
    ) -> datetime:
        """`wanted`, or the next scheduled start if that comes first or would cut the try short."""
        if start is None:
            return wanted
        ends_at = wanted + (self.length_of(steps) or timedelta())
        return wanted if wanted < start and ends_at <= self.gives_way_at(wanted, start) else start
