"""Keeping history to a bounded size."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, func
from sqlmodel import Session, col, delete, select

from core.maintenance import backups
from core.model.problems import ProblemKind
from core.store import indicators, key_values, problems, rollups
from core.store.indicators import IndicatorValue
from core.store.runs import UNFINISHED, Run, RunKind, Status
from core.store.workspace import Workspace

# Older values of an indicator are thinned to one an hour.
KEEP_EVERY_VALUE = timedelta(days=2)
# A failed request may never be run again, so its notice closes by itself after this long.
KEEP_FAILED_REQUEST = timedelta(days=2)

_BATCH = 500  # each write is short, so that runs go on meanwhile
_HOUR = timedelta(hours=1)


def prune(workspace: Workspace) -> None:
    settings, now = workspace.definitions().settings, workspace.now()
    with workspace.store.read() as session:
        jobs = session.exec(select(Run.job, func.count()).group_by(Run.job)).all()
    for job, count in jobs:
        with workspace.store.read() as session:
            expired_ids = _expired(
                session, job, now - settings.keep_runs, settings.keep_runs_per_job, count
            )
        for first in range(0, len(expired_ids), _BATCH):
            with workspace.store.write() as session:
                batch = select(Run).where(col(Run.id).in_(expired_ids[first : first + _BATCH]))
                rollups.fold(session, session.exec(batch).all())
    _thin_values(workspace, now - KEEP_EVERY_VALUE, now - settings.keep_runs)
    _prune_problems(workspace, now - settings.keep_runs)
    backups.clear_abandoned(workspace)


def _prune_problems(workspace: Workspace, before: datetime) -> None:
    with workspace.store.write() as session:
        now = workspace.now()
        for problem in problems.open_problems(session, ProblemKind.REQUEST_FAILED):
            if problem.seen_at < now - KEEP_FAILED_REQUEST:
                problems.close(session, problem, now)
        problems.prune(session, before)


def _expired(session: Session, job: str, before: datetime, most: int, count: int) -> list[int]:
    """Return the job's finished runs that are too old, or beyond the limit on their number.

    The latest run and the latest success are always kept.
    """
    ids = select(Run.id).where(Run.job == job)
    unwanted: ColumnElement[bool] = col(Run.finished_at) < before
    if count > most:
        edge = session.exec(ids.order_by(col(Run.id).desc()).offset(most).limit(1)).first()
        unwanted |= (col(Run.id) <= edge) & (col(Run.kind) == RunKind.JOB)
    over = [status for status in Status if status not in UNFINISHED]
    expired_ids = session.exec(ids.where(col(Run.status).in_(over), unwanted)).all()
    if not expired_ids:
        return []
    newest = ids.order_by(col(Run.finished_at).desc()).limit(1)
    kept = {
        session.exec(newest.where(Run.status == Status.SUCCEEDED)).first(),
        session.exec(ids.order_by(col(Run.id).desc()).limit(1)).first(),
    }
    return [each for each in expired_ids if each not in kept]


def _thin_values(workspace: Workspace, until: datetime, expired: datetime) -> None:
    while True:
        with workspace.store.write() as session:
            done = key_values.get(session, "readings_thinned")
            rest = select(func.min(IndicatorValue.at))
            if done:
                rest = rest.where(IndicatorValue.at >= datetime.fromisoformat(done))
            first = session.exec(rest).one()
            if first is None or first + _HOUR > until:
                break
            hour = first.replace(minute=0, second=0, microsecond=0)
            indicators.thin(session, hour)
            key_values.put(session, "readings_thinned", (hour + _HOUR).isoformat())
    with workspace.store.write() as session:
        defined = [
            n for n, step in workspace.definitions(session).steps.items() if step.is_indicator
        ]
        newest = filter(None, (indicators.latest(session, step) for step in defined))
        old = delete(IndicatorValue).where(col(IndicatorValue.at) < expired)
        session.exec(old.where(col(IndicatorValue.id).not_in([value.id for value in newest])))
