"""The alerts that have been raised, and their notifications to each channel."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Index, func
from sqlmodel import Field, Session, SQLModel, col, delete, select

from core.model.alerts import AlertKind
from core.store.runs import stored_as_text

_BATCH = 5000


class Alert(SQLModel, table=True):
    __table_args__ = (Index("ix_alert_kind_subject", "kind", "subject", "raised_at"),)

    id: int = Field(default=None, primary_key=True)
    key: str = Field(unique=True)  # identifies the event, so that it is raised only once
    kind: AlertKind = Field(sa_type=stored_as_text(AlertKind))
    subject: str  # a site or a job
    text: str
    raised_at: datetime = Field(index=True)


class Notification(SQLModel, table=True):
    __tablename__ = "alert_sending"
    __table_args__ = (Index("ix_alert_sending_unsent", "sent_at", "channel"),)

    alert_id: int = Field(primary_key=True, foreign_key="alert.id", ondelete="CASCADE")
    channel: str = Field(primary_key=True)
    due_at: datetime
    claimed_until: datetime | None = None
    tries: int = 0
    sent_at: datetime | None = None
    error: str | None = None


class AlertNotification(NamedTuple):
    alert: Alert
    notification: Notification


def raised(session: Session, keys: Sequence[str]) -> set[str]:
    """Those of the keys whose alerts have already been raised."""
    found: set[str] = set()
    for first in range(0, len(keys), _BATCH):
        some = keys[first : first + _BATCH]
        found.update(session.exec(select(Alert.key).where(col(Alert.key).in_(some))))
    return found


def last_raised(session: Session, kind: AlertKind, subject: str) -> datetime | None:
    query = select(func.max(Alert.raised_at)).where(Alert.kind == kind, Alert.subject == subject)
    return session.exec(query).one()


def open_by_subject(
    session: Session, opening: Collection[AlertKind], closing: AlertKind
) -> dict[str, int]:
    """The id of the latest alert for each subject that has not had its `closing` alert yet."""
    kinds = col(Alert.kind).in_([*opening, closing])
    latest = select(func.max(Alert.id)).where(kinds).group_by(Alert.subject)
    query = select(Alert.subject, Alert.id).where(col(Alert.id).in_(latest), Alert.kind != closing)
    return dict(session.exec(query).all())


def channels_due(session: Session, now: datetime) -> Sequence[str]:
    query = select(Notification.channel).where(
        col(Notification.sent_at).is_(None), Notification.due_at <= now
    )
    return session.exec(query.distinct()).all()


def unsent(session: Session, channel: str) -> list[AlertNotification]:
    query = select(Alert, Notification).join(Notification).order_by(col(Alert.id))
    query = query.where(col(Notification.sent_at).is_(None), Notification.channel == channel)
    return [AlertNotification(*row) for row in session.exec(query)]


def latest(session: Session, count: int) -> list[AlertNotification]:
    query = (
        select(Alert, Notification).join(Notification).order_by(col(Notification.alert_id).desc())
    )
    return [AlertNotification(*row) for row in session.exec(query.limit(count))]


def prune(session: Session, before: datetime) -> None:
    session.exec(delete(Alert).where(col(Alert.raised_at) < before))
