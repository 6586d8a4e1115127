"""What past runs say about how long work takes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from sqlalchemy import exists
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from core.store.runs import SCHEDULER, Run, Status, StepRun

# A month of a three-start plan. Older runs say little about today's volumes.
RECENT_RUNS = 100
_RECENT_RUNS_FOR_STEPS = 20
_MIN_RUNS_FOR_A_LEVEL = 10


@dataclass(frozen=True)
class Runtimes:
    count: int
    typical: timedelta  # the median
    slow: timedelta  # a slow day: the 95th percentile
    longest: timedelta

    @classmethod
    def of(cls, durations: Iterable[timedelta]) -> "Runtimes":
        ordered = sorted(durations)
        return cls(len(ordered), _rank(ordered, 0.5), _rank(ordered, 0.95), ordered[-1])


def job_runtimes(session: Session, job: str, until: datetime | None = None) -> Runtimes | None:
    """Runtimes of the job's latest successes, outside runs included. None if it has had none."""
    spans = _spans(session, job, until)
    return Runtimes.of(end - start for start, end in spans) if spans else None


def expected_runtime(session: Session, job: str, now: datetime) -> timedelta | None:
    """How long the next run should take.

    With few runs this is their median. With more it is the latest level of the fitted durations,
    which follows a job that has become faster or slower.
    """
    spans = _spans(session, job, now)
    if len(spans) < _MIN_RUNS_FOR_A_LEVEL:
        return Runtimes.of(end - start for start, end in spans).typical if spans else None
    return _latest_level(spans)


@lru_cache(maxsize=256)
def _latest_level(spans: tuple[tuple[datetime, datetime], ...]) -> timedelta:
    from core.freshness.durations import Durations, Start  # NumPy, which most commands never load

    seconds = [(end - start).total_seconds() for start, end in spans]
    return timedelta(seconds=Durations.fit([Start(at) for at, _ in spans], seconds).levels[-1])


def _spans(
    session: Session, job: str, until: datetime | None
) -> tuple[tuple[datetime, datetime], ...]:
    """When each of the latest successes began and ended, oldest first."""
    query = select(Run.started_at, Run.finished_at).where(col(Run.id).in_(_recent(job, until)))
    return tuple(sorted((start, end) for start, end in session.exec(query) if start and end))


def step_runtimes(session: Session, job: str, until: datetime | None = None) -> dict[str, Runtimes]:
    """Each step's runtimes in the job's latest successful runs."""
    query = select(StepRun.step, StepRun.started_at, StepRun.finished_at).where(
        col(StepRun.run_id).in_(_recent(job, until).limit(_RECENT_RUNS_FOR_STEPS))
    )
    durations = defaultdict(list)
    for step, start, end in session.exec(query):
        if start and end:
            durations[step].append(end - start)
    return {step: Runtimes.of(each) for step, each in durations.items()}


def recent_steps(session: Session, job: str) -> list[list[StepRun]]:
    """The steps of each of the job's latest successes."""
    recent = _recent(job, None).limit(_RECENT_RUNS_FOR_STEPS)
    by_run = defaultdict(list)
    for step in session.exec(select(StepRun).where(col(StepRun.run_id).in_(recent))):
        by_run[step.run_id].append(step)
    return list(by_run.values())


def _recent(job: str, until: datetime | None) -> SelectOfScalar[int]:
    query = select(Run.id).where(Run.job == job, Run.status == Status.SUCCEEDED)
    # A recovery run, a rerun or a partial run did only part of the work.
    skipped = exists().where(col(StepRun.run_id) == Run.id, col(StepRun.status) == Status.SKIPPED)
    is_scheduled = (col(Run.requested_by) == SCHEDULER) & col(Run.recovers).is_(None)
    query = query.where(is_scheduled | ~skipped.correlate(Run))
    if until:
        query = query.where(col(Run.finished_at) <= until)
    return query.order_by(col(Run.finished_at).desc()).limit(RECENT_RUNS)


def _rank(ordered: Sequence[timedelta], fraction: float) -> timedelta:
    return ordered[math.ceil(fraction * len(ordered)) - 1]
