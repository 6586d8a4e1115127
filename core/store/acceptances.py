"""Accepted shortfalls. Ended ones are kept, so that past days still show as they did."""

from datetime import date, timedelta

from sqlmodel import Field, Session, SQLModel, col, select

from core.planning.acceptance import Acceptance


class AcceptanceRow(SQLModel, table=True):
    __tablename__ = "acceptance"

    id: int | None = Field(default=None, primary_key=True)
    site: str = Field(index=True)
    shortfall_seconds: int
    owner: str
    reason: str
    since: date
    until: date


def by_site(session: Session) -> dict[str, list[Acceptance]]:
    """Each site's acceptances, newest first."""
    found: dict[str, list[Acceptance]] = {}
    for row in session.exec(select(AcceptanceRow).order_by(col(AcceptanceRow.id).desc())):
        shortfall = timedelta(seconds=row.shortfall_seconds)
        found.setdefault(row.site, []).append(
            Acceptance(row.site, shortfall, row.owner, row.reason, row.since, row.until)
        )
    return found


def add(session: Session, acceptance: Acceptance) -> None:
    """It replaces the site's earlier acceptance from the day that it begins."""
    end(session, acceptance.site, acceptance.since)
    session.add(
        AcceptanceRow(
            site=acceptance.site,
            shortfall_seconds=int(acceptance.shortfall.total_seconds()),
            owner=acceptance.owner,
            reason=acceptance.reason,
            since=acceptance.since,
            until=acceptance.until,
        )
    )


def end(session: Session, site: str, day: date) -> bool:
    """Accept nothing for the site from this day on. False if nothing was."""
    rows = session.exec(
        select(AcceptanceRow).where(AcceptanceRow.site == site, AcceptanceRow.until >= day)
    ).all()
    for row in rows:
        if row.since < day:
            row.until = day - timedelta(1)
        else:
            session.delete(row)
    return bool(rows)
