"""Resetting a dataset's ledger when the dataset is pointed at another database.

`apply` handles a changed definition. Only a step can tell that an `env:` variable now names another
database.
"""

from contextlib import suppress

from sqlmodel import Session

from core.errors import BynineError, InputError, blaming
from core.model.definitions import Definitions
from core.steps.context import StepContext
from core.store import ledger
from core.store.workspace import Workspace


def follow(context: StepContext, dataset: str) -> None:
    """Reset the ledger if the source has moved. Call it before reading the ledger."""
    workspace = context.workspace
    current = address(workspace, context.definitions, dataset)
    with workspace.store.read() as session:
        if ledger.source_of(session, dataset) == current:
            return
    with workspace.store.write() as session:
        _confirm_definition(context, session, dataset)
        if (before := ledger.source_of(session, dataset)) != current:
            ledger.change_source(session, dataset, current)
    if before not in (None, current):
        context.log(f"'{dataset}' now comes from another database, so its ledger starts afresh.")


def confirm(context: StepContext, session: Session, dataset: str) -> None:
    """Raise if the source changed while it was read. Call it before advancing the ledger."""
    _confirm_definition(context, session, dataset)
    if has_moved(context.workspace, context.definitions, session, dataset):
        raise BynineError(
            f"Another process has just read '{dataset}' from a different database. "
            "Give every bynine process the same environment variables."
        )


def has_moved(workspace: Workspace, definitions: Definitions, session: Session, name: str) -> bool:
    with suppress(InputError):  # a dashboard with no worker need not have the variable
        current = address(workspace, definitions, name)
        return ledger.source_of(session, name) not in (None, current)
    return False


def _confirm_definition(context: StepContext, session: Session, dataset: str) -> None:
    current = context.workspace.definitions(session)
    if current.origin_of(dataset) != context.definitions.origin_of(dataset):
        raise BynineError(f"The dataset '{dataset}' was redefined while it was being read.")


def address(workspace: Workspace, definitions: Definitions, dataset: str) -> str:
    name = definitions.datasets[dataset].connection
    with blaming("connection", name):
        return workspace.source_address(definitions.connections[name])
