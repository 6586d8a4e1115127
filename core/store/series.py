"""How far each series has got: its last package for each slice."""

from collections.abc import Collection, Mapping

from sqlalchemy import BigInteger, delete, insert, update
from sqlmodel import Field, Session, SQLModel, col, select

from core.store import sync_state
from core.store.ledger import LedgerEntry
from core.store.packages import Package
from core.timing.windows import BEGINNING


class SeriesHead(SQLModel, table=True):
    """A slice's last package in a series. Kept after pruning, so that no number is reused."""

    __tablename__ = "series_head"

    series: str = Field(primary_key=True)
    slice: str = Field(primary_key=True)
    sequence: int
    last_id: int = Field(sa_type=BigInteger)


def heads(session: Session, series: str) -> dict[str, tuple[int, int]]:
    """Each slice's last sequence number and id."""
    query = select(SeriesHead.slice, SeriesHead.sequence, SeriesHead.last_id)
    return {id: (n, last) for id, n, last in session.exec(query.where(SeriesHead.series == series))}


def begun(session: Session, series: str, dataset: str) -> set[str]:
    """The slices that have had a full package of the dataset."""
    query = select(LedgerEntry.slice).where(LedgerEntry.dataset == dataset)
    query = query.where(LedgerEntry.destination == series, LedgerEntry.start == BEGINNING)
    return set(session.exec(query))


def advance(session: Session, series: str, heads: Mapping[str, tuple[int, int]]) -> None:
    """Replace the series' heads."""
    session.exec(delete(SeriesHead).where(col(SeriesHead.series) == series))
    rows = [
        {"series": series, "slice": id, "sequence": sequence, "last_id": last_id}
        for id, (sequence, last_id) in heads.items()
    ]
    session.connection().execute(insert(SeriesHead), rows)


def start_again(session: Session, series: str, slices: Collection[str]) -> None:
    """Make these slices' next package full."""
    entries = delete(LedgerEntry).where(col(LedgerEntry.destination) == series)
    session.exec(entries.where(col(LedgerEntry.slice).in_(slices)))


def end(session: Session, names: Collection[str]) -> None:
    """Forget these series, so that a new series of the same name starts afresh."""
    sync_state.forget(session, names)
    session.exec(delete(LedgerEntry).where(col(LedgerEntry.destination).in_(names)))
    session.exec(delete(SeriesHead).where(col(SeriesHead.series).in_(names)))
    ended = {"series": col(Package.series) + " (removed)", "waiting_since": None}
    session.exec(update(Package).where(col(Package.series).in_(names)).values(ended))
