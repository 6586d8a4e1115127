"""Making one table equal to its dataset. The rows land first, and then the ledger advances."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import BynineError, InputError
from core.model.requests import ExtractRequest
from core.model.steps import ExtractStep
from core.steps import checks, connect
from core.steps.context import Outcome, StepContext
from core.steps.extract import read, reconcile, source_identity, staleness, windows
from core.steps.extract.reconcile import Reconciliation
from core.steps.extract.windows import ExtractWindows, WindowInputs
from core.store import ledger, proofs
from core.store.ledger import EVERY, Delivered
from core.store.proofs import Proof
from core.timing.windows import BEGINNING
from core.warehouse import columns, merge, removed, watermarks
from core.warehouse.base import Warehouse
from core.warehouse.erasure import Erasure
from core.warehouse.keys import check_keys, refuse_large_removal
from core.warehouse.spool import Spool, spool
from core.warehouse.target import DELETED_AT, Target


@dataclass(frozen=True)
class Extracted:
    windows: ExtractWindows
    rows: Spool
    held: int = 0  # how many of the table's rows were compared
    found: Reconciliation | None = None


class Load:
    """One dataset, bound for one table."""

    def __init__(
        self, context: StepContext, name: str, table: str, request: ExtractRequest
    ) -> None:
        self.context, self.name, self.table, self.request = context, name, table, request
        self.dataset = context.definitions.datasets[name]
        self.target = Target.of(table, self.dataset)
        self._destination = ledger.table_destination(table)
        self._files, self._caveats = ExitStack(), read.Caveats()
        self._warnings: list[str] = []

    def run(self, *, repeated: bool, always_reconcile: bool = False) -> Outcome:
        with self._files:
            return self._caveats.added_to(self._write(self._extract(repeated, always_reconcile)))

    def run_with(self, rows: Spool, whole: ExtractWindows) -> Outcome:
        """A full load, of rows that have been read already."""
        with self._files:
            with connect.warehouse(self.context) as warehouse:
                erasure = Erasure(warehouse, self.table, self.dataset)
            self._erase(erasure)
            self._warnings = erasure.warnings(rows.schema.names)
            return self._write(Extracted(whole, rows))

    def judge(self, warehouse: Warehouse) -> checks.Judge:
        """The table's own checks hold, whoever asks for the load."""
        context, step = self.context, self.context.definitions.steps[self.table]
        assert isinstance(step, ExtractStep)
        if self.request.allow_drop:
            context = replace(context, allow_drop=True)
        return checks.Judge(context, warehouse, self.table, step.checks)

    def _extract(self, repeated: bool, always_reconcile: bool) -> Extracted:
        context, dataset, now = self.context, self.dataset, self.context.workspace.now()
        source_identity.follow(context, self.name)
        with context.workspace.store.read() as session:
            proof = proofs.get(session, self.name, self._destination)
        # The table is looked at first, so that the source never waits for the warehouse.
        with connect.warehouse(context) as warehouse:
            existing = {name.lower() for name in warehouse.columns(self.table)}
            inputs = WindowInputs(
                self.request, dataset, self._delivered(bool(existing)), now, repeated
            )
            watermark = watermarks.newest(warehouse, self.target, now) if proof else None
            if proof and watermarks.has_counter(warehouse, self.target):
                watermark, always_reconcile = now, True  # only reconciling tells what is new
            wanted = windows.for_table(inputs, context.definitions, watermark)
            erasure = Erasure(warehouse, self.table, dataset)
            if existing and (erasure.is_needed or erasure.has_other_masks):
                wanted = ExtractWindows(read_at=now)
            is_due = always_reconcile or not proof or dataset.is_due_to_reconcile(proof.at, now)
            compares = is_due if wanted.heals else dataset.rows_can_move
            held, began = None, time.monotonic()
            if (compares or wanted.slices) and not wanted.is_whole:
                held = self._held(warehouse, dataset.compared_columns)
            seconds = time.monotonic() - began
        self._erase(erasure)
        with read.session(context, dataset.connection) as source:
            schema = source.schema(dataset)
            self._warnings = erasure.warnings(schema.names)
            is_reshaped = existing != self.target.table_columns(schema.names) or (
                proof and proof.columns != proofs.digest(schema)
            )
            if existing and is_reshaped and not wanted.is_whole:
                context.log(f"The columns of {self.name} have changed, so it is read in full.")
                wanted, held = ExtractWindows(read_at=now), None
            rows = self._spool(schema)
            self._caveats.note(source, self.name, dataset, wanted)
            if held is None:
                rows.extend(read.batches(context, source, dataset, wanted))
                return Extracted(wanted, rows)
            compared = reconcile.with_source(
                context, source, dataset, wanted, held, heal=wanted.heals
            )
            found = self._files.enter_context(compared)
            found.seconds += seconds
            rows.extend(found.rows(source, wanted))
            return Extracted(wanted, rows, held.rows, found)

    def _erase(self, erasure: Erasure) -> None:
        context, dataset = self.context, self.dataset
        if erasure.loses_hashed_key and dataset.deletes != "remove" and not self.request.rebuild:
            raise BynineError(
                f"The key of {self.table} is hashed, so the rows that it keeps cannot be matched. "
                f"Mask it again, or run `bynine extract {self.name} --load --full --rebuild`."
            )
        if erasure.is_needed:
            # The source goes first, so that a misspelt `columns` erases nothing.
            with read.session(context, dataset.connection) as source:
                names, masks = source.schema(dataset).names, source.masks(dataset)
            with connect.warehouse(context) as warehouse:
                if erased := erasure.erase(warehouse, names, masks, context.workspace.home):
                    context.log(f"Erased the values of {', '.join(erased)} from {self.table}.")

    def _write(self, extracted: Extracted) -> Outcome:
        context, wanted, rows = self.context, extracted.windows, extracted.rows
        check_keys(self.dataset, rows)
        if self.dataset.deletes == "mark" and DELETED_AT in map(str.lower, rows.schema.names):
            raise InputError(f'{self.name} has a column {DELETED_AT}, so deletes cannot be "mark".')
        staleness.note(context, self.name, extracted.found.source_keys if extracted.found else rows)
        if wanted.is_whole:
            extracted = self._compare_whole(extracted)
        found = extracted.found
        changes = merge.Changes(rows, wanted.is_whole)
        if found:
            deleted, moved = self._spool(found.key_schema), self._spool(found.key_schema)
            deleted.extend(found.deleted_keys())
            moved.extend(found.moved_keys())
            changes = replace(changes, deleted=deleted, moved=moved, since=wanted.start)
        context.note_change(self.table, oldest := self._oldest_change(extracted))
        with connect.warehouse(context) as warehouse, warehouse.transaction(self.table):
            judge = self.judge(warehouse)
            gone, edits = self._apply(warehouse, extracted, changes)
            Erasure(warehouse, self.table, self.dataset).record(warehouse)
            results, table_rows = judge.judge(), merge.count(warehouse, self.target)
            context.note_change(self.table, edits.oldest)
        context.note_change(self.table, min(filter(None, (oldest, edits.oldest)), default=None))
        proof = self._proof(extracted, gone, edits.rows)
        with context.workspace.store.write() as session:
            context.confirm_lock(session)
            source_identity.confirm(context, session, self.name)
            ids = wanted.slices or [EVERY]
            added = {id: wanted.delivered(id) for id in ids}
            through = wanted.data_through(
                ledger.record(session, self.name, self._destination, added), ids
            )
            if proof:
                proofs.put(session, proof)
        said = proof.sentence() if proof else f"{rows.rows:,} loaded, and the rest not compared"
        context.log(f"{self.table}: {said}.")
        if found and gone and self.dataset.deletes == "remove":
            context.log(f"Removed rows are in {removed.table_for(self.table)} for 30 days.")
        details = (
            {"proofs": {self.table: said}, "reconcile_seconds": proof.seconds} if proof else {}
        )
        outcome = Outcome(
            rows.rows, wanted.start, wanted.end or wanted.read_at, through, details=details
        )
        outcome = replace(outcome, warnings=tuple(self._warnings))
        return checks.reported(outcome, results, table_rows)

    def _compare_whole(self, extracted: Extracted) -> Extracted:
        """Every row has been read, so all that is left to learn is which ones have gone."""
        with connect.warehouse(self.context) as warehouse:
            held = self._held(warehouse, self.dataset.identity_columns)
        if held is None or not held.rows:
            return extracted
        compared = reconcile.with_rows(
            self.context, self.dataset, extracted.windows, extracted.rows, held
        )
        return replace(extracted, held=held.rows, found=self._files.enter_context(compared))

    def _apply(
        self, warehouse: Warehouse, extracted: Extracted, changes: merge.Changes
    ) -> tuple[int, merge.Edits]:
        """Returns how many rows were removed or marked, and those edited under one cursor."""
        found, now, keeps = extracted.found, extracted.windows.read_at, self.dataset.deletes
        before, deleted = extracted.held, found.deleted if found else 0
        replaces = changes.is_whole
        if changes.is_whole and warehouse.columns(self.table):
            total = merge.count(warehouse, self.target)
            if keeps != "remove" and not self.request.rebuild:
                replaces = total == before - deleted  # no row outlives its source's
            elif not found:
                before, deleted = total, max(total - changes.rows.rows, 0)
        if keeps != "keep":
            self._refuse_large_removal(extracted, before, deleted)
        try:
            edits = merge.Edits()
            if replaces:
                merge.replace(warehouse, self.target, changes, now)
            else:
                edits = merge.merge(warehouse, self.target, changes, now)
        except columns.ChangedTypeError as error:
            rebuild = f"bynine extract {self.name} --load --full --rebuild"
            raise BynineError(
                f"{error} Convert the column yourself, or run `{rebuild}`, which removes the rows "
                "that the source no longer has."
            ) from error
        return found.removed if found else deleted, edits

    def _oldest_change(self, extracted: Extracted) -> datetime | None:
        wanted, found = extracted.windows, extracted.found
        if self.dataset.cursor is None:
            return None
        if wanted.start is None or (extracted.rows.rows and not (found and wanted.heals)):
            return wanted.start or BEGINNING
        return found.oldest_cursor() if found else None

    def _refuse_large_removal(self, extracted: Extracted, before: int, deleted: int) -> None:
        """A source that shrinks this much is far more often at fault than telling the truth."""
        request, found, wanted = self.request, extracted.found, extracted.windows
        is_allowed = self.context.allow_drop or request.allow_drop or request.rebuild
        if not deleted or is_allowed or self.dataset.may_be_empty:
            return
        is_all_read = wanted.start is None and wanted.end is None
        if (is_all_read and not extracted.rows.rows) or (found and not found.source_keys.rows):
            if not request.allow_empty:
                raise BynineError(
                    f"The source has no rows for {self.name}, but {self.table} has, so nothing was "
                    "changed. If the source really is empty, repeat with --allow-drop, or set "
                    "may_be_empty on the dataset."
                )
        else:
            refuse_large_removal(self.table, before, deleted)

    def _proof(self, extracted: Extracted, gone: int, edited: int) -> Proof | None:
        """None unless every row of the source is accounted for."""
        wanted, found = extracted.windows, extracted.found
        if not wanted.is_whole and (found is None or wanted.slices or not wanted.heals):
            return None
        proof = Proof(
            dataset=self.name,
            destination=self._destination,
            at=wanted.read_at,
            until=wanted.end,
            columns=proofs.digest(extracted.rows.schema),
            rows=extracted.rows.rows,
            removed=gone,
        )
        if found and not wanted.is_whole:
            proof.rows, proof.late = found.rows_afterwards, found.late
            proof.changed = found.changed + edited
            proof.seconds = round(found.seconds, 3)
        return proof

    def _held(self, warehouse: Warehouse, names: list[str]) -> Spool | None:
        """These columns of the table's live rows. None if it has no key to go by."""
        spelt = {name.lower(): name for name in warehouse.columns(self.table)}
        if not self.dataset.key or not all(name.lower() in spelt for name in names):
            if spelt and self.dataset.deletes != "remove" and not self.request.rebuild:
                raise BynineError(
                    f"{self.table} lacks a column of the dataset's key, so the rows that it keeps "
                    f"cannot be matched. Run `bynine extract {self.name} --load --full --rebuild`."
                )
            return None
        marks = self.dataset.deletes == "mark" and DELETED_AT in spelt and not self.request.rebuild
        columns = [spelt[name.lower()] for name in names]
        with warehouse.scan(self.table, [*columns, *[DELETED_AT] * marks]) as (schema, batches):
            held = self._spool(
                pa.schema(schema.field(c).with_name(n) for c, n in zip(columns, names, strict=True))
            )
            for batch in batches:
                live = batch.filter(pc.is_null(batch[DELETED_AT])) if marks else batch
                held.add(live.select(columns).rename_columns(names))
        return held

    def _delivered(self, exists: bool) -> Delivered:
        store = self.context.workspace.store
        with store.read() as session:
            delivered = ledger.delivered(session, self.name, self._destination)
        if exists or not delivered.by_slice:
            return delivered
        with store.write() as session:  # what was delivered went with the table
            self.context.confirm_lock(session)
            ledger.forget(session, self.name, self._destination, list(delivered.by_slice))
        return Delivered({})

    def _spool(self, schema: pa.Schema) -> Spool:
        return self._files.enter_context(spool(self.context.workspace.home, schema))
