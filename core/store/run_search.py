"""Finding runs and their logs. Every query follows an index, however long the history is."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import ColumnElement, Index, bindparam, func, text, tuple_
from sqlmodel import Session, col, select

from core.model import backfill
from core.store.runs import SCHEDULER, UNFINISHED, LogLine, Run, RunKind, Status

# Every run except indicators' successful scheduled refreshes, of which there can be a million a
# day.
_NOTABLE = text(
    "(queue IS NULL OR queue <> 'indicator' OR status <> 'succeeded' "
    f"OR requested_by <> '{SCHEDULER}')"
)
# Imported runs have new ids and old times, so ids alone do not give the order.
_ORDER = (col(Run.requested_at), col(Run.id))
_NEWEST_FIRST = [each.desc() for each in _ORDER]

Index("ix_run_notable_order", *_ORDER, sqlite_where=_NOTABLE, postgresql_where=_NOTABLE)


@dataclass(frozen=True)
class RunFilter:
    job: str | None = None
    status: Status | None = None
    kind: RunKind | None = None
    requested_by: str = ""  # any part of the name
    since: datetime | None = None
    until: datetime | None = None
    routine: bool = True  # include the scheduled successes of indicators and of frequent jobs
    recoveries: bool = True  # include recovery runs, besides the runs that they recover


def search(
    session: Session,
    wanted: RunFilter,
    before: int | None,
    limit: int,
    frequent: Collection[str] = (),
) -> list[Run]:
    """Matching runs, newest first, that are older than run `before`.

    A job's runs include its backfills.
    """
    found = _search(session, wanted, before, limit, frequent)
    if wanted.job:  # a query of its own, so that each follows the index
        backfills = replace(wanted, job=backfill.label(wanted.job))
        found += _search(session, backfills, before, limit, frequent)
    return sorted(found, key=lambda run: (run.requested_at, run.id), reverse=True)[:limit]


def _search(
    session: Session, wanted: RunFilter, before: int | None, limit: int, frequent: Collection[str]
) -> list[Run]:
    query = select(Run).order_by(*_NEWEST_FIRST).limit(limit)
    if before is not None:
        # Runs are pruned oldest first, so if `before` has been pruned, no older run is left.
        at = select(Run.requested_at).where(Run.id == before).correlate(None).scalar_subquery()
        query = query.where(tuple_(*_ORDER) < tuple_(at, bindparam("before", before)))
    who = wanted.requested_by
    only_notable = not wanted.routine or who.lower() not in SCHEDULER
    if only_notable:
        query = query.where(_NOTABLE)
    if frequent and not wanted.routine:
        query = query.where(~_routine_of(frequent))
    if not wanted.recoveries:
        query = query.where(col(Run.recovers).is_(None))
    if wanted.job:
        query = query.where(Run.job == wanted.job)
    if wanted.status:
        is_broad = wanted.job or (only_notable and wanted.status is Status.SUCCEEDED)
        query = query.where((_unindexed(Run.status) if is_broad else Run.status) == wanted.status)
    if wanted.kind:
        is_broad = wanted.kind is RunKind.JOB
        query = query.where((_unindexed(Run.kind) if is_broad else Run.kind) == wanted.kind)
    if who:
        query = query.where(col(Run.requested_by).icontains(who, autoescape=True))
    if wanted.since:
        query = query.where(Run.requested_at >= wanted.since)
    if wanted.until:
        query = query.where(Run.requested_at < wanted.until)
    return list(session.exec(query))


def counts_since(session: Session, since: datetime, frequent: Collection[str]) -> dict[Status, int]:
    """Run counts by status: every unfinished run, and the ended runs requested since then.

    Routine and recovery runs that have ended are not counted.
    """
    counted = select(Run.status, func.count())
    ended = select(_unindexed(Run.status), func.count()).where(_NOTABLE, Run.requested_at >= since)
    ended = ended.where(~_routine_of(frequent), col(Run.recovers).is_(None))
    found = {Status(status): n for status, n in session.exec(ended.group_by(text("1")))}
    unfinished = counted.where(col(Run.status).in_(UNFINISHED)).group_by(col(Run.status))
    return found | {Status(status): n for status, n in session.exec(unfinished)}


def unfinished_job_runs(session: Session) -> list[Run]:
    query = select(Run).where(col(Run.status).in_(UNFINISHED), _unindexed(Run.kind) == RunKind.JOB)
    return sorted(session.exec(query), key=lambda run: run.id)


def last_ended(session: Session, jobs: Iterable[str]) -> dict[str, Run]:
    """Each job's newest run that has ended, not counting skipped starts."""
    status = _unindexed(Run.status)
    newest = (
        select(Run.id)
        .where(Run.job == bindparam("job"), status.not_in((*UNFINISHED, Status.SKIPPED)))
        .order_by(*_NEWEST_FIRST)
        .limit(1)
    )
    connection = session.connection()
    ids = [connection.scalar(newest, {"job": job}) for job in jobs]
    return {run.job: run for run in session.exec(select(Run).where(col(Run.id).in_(ids)))}


def log_lines(
    session: Session, run_id: int, step: str | None, limit: int | None, search: str = ""
) -> list[LogLine]:
    """The last `limit` lines that contain `search`, ignoring case. Oldest first."""
    query = select(LogLine).where(LogLine.run_id == run_id)
    if step:
        query = query.where(LogLine.step == step)
    if search:
        # PostgreSQL refuses a NUL, even in a search.
        wanted = search.replace("\0", "\N{REPLACEMENT CHARACTER}")
        query = query.where(col(LogLine.text).icontains(wanted, autoescape=True))
    return list(session.exec(query.order_by(col(LogLine.id).desc()).limit(limit)))[::-1]


def _routine_of(frequent: Collection[str]) -> ColumnElement[bool]:
    went_well = (Run.status == Status.SUCCEEDED) & (Run.requested_by == SCHEDULER)
    return col(Run.job).in_(frequent) & went_well


def _unindexed(column: str) -> ColumnElement[str]:
    """The column as an expression, so that SQLite does not choose its unselective index."""
    return col(column).concat("")
