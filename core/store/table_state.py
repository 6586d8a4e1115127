"""Each table's last build and data-through. What blocks a table is in `problems`."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Column, bindparam
from sqlmodel import Field, Session, SQLModel, col, select, update


class TableState(SQLModel, table=True):
    """A table's last successful build, by any job. It is kept when runs are pruned."""

    __tablename__ = "table_state"

    name: str = Field(primary_key=True)
    step: str  # the same as its name, unless the step builds several tables
    run_id: int
    started_at: datetime
    finished_at: datetime
    data_through: datetime | None = None
    window_end: datetime | None = None
    definition_hash: str | None = None
    rows: int | None = Field(default=None, sa_type=BigInteger)
    evidence: str | None = None  # what its last comparison with the source found. For admins
    # The time of its source's newest row, if the source is quieter than usual but not yet stale.
    quiet_since: datetime | None = None
    # `[name, type]` pairs, by table or dataset. For an extract, they are the source's.
    columns: dict[str, Any] | None = Field(default=None, sa_column=Column(JSON(none_as_null=True)))


_AMONG = col(TableState.name).in_(bindparam("names", expanding=True))
_THROUGH = select(TableState.name, TableState.data_through).where(_AMONG)
_HASH = select(TableState.definition_hash).filter_by(name=bindparam("name"))
_TIMES = select(TableState.started_at, TableState.finished_at).filter_by(name=bindparam("name"))


def of_tables(session: Session, names: Collection[str] | None = None) -> dict[str, TableState]:
    """The states of these tables, or of all. A table that was never built has none."""
    query = select(TableState).execution_options(populate_existing=True)
    if names is not None:
        query = query.where(col(TableState.name).in_(names))
    return {each.name: each for each in session.exec(query)}


def parts_of(session: Session, step: str) -> list[str]:
    """The tables that the step last built, besides the one of its own name."""
    query = select(TableState.name).where(TableState.step == step, TableState.name != step)
    return list(session.exec(query))


def last_seconds(session: Session, name: str) -> float:
    """How many seconds the table's last successful build took, or 0 if it has had none."""
    found = session.connection().execute(_TIMES, {"name": name}).first()
    return (found[1] - found[0]).total_seconds() if found else 0


def last_hash(session: Session, name: str) -> str | None:
    """The hash of the definition that the table was last built from."""
    return session.connection().scalar(_HASH, {"name": name})


def tables_through(session: Session, names: Collection[str]) -> list[datetime | None]:
    """Each table's data-through; None where it is not known."""
    known = dict(session.exec(_THROUGH, params={"names": list(names)}).all()) if names else {}
    return [known.get(name) for name in names]


def all_through(session: Session) -> dict[str, datetime | None]:
    """The data-through of every table that has been built."""
    return dict(session.exec(select(TableState.name, TableState.data_through)).all())


def quiet(session: Session) -> dict[str, datetime]:
    """The time of the newest row of each table whose source is quieter than usual."""
    query = select(TableState.name, TableState.quiet_since)
    found = session.exec(query.where(col(TableState.quiet_since).is_not(None)))
    return {name: since for name, since in found if since}


def hold_back(session: Session, names: Collection[str], through: datetime | None) -> None:
    """Lower these tables' data-through to this instant, or to unknown."""
    rows = update(TableState).where(col(TableState.name).in_(names))
    if through is not None:
        rows = rows.where(col(TableState.data_through) > through)
    session.exec(rows.values(data_through=through))


def mark_quiet(session: Session, names: Collection[str], since: datetime) -> None:
    session.exec(
        update(TableState).where(col(TableState.name).in_(names)).values(quiet_since=since)
    )
