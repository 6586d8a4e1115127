"""The list of problems, one for each root cause, and the tables that each one affects."""

from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import Index, bindparam, exists, text
from sqlmodel import Field, Session, SQLModel, col, delete, select, update

from core.model.problems import Hold, ProblemKind
from core.store.database import upsert
from core.store.runs import stored_as_text

_IS_OPEN = text("closed_at IS NULL")


class Problem(SQLModel, table=True):
    """Something wrong, open from when it is found until it is mended or dismissed."""

    __table_args__ = (
        Index(
            "one_open_problem",
            "kind",
            "subject",
            "variant",
            unique=True,
            sqlite_where=_IS_OPEN,
            postgresql_where=_IS_OPEN,
        ),
        {"sqlite_autoincrement": True},  # an old Dismiss button never closes another problem
    )

    id: int = Field(default=None, primary_key=True)
    kind: ProblemKind = Field(sa_type=stored_as_text(ProblemKind))
    subject: str
    variant: str = ""  # tells apart problems of one kind and subject
    text: str  # for admins: it may quote an error, and so any slice's values
    public_text: str | None = None  # what every site's viewers may read
    can_pass: bool = False  # whether trying again may mend it, with no person's help
    opened_at: datetime
    seen_at: datetime  # when it was last observed
    closed_at: datetime | None = Field(default=None, index=True)
    alerted_at: datetime | None = None
    run_id: int | None = None  # the last run that ran into it
    job: str | None = None  # the job of that run


class TableProblem(SQLModel, table=True):
    """Links an open problem to a table that it affects. Deleted when the table is mended."""

    __tablename__ = "table_problem"

    name: str = Field(primary_key=True)
    problem_id: int = Field(
        primary_key=True, index=True, foreign_key="problem.id", ondelete="CASCADE"
    )
    is_skipped: bool = False  # a run left the table out because of the problem


_OPEN = select(Problem).where(col(Problem.closed_at).is_(None))
_OF_TABLE = (
    select(TableProblem.problem_id, Problem.kind)
    .join(Problem)
    .where(TableProblem.name == bindparam("name"))
)


def open_problems(session: Session, *kinds: ProblemKind) -> list[Problem]:
    """The open problems of these kinds, or of all. Most urgent kind first, then newest first."""
    query = _OPEN.where(col(Problem.kind).in_(kinds)) if kinds else _OPEN
    rank = {kind: place for place, kind in enumerate(ProblemKind)}
    return sorted(session.exec(query), key=lambda each: (rank[each.kind], -each.id))


def find(session: Session, kind: ProblemKind, subject: str, variant: str = "") -> Problem | None:
    """The open problem, if there is one."""
    return session.exec(_OPEN.filter_by(kind=kind, subject=subject, variant=variant)).first()


def report(
    session: Session,
    kind: ProblemKind,
    subject: str,
    text: str,
    now: datetime,
    run_id: int | None = None,
    *,
    variant: str = "",
    job: str | None = None,
    can_pass: bool = False,
    tables: Iterable[str] = (),
) -> Problem:
    """Open the problem, or bring it up to date if it is open already."""
    problem = find(session, kind, subject, variant) or Problem(
        kind=kind, subject=subject, variant=variant, text=text, opened_at=now, seen_at=now
    )
    problem.text, problem.seen_at, problem.can_pass = text, now, can_pass
    problem.run_id, problem.job = run_id or problem.run_id, job or problem.job
    session.add(problem)
    session.flush()
    attach(session, problem.id, tables)
    return problem


def report_hold(
    session: Session, hold: Hold, tables: Iterable[str], now: datetime, run_id: int, job: str
) -> Problem:
    """Report why these tables' data-through is held back."""
    problem = report(
        session,
        hold.kind,
        hold.subject,
        f"{hold.text} {hold.detail}".strip(),
        now,
        run_id,
        job=job,
        can_pass=hold.kind is not ProblemKind.SET_ASIDE,
        tables=tables,
    )
    problem.public_text = hold.text
    return problem


def attach(
    session: Session, problem_id: int, tables: Iterable[str], *, is_skipped: bool = False
) -> None:
    """Link the tables to the problem. A table that failed is never downgraded to skipped."""
    for name in tables:
        if not (is_skipped and problem_id in of_table(session, name)):
            upsert(session, TableProblem, name=name, problem_id=problem_id, is_skipped=is_skipped)


def detach(session: Session, name: str, problem_ids: Collection[int], now: datetime) -> None:
    """Unlink the table from these problems, and close those that affect no other table."""
    if not problem_ids:
        return
    links = delete(TableProblem).filter_by(name=name)
    session.exec(links.where(col(TableProblem.problem_id).in_(problem_ids)))
    has_tables = exists().where(col(TableProblem.problem_id) == Problem.id)
    emptied = update(Problem).where(col(Problem.id).in_(problem_ids), ~has_tables)
    session.exec(emptied.values(closed_at=now))


def close(session: Session, problem: Problem | None, now: datetime) -> None:
    if problem:
        problem.closed_at = now
        session.exec(delete(TableProblem).filter_by(problem_id=problem.id))


def of_table(session: Session, name: str) -> dict[int, ProblemKind]:
    """The id and kind of each open problem that is linked directly to this table."""
    found = session.connection().execute(_OF_TABLE, {"name": name})
    return {row.problem_id: row.kind for row in found}


def links(session: Session) -> list[TableProblem]:
    return list(session.exec(select(TableProblem).execution_options(populate_existing=True)))


def seen_since(session: Session, since: datetime, kinds: Collection[ProblemKind]) -> list[Problem]:
    """The problems of these kinds, open or closed, observed since then. Oldest first."""
    is_recent = col(Problem.closed_at).is_(None) | (col(Problem.closed_at) >= since)
    query = select(Problem).where(is_recent, col(Problem.kind).in_(kinds), Problem.seen_at >= since)
    return sorted(session.exec(query), key=lambda each: each.id)


def mark_alerted(session: Session, ids: Collection[int], now: datetime) -> None:
    if ids:
        session.exec(update(Problem).where(col(Problem.id).in_(ids)).values(alerted_at=now))


def about(session: Session, subject: str, limit: int) -> list[Problem]:
    """A subject's open and closed problems, newest first."""
    query = select(Problem).filter_by(subject=subject).order_by(col(Problem.id).desc())
    return list(session.exec(query.limit(limit)))


def prune(session: Session, closed_before: datetime) -> None:
    session.exec(delete(Problem).where(col(Problem.closed_at) < closed_before))
