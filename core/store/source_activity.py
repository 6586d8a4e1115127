"""When each dataset's rows last changed, as its extracts have seen."""

from collections.abc import Collection, Mapping
from datetime import datetime
from hashlib import sha256

from sqlalchemy import JSON, bindparam
from sqlmodel import Field, Session, SQLModel, col, select, update

from core.model.definitions import Definitions


class SourceActivity(SQLModel, table=True):
    __tablename__ = "source_activity"

    dataset: str = Field(primary_key=True)
    origin: str  # a hash of the dataset's source, to notice when it is pointed at another
    first_read_at: datetime
    newest: datetime | None = None  # its newest cursor, or else when a change was last seen
    hours: list[int] = Field(sa_type=JSON)  # sorted hours since 1970 in which a row changed
    has_cursor: bool = False  # whether `newest` is a time that the source gave
    hidden_lag: str | None = None  # why its server is a replica whose lag cannot be seen


_CLEAR_HIDDEN_LAG = (
    update(SourceActivity)
    .where(col(SourceActivity.dataset) == bindparam("name"))
    .where(col(SourceActivity.hidden_lag).is_not(None))
    .values(hidden_lag=None)
)


def of_datasets(
    session: Session, definitions: Definitions, datasets: Collection[str], now: datetime
) -> list[SourceActivity]:
    """Each dataset's activity row, in the session. It is reset if the source has changed."""
    query = select(SourceActivity).where(col(SourceActivity.dataset).in_(datasets))
    query = query.execution_options(populate_existing=True)
    stored, found = {each.dataset: each for each in session.exec(query)}, []
    for name in datasets:
        origin = sha256(repr(definitions.origin_of(name)).encode()).hexdigest()[:16]
        row = stored.get(name)
        if row is None or row.origin != origin:
            blank = SourceActivity(dataset=name, origin=origin, first_read_at=now, hours=[])
            row = row.sqlmodel_update(blank.model_dump()) if row else blank
            session.add(row)
        found.append(row)
    return found


def set_hidden_lag(
    session: Session,
    definitions: Definitions,
    datasets: Collection[str],
    reasons: Mapping[str, str],
    now: datetime,
) -> None:
    """Store each dataset's reason for a hidden lag, and clear it where `reasons` has none."""
    if seen := [{"name": name} for name in datasets if name not in reasons]:
        session.connection().execute(_CLEAR_HIDDEN_LAG, seen)
    if hidden := [name for name in datasets if name in reasons]:
        for row in of_datasets(session, definitions, hidden, now):
            row.hidden_lag = reasons[row.dataset]
