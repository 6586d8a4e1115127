"""Each indicator's values over time."""

from datetime import datetime, timedelta

from sqlalchemy import Double, Index, func
from sqlmodel import Field, Session, SQLModel, col, delete, select


class Reading(SQLModel, table=True):
    __table_args__ = (Index("ix_reading_step_at", "step", "at"),)

    id: int = Field(default=None, primary_key=True)
    step: str
    at: datetime = Field(index=True)
    value: float | None = Field(sa_type=Double)  # None when the query gave no row, or NULL
    data_through: datetime | None
    run_id: int


def latest(session: Session, step: str) -> Reading | None:
    newest = select(Reading).where(Reading.step == step)
    return session.exec(
        newest.order_by(col(Reading.at).desc(), col(Reading.id).desc()).limit(1)
    ).first()


def trend(session: Session, step: str, since: datetime, points: int = 120) -> list[Reading]:
    """At most `points` readings, evenly picked, oldest first and ending with the newest."""
    found = select(Reading.id).where(Reading.step == step, Reading.at >= since)
    ids = session.exec(found.order_by(col(Reading.at).desc(), col(Reading.id).desc())).all()
    picked = select(Reading).where(col(Reading.id).in_(ids[:: -(-len(ids) // points) or 1]))
    return list(session.exec(picked.order_by(col(Reading.at), col(Reading.id))))


def thin(session: Session, start: datetime) -> None:
    """Keep only each indicator's last reading of the hour from `start`."""
    hour = (col(Reading.at) >= start) & (col(Reading.at) < start + timedelta(hours=1))
    last = select(func.max(Reading.id)).where(hour).group_by(Reading.step)
    session.exec(delete(Reading).where(hour, col(Reading.id).not_in(last)))
