"""Each indicator's values over time."""

from datetime import datetime, timedelta

from sqlalchemy import Double, Index, func
from sqlmodel import Field, Session, SQLModel, col, delete, select


class IndicatorValue(SQLModel, table=True):
    __tablename__ = "reading"
    __table_args__ = (Index("ix_reading_step_at", "step", "at"),)

    id: int = Field(default=None, primary_key=True)
    step: str
    at: datetime = Field(index=True)
    value: float | None = Field(sa_type=Double)  # None when the query gave no row, or NULL
    data_through: datetime | None
    run_id: int


def latest(session: Session, step: str) -> IndicatorValue | None:
    newest = select(IndicatorValue).where(IndicatorValue.step == step)
    return session.exec(
        newest.order_by(col(IndicatorValue.at).desc(), col(IndicatorValue.id).desc()).limit(1)
    ).first()


def trend(session: Session, step: str, since: datetime, points: int = 120) -> list[IndicatorValue]:
    """At most `points` values, evenly picked, from the period's oldest to its newest."""
    found = select(IndicatorValue.id).where(IndicatorValue.step == step, IndicatorValue.at >= since)
    ids = session.exec(
        found.order_by(col(IndicatorValue.at).desc(), col(IndicatorValue.id).desc())
    ).all()
    if len(ids) > points:
        ids = [ids[n * (len(ids) - 1) // (points - 1)] for n in range(points)]
    picked = select(IndicatorValue).where(col(IndicatorValue.id).in_(ids))
    return list(session.exec(picked.order_by(col(IndicatorValue.at), col(IndicatorValue.id))))


def thin(session: Session, start: datetime) -> None:
    """In the hour that begins at `start`, delete all but each indicator's last value."""
    hour = (col(IndicatorValue.at) >= start) & (col(IndicatorValue.at) < start + timedelta(hours=1))
    last = select(func.max(IndicatorValue.id)).where(hour).group_by(IndicatorValue.step)
    session.exec(delete(IndicatorValue).where(hour, col(IndicatorValue.id).not_in(last)))
