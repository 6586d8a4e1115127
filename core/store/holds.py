"""Which attempt may write each table."""

import time
from collections.abc import Iterable

from sqlalchemy import BigInteger
from sqlmodel import Field, Session, SQLModel, col, delete, select

from core.store import values


class Hold(SQLModel, table=True):
    """The primary key is what allows a table only one writer."""

    name: str = Field(primary_key=True)
    fence: int = Field(sa_type=BigInteger)


def held(session: Session) -> set[str]:
    return set(session.exec(select(Hold.name)))


def take(session: Session, tables: Iterable[str]) -> int:
    """Hold free tables, under a fence that is higher than every earlier one."""
    # Seeded from the time, so that a restored store is still ahead of its warehouse.
    fence = max(int(values.get(session, "fence") or 0) + 1, time.time_ns() // 1000)
    values.put(session, "fence", str(fence))
    session.add_all(Hold(name=name, fence=fence) for name in tables)
    return fence


def release(session: Session, fence: int | None) -> None:
    session.exec(delete(Hold).where(col(Hold.fence) == fence))
