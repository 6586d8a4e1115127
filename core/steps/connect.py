"""Opening the warehouse for a step, under the step's lock and fencing token."""

import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from core.errors import blaming
from core.model.definitions import Definitions
from core.steps.context import StepContext
from core.store.workspace import Workspace
from core.warehouse import embedded_file, opened
from core.warehouse.base import Warehouse, WriterLease
from core.warehouse.ownership import Owner


@contextmanager
def warehouse(context: StepContext) -> Iterator[Warehouse]:
    """Open a connection that stops with the step, and commits only while the step has its lock."""
    with ExitStack() as stack:
        with blaming("warehouse", "warehouse"):
            url = context.workspace.warehouse_of(context.definitions)
            connection = stack.enter_context(opened(url, lease(context)))
        with context.stop.interrupting(connection.interrupt):
            yield connection


def released(context: StepContext) -> AbstractContextManager[Callable[[], None]]:
    """Release a DuckDB file during the block, so that a program the step starts can open it.

    Yields a function to call regularly, which stops bynine from taking the file back early.
    """
    path = embedded_file(context.workspace.warehouse_of(context.definitions))
    if path is None or not path.exists():
        return nullcontext(lambda: None)
    from core.warehouse.duckdb import file as duck_file

    return duck_file.shared(path).released(lease(context))


def lease(context: StepContext) -> WriterLease:
    def confirm() -> None:
        with context.workspace.store.read() as session:
            context.confirm_lock(session)

    return WriterLease(
        fence=context.fence,
        check=context.stop.check,
        confirm=confirm,
        log=context.log,
        committed=context.committed,
        owner=owner(context.workspace, context.definitions),
        run=context.run_id,
        take_over=context.take_over,
        dbt_views=context.definitions.graph.dbt_views,
    )


def owner(workspace: Workspace, definitions: Definitions | None = None) -> Owner:
    """The workspace as its warehouse knows it. Do not call this while writing to the store."""
    home = f"{socket.gethostname()}:{workspace.home}"
    branch, began = workspace.instance
    if not (definitions or workspace.definitions()).warehouse.url:
        # The default warehouse is in the folder, so a copy of the folder has its own.
        return Owner(workspace.id, home, workspace.is_upgraded)
    return Owner(workspace.id, home, workspace.is_upgraded, branch, f"{began:019d}")
