"""Daily totals of the runs that retention has removed."""

from collections.abc import Sequence
from datetime import date

from sqlalchemy import BigInteger, Double
from sqlmodel import Field, Session, SQLModel, col, delete, select

from core.store.runs import Run, Status, stored_as_text


class RollUp(SQLModel, table=True):
    __tablename__ = "roll_up"

    job: str = Field(primary_key=True)
    day: date = Field(primary_key=True)  # the GMT day that they were due
    status: Status = Field(primary_key=True, sa_type=stored_as_text(Status))
    runs: int = 0
    seconds: float = Field(default=0, sa_type=Double)
    longest_seconds: float = Field(default=0, sa_type=Double)
    rows: int = Field(default=0, sa_type=BigInteger)


def fold(session: Session, runs: Sequence[Run]) -> None:
    """Replace finished runs, with their steps and logs, by their share of the daily totals."""
    totals: dict[tuple[str, date, Status], RollUp] = {}
    for run in runs:
        key = (run.job, run.due_at.date(), run.status)
        if key not in totals:
            totals[key] = session.get(RollUp, key) or RollUp(job=key[0], day=key[1], status=key[2])
        total = totals[key]
        total.runs += run.skips or 1
        total.rows += run.rows or 0
        if run.started_at and run.finished_at:
            seconds = (run.finished_at - run.started_at).total_seconds()
            total.seconds += seconds
            total.longest_seconds = max(total.longest_seconds, seconds)
    session.add_all(totals.values())
    session.exec(delete(Run).where(col(Run.id).in_([run.id for run in runs])))


def of_job(session: Session, job: str) -> list[RollUp]:
    return list(session.exec(select(RollUp).where(RollUp.job == job).order_by(col(RollUp.day))))
