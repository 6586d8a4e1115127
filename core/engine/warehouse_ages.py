"""Copying each table's data-through to `_bynine_tables`, so that reports can show their age.

Data-through is known only once a step has been recorded, so the copy comes a moment after the
table's own commit.
"""

import threading
import time
from contextlib import suppress

from core import warehouse
from core.engine.attempt import Attempt
from core.errors import log_errors
from core.model.lineage import lineage_of
from core.model.steps import ExtractStep, SelectStep, SqlStep
from core.steps import connect, source_tables
from core.store import locks, table_state, warehouse_tables
from core.store.workspace import Workspace
from core.warehouse import ownership
from core.warehouse.base import WriterLease

_EVERY_SECONDS = 1
_WAIT_SECONDS = 3  # for a DuckDB file that another program has, or for a lock


class WarehouseAges:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._is_behind, self._copied_at = False, time.monotonic()

    def after_step(self, done: Attempt, following: Attempt | None) -> None:
        """Copy the ages once a step is recorded. Consecutive small steps share one copy."""
        work = done.run.parsed_request or done.definition
        written = work and source_tables.written_by(done.definitions, done.step.step, work)
        is_in_a_row = following is not None and self._can_wait_for(following)
        with self._lock:
            self._is_behind = self._is_behind or bool(written or done.committed)
            is_recent = time.monotonic() - self._copied_at < _EVERY_SECONDS
            if self._is_behind and not (is_in_a_row and is_recent):
                # A failed copy leaves older ages in place, and the next copy covers every table.
                with log_errors("Copying data-through to the warehouse"), suppress(TimeoutError):
                    self._copy()
                self._is_behind, self._copied_at = False, time.monotonic()

    def _can_wait_for(self, following: Attempt) -> bool:
        """Whether the copy may come after this step. A command, say, may refresh a report."""
        step = following.definition
        if isinstance(step, SelectStep | SqlStep) and ownership.TABLES not in step.query.lower():
            with self._workspace.store.read() as session:
                return table_state.last_seconds(session, following.step.step) < _EVERY_SECONDS
        return isinstance(step, ExtractStep)

    def _copy(self) -> None:
        workspace, deadline = self._workspace, time.monotonic() + _WAIT_SECONDS
        with workspace.store.read() as session:
            # Skip tables that are being written: their rows are locked, and they are copied when
            # their own steps end.
            tables = warehouse_tables.fences(session).keys() - locks.locked(session)
            names = [
                n for n in lineage_of(workspace.definitions(session)).step_of if n.lower() in tables
            ]
            known = table_state.all_through(session)
            through = {name: known.get(name) for name in names}
        url = workspace.warehouse_url
        file = warehouse.embedded_file(url)
        if not through or (file and not file.exists()):
            return

        def give_up() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        lease = WriterLease(check=give_up, owner=connect.owner(workspace))
        with warehouse.opened(url, lease) as opened:
            deadline = time.monotonic() + _WAIT_SECONDS
            ownership.set_data_through(opened, through)
