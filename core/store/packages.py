"""The packages that have been made. A row outlives its run, and is deleted with its files."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import JSON, BigInteger, Index, UniqueConstraint, func
from sqlmodel import Field, Session, SQLModel, col, select

from core.model.sources import Format
from core.store.database import Store
from core.store.runs import stored_as_text

# A queue whose first package has waited this long is behind.
BEHIND = timedelta(minutes=30)
_PAGE = 500


class Package(SQLModel, table=True):
    __table_args__ = (
        UniqueConstraint("run_id", "step", "slice"),
        Index("ix_package_slice_id", "slice", "id"),
        Index("ix_package_series_slice_id", "series", "slice", "id"),
        {"sqlite_autoincrement": True},  # an old link never leads to another package
    )

    id: int = Field(default=None, primary_key=True)
    run_id: int
    step: str
    slice: str
    format: Format = Field(sa_type=stored_as_text(Format))
    folder: str  # relative to the workspace if it is inside, so that the workspace can move
    created_at: datetime = Field(index=True)
    window_start: datetime | None
    window_end: datetime | None
    data_through: datetime
    rows: dict[str, int] = Field(sa_type=JSON)  # by dataset
    size: int = Field(sa_type=BigInteger)
    # It holds a dataset that was neither sliced nor shared when it was made.
    admins_only: bool
    # The fencing token of the attempt that built it, which names its staging folder.
    fence: int | None = Field(sa_type=BigInteger)
    series: str | None = None  # its destination in the ledger
    sequence: int | None = None
    deleted: int | None = None  # the number of deleted keys, over all its datasets
    # The state of its delivery. It is in its slice's queue while `waiting_since` is set.
    waiting_since: datetime | None = Field(default=None, index=True)
    retry_at: datetime | None = None
    failures: int | None = None  # stays set on a package whose delivery was given up
    error: str | None = None
    sent_at: datetime | None = None
    sent_to: str | None = None


_IS_WAITING = col(Package.waiting_since).is_not(None)


def of_run(session: Session, run_id: int, step: str | None = None) -> list[Package]:
    query = select(Package).where(Package.run_id == run_id)
    if step is not None:
        query = query.where(Package.step == step)
    return list(session.exec(query.order_by(col(Package.id))))


def newest(
    session: Session,
    slices: Collection[str] | None,
    with_admins_only: bool,
    run_id: int | None,
    before: int | None,
    limit: int,
) -> list[Package]:
    query = select(Package).order_by(col(Package.id).desc()).limit(limit)
    if slices is not None:
        query = query.where(col(Package.slice).in_(slices))
    if not with_admins_only:
        query = query.where(col(Package.admins_only).is_(False))
    if run_id is not None:
        query = query.where(Package.run_id == run_id)
    if before is not None:
        query = query.where(Package.id < before)
    return list(session.exec(query))


def waiting(session: Session, series: str, slice_id: str) -> Package | None:
    """The first package in this slice's queue."""
    query = select(Package).where(Package.series == series, Package.slice == slice_id, _IS_WAITING)
    return session.exec(query.order_by(col(Package.id)).limit(1)).first()


def waiting_from(session: Session, series: str, slice_id: str, first: int) -> list[Package]:
    """This slice's queue, from the package with that id on."""
    query = select(Package).where(Package.series == series, Package.slice == slice_id, _IS_WAITING)
    return list(session.exec(query.where(Package.id >= first).order_by(col(Package.id))))


def queues(session: Session) -> list[tuple[Package, int]]:
    """The first package of every queue, and how many are waiting in it."""
    heads = (
        select(func.min(Package.id).label("id"), func.count().label("length"))
        .where(_IS_WAITING)
        .group_by(Package.series, Package.slice)
        .subquery()
    )
    query = select(Package, heads.c.length).join(heads, heads.c.id == Package.id)
    return list(session.exec(query.order_by(col(Package.id))))


def last_sent(session: Session, series: str) -> dict[str, Package]:
    """The last package that was sent to each slice."""
    sent = select(func.max(Package.id)).where(
        Package.series == series, col(Package.sent_at).is_not(None)
    )
    query = select(Package).where(col(Package.id).in_(sent.group_by(Package.slice)))
    return {each.slice: each for each in session.exec(query)}


def of_series(
    session: Session, series: str, slice_id: str, before: int | None, limit: int
) -> list[Package]:
    query = select(Package).where(Package.series == series, Package.slice == slice_id)
    if before is not None:
        query = query.where(Package.id < before)
    return list(session.exec(query.order_by(col(Package.id).desc()).limit(limit)))


def growth(session: Session, since: datetime) -> tuple[int, int, datetime | None]:
    """The count and total bytes of packages made since then, and when the first was made."""
    query = select(func.count(), func.sum(Package.size), func.min(Package.created_at))
    count, size, first = session.exec(query.where(Package.created_at >= since)).one()
    return count, int(size or 0), first


class Stored(NamedTuple):
    id: int
    folder: str
    created_at: datetime
    waiting_since: datetime | None


def in_pages(store: Store) -> Iterator[list[Stored]]:
    """Every package, oldest first, a page at a time. No transaction stays open between pages."""
    query = select(Package.id, Package.folder, Package.created_at, Package.waiting_since)
    query, last = query.order_by(col(Package.id)).limit(_PAGE), 0
    while True:
        with store.read() as session:
            page = [Stored(*row) for row in session.exec(query.where(Package.id > last))]
        if not page:
            return
        last = page[-1].id
        yield page
