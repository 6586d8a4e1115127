"""On-time history. Each result copies its promise, so a later change of plan cannot alter it."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import JSON, Column, Index, Text, cast, func, insert, text
from sqlmodel import Field, Session, SQLModel, col, or_, select

from core.freshness.explain import DayCause, Explanation, explain_partial
from core.freshness.on_time import MAX_WAIT, DeadlineResult, site_result
from core.freshness.status import SiteStatus
from core.planning.coverage import Promise
from core.store.runs import stored_as_text
from core.timing.dates import with_site_name
from core.timing.windows import Window

_UNEXPLAINED = text("status = 'late' AND why IS NULL")


class OnTimeResult(SQLModel, table=True):
    __tablename__ = "verdict"
    __table_args__ = (
        Index(
            "ix_verdict_unexplained",
            "day",
            sqlite_where=_UNEXPLAINED,
            postgresql_where=_UNEXPLAINED,
        ),
    )

    site: str = Field(primary_key=True)
    day: date = Field(primary_key=True, index=True)
    zone: str
    schedule: str | None
    cutoff: datetime
    deadline: datetime
    promised_through: datetime | None
    promised_at: datetime | None
    imported: bool  # worked out later from imported runs, and not recorded at the time
    status: SiteStatus = Field(sa_type=stored_as_text(SiteStatus))
    data_through: datetime | None  # at the deadline
    arrived_at: datetime | None
    jobs: dict[str, Any] = Field(sa_type=JSON)
    cause: DayCause | None = Field(default=None, sa_type=stored_as_text(DayCause))
    # The rest of a late day's explanation. It is None until the cause has been looked for.
    why: dict[str, Any] | None = Field(default=None, sa_column=Column(JSON(none_as_null=True)))

    @property
    def explanation(self) -> Explanation | None:
        if self.status is SiteStatus.PARTIAL:
            found = explain_partial(self.promise, self.zone)
        elif self.why:
            found = Explanation(self.cause, **self.why)
        else:
            return None
        return found._replace(sentence=with_site_name(found.sentence, self.site, self.zone))

    def explain(self, found: Explanation) -> None:
        self.cause = found.cause
        self.why = {name: value for name, value in found._asdict().items() if name != "cause"}

    @property
    def promise(self) -> Promise:
        short = max(self.cutoff - (self.promised_through or self.cutoff), timedelta())
        return Promise(
            "partial" if short else "full",
            self.schedule,
            self.promised_through,
            self.promised_at,
            self.cutoff,
            self.deadline,
            short,
        )

    @property
    def by_job(self) -> dict[str, DeadlineResult | None]:
        return {job: _parsed(pair) for job, pair in self.jobs.items()}


def _parsed(pair: list[str | None] | None) -> DeadlineResult | None:
    if pair is None:
        return None
    return DeadlineResult(*(datetime.fromisoformat(at) if at else None for at in pair))


def columns(
    promise: Promise, by_job: Mapping[str, DeadlineResult | None], imported: bool
) -> dict[str, Any]:
    """The columns of an `OnTimeResult`, except its site, day and zone."""
    # An imported day may be from before a job's first run. That job was not late, so it is left
    # out.
    status, whole = site_result(promise, [each for each in by_job.values() if each or not imported])
    return {
        "schedule": promise.schedule,
        "cutoff": promise.cutoff,
        "deadline": promise.deadline,
        "promised_through": promise.data_through,
        "promised_at": promise.ready_at,
        "imported": imported,
        "status": status,
        "data_through": whole.data_through,
        "arrived_at": whole.arrived_at,
        "jobs": {j: each and [at and at.isoformat() for at in each] for j, each in by_job.items()},
        "cause": DayCause.PLAN if status is SiteStatus.PARTIAL else None,
        "why": None,
    }


def add_missing(session: Session, day: date, rows: Sequence[Mapping[str, Any]]) -> None:
    recorded = set(session.exec(select(OnTimeResult.site).where(OnTimeResult.day == day)))
    if new := [row for row in rows if row["site"] not in recorded]:
        session.connection().execute(insert(OnTimeResult), new)


def affected_by_runs(session: Session, day: date, ends: Window) -> Sequence[OnTimeResult]:
    """The day's results that could be changed by a run that ended within `ends`."""
    deadline = col(OnTimeResult.deadline)
    waiting = (col(OnTimeResult.status) == SiteStatus.LATE) & (deadline >= ends.start - MAX_WAIT)
    arrival = col(OnTimeResult.arrived_at)
    waiting &= or_(arrival.is_(None), arrival >= ends.start)
    query = select(OnTimeResult).where(
        OnTimeResult.day == day, or_(deadline >= ends.start, waiting)
    )
    return session.exec(query).all()


def between(
    session: Session, first: date, last: date, sites: Collection[str] | None = None
) -> Sequence[OnTimeResult]:
    query = select(OnTimeResult).where(col(OnTimeResult.day).between(first, last))
    if sites is not None:
        query = query.where(col(OnTimeResult.site).in_(sites))
    return session.exec(query.order_by(col(OnTimeResult.site), col(OnTimeResult.day))).all()


def late_between(
    session: Session, first: date, last: date, sites: Collection[str] | None, limit: int
) -> Sequence[OnTimeResult]:
    query = select(OnTimeResult).where(
        col(OnTimeResult.day).between(first, last), OnTimeResult.status == SiteStatus.LATE
    )
    if sites is not None:
        query = query.where(col(OnTimeResult.site).in_(sites))
    newest_first = col(OnTimeResult.day).desc(), col(OnTimeResult.site)
    return session.exec(query.order_by(*newest_first).limit(limit)).all()


def job_results_since(
    session: Session, job: str, first: date
) -> Iterator[tuple[date, DeadlineResult]]:
    """One job's results on each date. Sites with the same result give one item."""
    stored = cast(col(OnTimeResult.jobs), Text)
    query = select(col(OnTimeResult.day), stored).where(OnTimeResult.day >= first).distinct()
    for day, jobs in session.exec(query):
        if result := _parsed(json.loads(jobs).get(job)):
            yield day, result


def status_counts(session: Session, first: date, last: date) -> dict[str, Counter[SiteStatus]]:
    """How many days each site had of each status."""
    query = select(OnTimeResult.site, OnTimeResult.status, func.count())
    query = query.where(col(OnTimeResult.day).between(first, last))
    found: dict[str, Counter[SiteStatus]] = defaultdict(Counter)
    for site, status, days in session.exec(
        query.group_by(col(OnTimeResult.site), col(OnTimeResult.status))
    ):
        found[site][SiteStatus(status)] = days
    return found


def cause_counts(session: Session, first: date, last: date) -> dict[str, Counter[DayCause]]:
    """How many of each site's late and partial days had each cause."""
    query = select(OnTimeResult.site, OnTimeResult.cause, func.count())
    query = query.where(col(OnTimeResult.day).between(first, last))
    found: dict[str, Counter[DayCause]] = defaultdict(Counter)
    for site, cause, days in session.exec(
        query.group_by(col(OnTimeResult.site), col(OnTimeResult.cause))
    ):
        if cause:
            found[site][DayCause(cause)] = days
    return found


def unexplained(session: Session, limit: int) -> Sequence[OnTimeResult]:
    """Late days whose cause has not been looked for, newest first."""
    query = select(OnTimeResult).where(_UNEXPLAINED).order_by(col(OnTimeResult.day).desc())
    return session.exec(query.limit(limit)).all()


def span(session: Session) -> tuple[date, date] | None:
    """The first and last days that have a result."""
    first = session.exec(select(func.min(OnTimeResult.day))).one()
    return (first, session.exec(select(func.max(OnTimeResult.day))).one()) if first else None
