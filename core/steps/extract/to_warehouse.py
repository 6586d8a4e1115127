"""Loading a dataset into a warehouse table.

`core.sync` does the catch-up. The rows are committed first, and only then is the store updated.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime

from core import sources
from core.errors import BynineError
from core.model.requests import ExtractRequest
from core.model.steps import ExtractStep
from core.steps import checks, connect
from core.steps.context import Outcome, StepContext
from core.steps.extract import read, source_identity, syncing
from core.store import check_samples, hidden_copies, ledger, sync_state
from core.store.ledger import EVERY, Delivered
from core.sync import comparison, dated
from core.sync.catch_up import Result, catch_up
from core.sync.dated import WindowInputs
from core.sync.diff import Difference
from core.sync.source import Source
from core.sync.table import FoundTable, TableDestination
from core.warehouse import old_spellings
from core.warehouse.base import Warehouse
from core.warehouse.erasure import Erasure
from core.warehouse.target import Target


class Load:
    """One load of one dataset into one table. An instance is used only once."""

    def __init__(
        self, context: StepContext, name: str, table: str, request: ExtractRequest
    ) -> None:
        self._context, self._name, self._table, self._request = context, name, table, request
        self._dataset = context.definitions.datasets[name]
        self._destination = ledger.table_destination(table)
        self._sync = syncing.context_for(context, name, request)
        self._caveats = read.Caveats()
        step = context.definitions.steps[table]
        assert isinstance(step, ExtractStep)
        self._checks, self.has_checks = step.checks, bool(step.checks.names)
        self._check_results: list[checks.CheckResult] = []
        self.differences: list[Difference] = []  # filled by `compare`, and by `run` with `verify`
        self.source_rows = 0

    def run(self, *, repeated: bool, verify: bool = False) -> Outcome:
        context = self._context
        source_identity.follow(context, self._name)
        with self._sync.cleanup:
            table = self._open(repeated, erase=True)
            result = catch_up(table, verify=verify)
            through = self._record(table, result)
            table.remove_old_versions(result.state)
            syncing.note_activity(context, table, result)
            was_edited = table.was_edited()
            if verify:
                self.source_rows = result.read.rows
                self.differences = comparison.mended(table, result.comparison, result.read)
        windows = table.windows
        outcome = Outcome(
            result.read.rows if windows.is_whole or not windows.heals else result.rows,
            windows.start,
            windows.end or windows.read_at,
            through,
            details=syncing.details(context, {self._table: result}),
            warnings=tuple(self._erasure.warnings(list(table.columns))),
        )
        if was_edited and not verify:
            warning = (
                f"Rows of {self._table} had been changed by something other than its load. "
                "They equal the source's again."
            )
            details = outcome.details | {"drift": {self._table: warning}}
            outcome = replace(outcome, details=details, warnings=(*outcome.warnings, warning))
        outcome = checks.reported(outcome, self._check_results, table.table_rows)
        return self._caveats.added_to(outcome)

    def compare(self) -> None:
        """Fill in `differences`, and change nothing."""
        with self._sync.cleanup:
            table = self._open(repeated=False, erase=False)
            self.source_rows, self.differences = comparison.differences(table)

    def reading(self) -> AbstractContextManager[Warehouse]:
        return connect.warehouse(self._context)

    @contextmanager
    def writing(self, oldest_change: datetime | None) -> Iterator[Warehouse]:
        """Open the table's transaction. Its step's checks apply, whoever asked for the load."""
        context = self._context
        allowed = replace(context, allow_drop=context.allow_drop or self._request.allow_drop)
        context.note_change(self._table, oldest_change)
        with connect.warehouse(context) as warehouse, warehouse.transaction(self._table):
            checker = checks.TableChecker(allowed, warehouse, self._table, self._checks)
            yield warehouse
            self._erasure.record(warehouse)
            self._check_results = checker.check()
        context.note_change(self._table, oldest_change)

    def _open(self, repeated: bool, *, erase: bool) -> TableDestination:
        context, dataset, now = self._context, self._dataset, self._context.workspace.now()
        target = Target.of(self._table, dataset)
        with connect.warehouse(context) as warehouse:
            found = FoundTable.look(warehouse, target)
            self._erasure = erasure = Erasure(warehouse, self._table, dataset)
            self._sync.as_stored = warehouse.text_forms.as_scanned
        with context.workspace.store.read() as session:
            state = sync_state.get(session, self._name, self._destination)
            delivered = ledger.delivered(session, self._name, self._destination)
        is_rewritten = erase and self._erase(erasure)
        if erase and found.columns and not state.columns:  # an earlier version may have loaded it
            self._respell()
            is_rewritten = True
        if is_rewritten:
            with connect.warehouse(context) as warehouse:
                found = FoundTable.look(warehouse, target)
        if erase and delivered.by_slice and not found.columns:
            self._forget(delivered)  # the table is gone, so its ledger no longer holds
        delivered = delivered if found.columns else Delivered({})
        inputs = WindowInputs(self._request, dataset, delivered, now, repeated, state.newest_cursor)
        wanted = dated.for_table(inputs, context.definitions)

        @contextmanager
        def connected() -> Iterator[sources.Session]:
            with read.session(context, dataset.connection) as session:
                yield session
                self._caveats.note(session, self._name, dataset, table.windows)

        table = TableDestination(
            self._sync,
            Source(self._sync, connected),
            state,
            found,
            self,
            wanted,
            rewrite=erasure.is_needed or erasure.has_other_masks,
            rebuild=self._request.rebuild,
        )
        return table

    def _erase(self, erasure: Erasure) -> bool:
        """Erase columns that are now excluded or masked. Returns whether there were any."""
        context, dataset, table = self._context, self._dataset, self._table
        if erasure.loses_hashed_key and dataset.deletes != "remove" and not self._request.rebuild:
            raise BynineError(
                f"The key of {table} is hashed, so the rows that it keeps cannot be matched. "
                f"Mask it again, or run `bynine extract {self._name} --load --full --rebuild`."
            )
        if not erasure.is_needed:
            return False
        # Check the source first, so that a misspelt `columns` fails before it erases anything.
        with read.session(context, dataset.connection) as source:
            names, masks = source.schema(dataset).names, source.masks(dataset)
        with connect.warehouse(context) as warehouse:
            if erased := erasure.erase(warehouse, names, masks, context.workspace.home):
                context.log(f"Erased the values of {', '.join(erased)} from {table}.")
        with context.workspace.store.write() as session:
            check_samples.erase(session, context.definitions, [table])
            source_identity.confirm(context, session, self._name)
            hidden_copies.clear(session, table)
        return True

    def _respell(self) -> None:
        with read.session(self._context, self._dataset.connection) as source:
            columns = source.columns(self._dataset)
        with connect.warehouse(self._context) as warehouse:
            old_spellings.respell(warehouse, self._table, columns)

    def _forget(self, delivered: Delivered) -> None:
        with self._context.workspace.store.write() as session:
            self._context.confirm_lock(session)
            ledger.forget(session, self._name, self._destination, list(delivered.by_slice))

    def _record(self, table: TableDestination, result: Result) -> datetime | None:
        """Store the state, and advance the ledger. Returns the table's data-through."""
        windows = table.windows
        ids = windows.slices or [EVERY]
        with self._context.workspace.store.write() as session:
            self._context.confirm_lock(session)
            source_identity.confirm(self._context, session, self._name)
            sync_state.put(session, result.state)
            hidden_copies.clear(session, self._table)
            added = {id: windows.delivered(id) for id in ids}
            after = ledger.record(session, self._name, self._destination, added)
        return windows.data_through(after, ids)
