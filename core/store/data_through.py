"""A job's data-through at any instant, worked out from its runs with indexed queries."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from heapq import merge
from typing import Any

from sqlalchemy import bindparam, func
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from core.freshness.on_time import DataThroughPoint
from core.store import job_state
from core.store.runs import BROKEN, Run, RunKind, Status
from core.timing.windows import Window

# The final statuses of runs that tried. A skipped start is not among them.
ENDINGS = (Status.SUCCEEDED, *BROKEN, Status.CANCELLED)


def runs_around(session: Session, job: str, at: datetime) -> Sequence[Run]:
    """The job's runs nearest to `at`.

    For each final status, that is the last run to end by `at` and the first to end after it. The
    earliest queued run and the earliest running run are included too.
    """
    return session.exec(_around(), params={"job": job, "at": at}).all()


def data_through(session: Session, success: Run) -> datetime | None:
    """The job's data-through once this run had succeeded."""
    if success.kind is not RunKind.OUTSIDE or success.data_through is None:
        return success.data_through
    # When another scheduler reruns old dates, data-through does not go back. A run's data-through
    # is never later than its end, so only runs that ended after this one's data-through can exceed
    # it.
    return session.exec(
        select(func.max(Run.data_through)).where(
            Run.job == success.job,
            Run.status == Status.SUCCEEDED,
            col(Run.finished_at).between(success.data_through, success.finished_at),
        )
    ).one()


def nearest_ends(
    session: Session, job: str, ends: Window
) -> tuple[datetime | None, datetime | None]:
    """When the job's last run before the window ended, and its first after it."""
    earlier = runs_around(session, job, ends.start - timedelta.resolution)
    later = runs_around(session, job, ends.end)
    found = [run.finished_at for run in (*earlier, *later) if run.finished_at]
    return (
        max((at for at in found if at < ends.start), default=None),
        min((at for at in found if at > ends.end), default=None),
    )


def neighbours(session: Session, job: str, at: datetime) -> tuple[Run | None, Run | None]:
    """The job's last run to end by that instant, and its first to end after it."""
    ended = {run.finished_at: run for run in runs_around(session, job, at) if run.finished_at}
    before = max((end for end in ended if end <= at), default=None)
    after = min((end for end in ended if end > at), default=None)
    return ended[before] if before else None, ended[after] if after else None


def history(session: Session, job: str, since: datetime, until: datetime) -> list[DataThroughPoint]:
    """The job's data-through as it stood at `since`, and after each run up to `until`."""
    before = [
        r for r in runs_around(session, job, since) if r.finished_at and r.finished_at <= since
    ]
    success = next((run for run in before if run.status is Status.SUCCEEDED), None)
    through = data_through(session, success) if success else None
    lost_at = job_state.of_job(session, job).lost_at
    if lost_at and success and success.finished_at and success.finished_at < lost_at <= since:
        through = None
    found = [DataThroughPoint(since, through)] if before else []
    query = select(Run.finished_at, Run.status, Run.kind, Run.data_through).where(
        Run.job == job,
        col(Run.status).in_(ENDINGS),
        col(Run.finished_at) > since,
        col(Run.finished_at) <= until,
    )
    # Losing the warehouse counts as a success that delivered nothing.
    is_within = lost_at is not None and since < lost_at <= until
    loss = [(lost_at, Status.SUCCEEDED, RunKind.JOB, None)] if is_within else []
    ended = session.exec(query.order_by(col(Run.finished_at)))
    for at, status, kind, reached in merge(loss, ended, key=lambda each: each[0] or since):
        if status is Status.SUCCEEDED:
            is_rerun = kind is RunKind.OUTSIDE and through and reached and reached < through
            through = through if is_rerun else reached
        if at:
            found.append(DataThroughPoint(at, through))
    return found


# Cached, since every open page asks this at every refresh and building it costs more than running
# it.
@cache
def _around() -> SelectOfScalar[Run]:
    finished = col(Run.finished_at)
    ids = select(Run.id).where(Run.job == bindparam("job")).correlate(None)
    nearest: list[Any] = []
    for status in ENDINGS:
        ended = ids.where(Run.status == status).limit(1)
        nearest.append(
            ended.where(finished <= bindparam("at")).order_by(finished.desc()).scalar_subquery()
        )
        nearest.append(ended.where(finished > bindparam("at")).order_by(finished).scalar_subquery())
    for status in (Status.QUEUED, Status.RUNNING):
        first = ids.where(Run.status == status).order_by(col(Run.due_at)).limit(1)
        nearest.append(first.scalar_subquery())
    return select(Run).where(col(Run.id).in_(nearest))
