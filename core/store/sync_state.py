"""What each destination holds of each dataset, as of when, and how that is known."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Double, bindparam
from sqlmodel import Field, Session, SQLModel, col, delete, select, update

from core.store.database import upsert
from core.text import counted
from core.timing.dates import show


class SyncState(SQLModel, table=True):
    __tablename__ = "sync_state"

    dataset: str = Field(primary_key=True)
    destination: str = Field(primary_key=True)  # as the ledger names it

    # What the destination holds.
    rows: int = Field(default=0, sa_type=BigInteger)
    columns: dict[str, str] = Field(default_factory=dict, sa_type=JSON)  # the source's, with types
    # The "shape" and "rows" of each slice of a series. A table has one entry, under ledger.EVERY.
    slices: dict[str, dict[str, Any]] = Field(default_factory=dict, sa_type=JSON)
    newest_cursor: datetime | None = None
    hash_sum: int | None = Field(default=None, sa_type=BigInteger)  # of all its rows
    # The fencing token in the name of the file of row versions.
    version_file: int | None = Field(default=None, sa_type=BigInteger)
    basis: str | None = None  # how the source's server computed those versions
    # The table's fencing token and checksum when the version file was written. If either has
    # changed since, the file is stale.
    table_fence: int | None = Field(default=None, sa_type=BigInteger)
    table_checksum: str | None = None

    # The last catch-up that left the destination equal to its source.
    equal_at: datetime | None = None  # when the read began
    until: datetime | None = None  # the end of a last-N-days window; later rows wait
    found: str = ""  # what differed, in words
    seconds: float = Field(default=0, sa_type=Double)  # how long the comparison took
    verified_at: datetime | None = None  # the last comparison of values, not row versions

    def copied(self) -> "SyncState":
        return SyncState(**self.model_dump())

    def sentence(self, zone: str = "UTC") -> str:
        assert self.equal_at
        when = (
            f"up to {show(self.until, zone)}" if self.until else f"at {show(self.equal_at, zone)}"
        )
        return f"{counted(self.rows, 'row')}, equal to the source {when}: {self.found}"


# Built once, since every extract runs it.
_ONE = select(*SyncState.__table__.c).filter_by(  # type: ignore[attr-defined]
    dataset=bindparam("dataset"), destination=bindparam("destination")
)


def get(session: Session, dataset: str, destination: str) -> SyncState:
    """The stored state, or a blank one. It belongs to no session."""
    key = {"dataset": dataset, "destination": destination}
    found = session.connection().execute(_ONE, key).mappings().first()
    return SyncState(**(found or key))


def put(session: Session, state: SyncState) -> None:
    upsert(session, SyncState, **state.model_dump())


def verify_next_time(session: Session, dataset: str, destination: str) -> None:
    own = update(SyncState).filter_by(dataset=dataset, destination=destination)
    session.exec(own.values(verified_at=None))


def forget(session: Session, destinations: Collection[str]) -> None:
    session.exec(delete(SyncState).where(col(SyncState.destination).in_(destinations)))


def once_equal(session: Session, destinations: Collection[str]) -> list[SyncState]:
    """The states of those destinations that have ever been made equal to their sources."""
    wanted = col(SyncState.destination).in_(destinations) & col(SyncState.equal_at).is_not(None)
    return list(session.exec(select(SyncState).where(wanted)))
