"""The warehouse, as a step reaches it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from core.steps.context import StepContext
from core.transfer.warehouse import embedded_file, opened
from core.transfer.warehouse.base import Holder, Warehouse


@contextmanager
def warehouse(context: StepContext) -> Iterator[Warehouse]:
    """A connection that stops when the step must, and commits only while it has its hold."""
    with (
        opened(context.workspace.warehouse_url, _holder(context)) as connection,
        context.stop.interrupting(connection.interrupt),
    ):
        yield connection


def lent(context: StepContext) -> AbstractContextManager[None]:
    """Inside this block, a program that the step starts gets its turn at a DuckDB file."""
    path = embedded_file(context.workspace.warehouse_url)
    if path is None or not path.exists():
        return nullcontext()
    from core.transfer.warehouse import duck_file

    return duck_file.shared(path).lent(_holder(context))


def _holder(context: StepContext) -> Holder:
    def confirm() -> None:
        with context.workspace.store.read() as session:
            context.confirm_hold(session)

    return Holder(context.fence, context.stop.check, confirm, context.log)
