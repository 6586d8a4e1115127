"""Records that are stored under a definition's name.

They follow the definition when it is renamed. A new definition that reuses an old name never
inherits them.
"""

from collections.abc import Iterable
from itertools import count
from typing import Any

from sqlalchemy import true
from sqlmodel import Session, col, delete, func, select, update

from core.model.alerts import AlertKind
from core.model.sources import Format
from core.store import series
from core.store.acceptances import AcceptanceRow
from core.store.alerts import Alert, Notification
from core.store.definitions import Entry
from core.store.indicators import IndicatorValue
from core.store.job_state import JobState
from core.store.ledger import LedgerEntry, catch_up_destination, step_destination, table_destination
from core.store.on_time import OnTimeResult
from core.store.packages import Package
from core.store.pending_changes import PendingChange
from core.store.requests import StoredRequest
from core.store.rollups import RollUp
from core.store.runs import Run, RunKind
from core.store.series import SeriesHead
from core.store.set_aside import SetAsideFile
from core.store.source_activity import SourceActivity
from core.store.sync_state import SyncState
from core.store.table_state import TableState

_ABOUT_SITE = col(Alert.kind).in_([AlertKind.LATE, AlertKind.AT_RISK, AlertKind.RECOVERED])
_IS_JOB_RUN = col(Run.kind).in_([RunKind.JOB, RunKind.OUTSIDE])
_PAST_JOB_RUN = _IS_JOB_RUN & col(Run.finished_at).is_not(None)
# Only package ledgers follow a slice's name. A warehouse table holds a slice's rows whether or not
# the slice is defined.
_IN_PACKAGES = ~col(LedgerEntry.destination).startswith(table_destination(""))

# For each section, the columns that hold its names, each with a filter for the rows in which it
# does.
Columns = dict[str, list[tuple[Any, Any]]]
HISTORY: Columns = {
    "sites": [
        (AcceptanceRow.site, true()),
        (OnTimeResult.site, true()),
        (Alert.subject, _ABOUT_SITE),
    ],
    "slices": [(Package.slice, true())],
    "jobs": [(Run.job, _PAST_JOB_RUN), (RollUp.job, true()), (Alert.subject, ~_ABOUT_SITE)],
    "steps": [(IndicatorValue.step, true())],
    "accounts": [(StoredRequest.requested_by, true())],
}
STATE: Columns = {
    "slices": [(LedgerEntry.slice, _IN_PACKAGES), (SeriesHead.slice, true())],
    "jobs": [(JobState.job, true())],
    "datasets": [(each.dataset, true()) for each in (LedgerEntry, SyncState, SourceActivity)],
    "steps": [
        (TableState.name, true()),  # a dbt model may have had the name
        *((each.step, true()) for each in (TableState, PendingChange, SetAsideFile)),
    ],
    "alerts": [(Notification.channel, col(Notification.sent_at).is_(None))],
}

_BATCH = 5000


def rename(session: Session, section: str, old: str, new: str) -> None:
    """Rename a definition and its records. The caller changes whatever refers to it."""
    vacate(session, section, [new])
    session.get_one(Entry, (section, old)).name = new
    _move(session, section, old, new)


def vacate(session: Session, section: str, names: Iterable[str]) -> None:
    """Free these names: delete their state, and move their history to `NAME (removed)`."""
    names = list(names)
    if ended := [each for name in names for each in _series(section, name)]:
        series.end(session, ended)
    for name in in_use(session, section, names):
        for column, rows in STATE.get(section, []):
            session.exec(delete(column.class_).where(column == name, rows))
        labels = (f"{name} (removed{f' {n}' if n > 1 else ''})" for n in count(1))
        free = (each for each in labels if not session.get(Entry, (section, each)))
        _move(session, section, name, next(n for n in free if not in_use(session, section, [n])))


def _series(section: str, name: str) -> list[str]:
    """The series named after a definition. They end with it, so a successor starts in full."""
    if section == "accounts":
        return [catch_up_destination(name, format) for format in Format]
    return [step_destination(name)] if section == "steps" else []


def _move(session: Session, section: str, old: str, new: str) -> None:
    for column, rows in HISTORY.get(section, []) + STATE.get(section, []):
        values: dict[Any, Any] = {column: new}
        if column is Alert.subject:  # its key ends with its subject
            values[Alert.key] = func.substr(Alert.key, 1, func.length(Alert.key) - len(old)) + new
        session.exec(update(column.class_).where(column == old, rows).values(values))


def in_use(session: Session, section: str, names: list[str]) -> set[str]:
    """Those of the names that have records."""
    found: set[str] = set()
    for column, rows in HISTORY.get(section, []) + STATE.get(section, []):
        for first in range(0, len(names), _BATCH):
            some = column.in_(names[first : first + _BATCH])
            found.update(session.exec(select(column).where(some, rows).distinct()))
    return found
