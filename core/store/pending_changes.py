"""How far back each step's inputs have changed since it last succeeded. This sets its window."""

from collections.abc import Collection
from datetime import datetime

from sqlmodel import Field, Session, SQLModel

from core.model.definitions import Definitions


class PendingChange(SQLModel, table=True):
    """A step's unprocessed input changes. Each instant is the oldest cursor among changed rows."""

    __tablename__ = "pending_change"

    step: str = Field(primary_key=True)
    noted: datetime | None = None  # changes since the step last started
    taken: datetime | None = None  # changes from before that start; kept until the step succeeds


def note(
    session: Session,
    definitions: Definitions,
    table: str,
    since: datetime,
    except_steps: Collection[str] = (),
) -> None:
    """Tell the table's readers that its rows changed back to this cursor. This is idempotent."""
    for step in definitions.graph.change_readers.get(table, ()):
        if step in except_steps:
            continue
        row = session.get(PendingChange, step) or PendingChange(step=step)
        row.noted = min(row.noted or since, since)
        session.add(row)


def take(session: Session, definitions: Definitions, step: str) -> datetime | None:
    """How far back a starting step must reach. Changes noted from now on go to its next run."""
    if not (row := _of(session, definitions, step)):
        return None
    row.taken, row.noted = min(filter(None, (row.taken, row.noted)), default=None), None
    return row.taken


def pass_on(session: Session, definitions: Definitions, step: str) -> None:
    """Once a step has succeeded, pass the changes that it took on to its own readers."""
    if (row := _of(session, definitions, step)) and row.taken:
        note(session, definitions, step, row.taken)
        row.taken = None


def _of(session: Session, definitions: Definitions, step: str) -> PendingChange | None:
    graph = definitions.graph
    is_reader = any(step in graph.change_readers.get(table, ()) for table in graph.inputs[step])
    return session.get(PendingChange, step) if is_reader else None
