"""A warehouse table as a destination."""

from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import BynineError, InputError
from core.store.ledger import EVERY
from core.store.sync_state import SyncState
from core.sync import row_versions
from core.sync.context import SyncContext
from core.sync.dated import ExtractWindows
from core.sync.destination import Destination, HeldVersions
from core.sync.diff import Diff
from core.sync.diff_query import Rows
from core.sync.source import Source
from core.sync.state import hash_sum
from core.timing.windows import BEGINNING
from core.warehouse import columns, merge, removed
from core.warehouse.base import Checksum, Warehouse
from core.warehouse.spool import Spool
from core.warehouse.target import DELETED_AT, Target

_MANY_ROWS = 100_000


class WarehouseAccess(Protocol):
    has_checks: bool  # checks run even if no row changes

    def reading(self) -> AbstractContextManager[Warehouse]: ...

    def writing(self, oldest_change: datetime | None) -> AbstractContextManager[Warehouse]:
        """Open the table's transaction. `oldest_change` is the oldest cursor that it affects."""


@dataclass(frozen=True)
class FoundTable:
    """The table's state, read before the source is opened so that no snapshot waits for it."""

    target: Target
    columns: dict[str, str]  # as the table spells them, by their names in lower case
    types: dict[str, pa.DataType]  # by the same names
    fence: int | None
    checksum: Checksum

    @classmethod
    def look(cls, warehouse: Warehouse, target: Target) -> "FoundTable":
        fence = warehouse.recorded_fence(target.table)
        schema = columns.schema_of(warehouse, target.table) or pa.schema([])
        names = {each.name.lower(): each.name for each in schema}
        types = {each.name.lower(): each.type for each in schema}
        checksum = warehouse.checksum(target) if names else Checksum(0, "")
        return cls(target, names, types, fence, checksum)


class TableDestination(Destination):
    def __init__(
        self,
        context: SyncContext,
        source: Source,
        state: SyncState,
        found: FoundTable,
        warehouse: WarehouseAccess,
        wanted: ExtractWindows,
        *,
        rewrite: bool = False,
        rebuild: bool = False,
    ) -> None:
        """`rewrite` writes every row again. `rebuild` also removes kept and marked rows."""
        super().__init__(context, source, state)
        self._found, self._target, self._warehouse = found, found.target, warehouse
        self._wanted, self._rebuild, self.name = wanted, rebuild, found.target.table
        if context.dataset.deletes == "mark" and DELETED_AT in map(str.lower, self.columns):
            raise InputError(
                f'{context.name} has a column {DELETED_AT}, so deletes cannot be "mark".'
            )
        if not state.columns:
            source.session.check_dropped(
                context.dataset, set(found.columns.values()) - {DELETED_AT}
            )
        has_other_columns = found.columns.keys() != self._target.table_columns(self.columns)
        self._is_reshaped = bool(found.columns) and (
            has_other_columns or state.columns != self.columns
        )
        if self._is_reshaped and state.columns and not wanted.is_whole:
            context.log(f"The columns of {context.name} have changed, so it is read in full.")
        self._takes_all = self._is_reshaped or (bool(found.columns) and (rewrite or rebuild))
        self.serves_all = self.can_be_equal = self.windows.slices is None
        self._rows = context.spool(source.schema)
        self._own: Spool | None = None
        self.table_rows = found.checksum.rows  # including kept and marked rows

    @property
    def windows(self) -> ExtractWindows:
        return ExtractWindows(read_at=self._wanted.read_at) if self._takes_all else self._wanted

    @property
    def keeps_deleted(self) -> bool:
        return super().keeps_deleted and not self._rebuild

    def held(self, *, own_values: bool) -> HeldVersions | None:
        dataset, found = self.context.dataset, self._found
        if not found.columns or (self._is_reshaped and not dataset.key):
            return None
        if not all(name.lower() in found.columns for name in dataset.identity_columns):
            if dataset.deletes != "remove" and not self._rebuild:
                raise BynineError(
                    f"{self.name} lacks a column of the dataset's key, so the rows that it keeps "
                    f"cannot be matched. Run `{self._rebuild_command}`."
                )
            return None
        if self._is_untouched and not own_values and (recorded := self.recorded()):
            return recorded
        key = [pa.field(name, found.types[name.lower()]) for name in dataset.identity_columns]
        schema = row_versions.schema_of(key)
        return HeldVersions(lambda _: self._own_versions(schema), schema, is_recorded=False)

    def counts(self, rows: pa.RecordBatch) -> Counter[str]:
        return Counter({EVERY: len(rows)})

    def counts_before(self) -> Counter[str]:
        if self._own is not None:
            return Counter({EVERY: self._own.rows})
        is_known = self._found.columns and self._is_as_recorded
        return Counter({EVERY: self.state.rows if is_known else self._found.checksum.rows})

    def needs_every_row(self, diff: Diff) -> bool:
        return self._takes_all or not (self.context.dataset.key or diff.is_empty)

    def receive(self, rows: Iterable[pa.RecordBatch]) -> int:
        if isinstance(rows, Spool):
            self._rows = rows
        else:
            self._rows.extend(rows)
        self.source.release()
        return self._rows.rows

    def save_versions(self, versions: Iterable[pa.RecordBatch]) -> int | None:
        """Save the versions if possible. The file only speeds up the next run, so it may fail."""
        versions = iter(versions)
        try:
            return super().save_versions(versions)
        except (OSError, pa.ArrowInvalid) as error:
            self.context.log(
                f"Row versions are not saved, so the next run reads every row: {error}"
            )
            for _ in versions:  # they are counted as they pass
                pass
            return None

    def apply(self, diff: Diff | None, counts: Counter[str], state: SyncState) -> None:
        now, checksum = self.windows.read_at, self._found.checksum
        leaving = [Rows.MOVED] if self.keeps_deleted else [Rows.MOVED, Rows.REMOVED]
        is_whole = self.windows.is_whole if diff is None else self.needs_every_row(diff)
        has_changes = diff is None or is_whole or any(map(diff.count, [Rows.WRITTEN, *leaving]))
        if not (has_changes or self._needs_transaction()):
            return
        _free_memory(counts[EVERY])
        is_known = True
        with self._warehouse.writing(self._oldest_change(diff, leaving)) as warehouse:
            if has_changes:
                # The new checksum must not cover up an edit made while the source was being read.
                is_known = is_whole or warehouse.is_unchanged(self._target, checksum)
                self._write(warehouse, diff, is_whole)
                checksum = warehouse.checksum(self._target)
            removed.prune(warehouse, self.name, now)
        self.table_rows = checksum.rows
        state.table_fence = self.context.fence
        state.table_checksum = checksum.text if is_known else None
        state.slices = {EVERY: {"shape": self.shape(), "rows": counts[EVERY]}}
        if self.context.dataset.deletes == "remove":
            if checksum.rows != counts[EVERY]:  # somebody has edited it meanwhile
                state.table_checksum = None
            if diff and self.context.dataset.key and diff.count(Rows.REMOVED):
                self.context.log(f"Removed rows are in {removed.table_for(self.name)} for 30 days.")

    def _needs_transaction(self) -> bool:
        """Whether to open a transaction though no row has changed.

        It is needed to run checks, to record the table's state, and once a day to prune the removed
        rows that have expired.
        """
        last, now = self.state.equal_at, self.windows.read_at
        is_new_day = last is None or last.date() != now.date()
        return is_new_day or self._warehouse.has_checks or not self._is_untouched

    @property
    def _is_untouched(self) -> bool:
        return self._is_as_recorded and self._found.checksum.text == self.state.table_checksum

    @property
    def _is_as_recorded(self) -> bool:
        """Whether the table's fence and the dataset's shape are those in the stored state."""
        shape = self.state.slices.get(EVERY, {}).get("shape")
        return self._found.fence == self.state.table_fence and shape == self.shape()

    @property
    def _rebuild_command(self) -> str:
        return f"bynine extract {self.context.name} --load --full --rebuild"

    def _own_versions(self, schema: pa.Schema) -> Spool:
        """Hash the table's own rows. The result is kept for later calls."""
        if self._own is not None:
            return self._own
        spelt, hasher = self._found.columns, self.source.hasher
        names = [name for name in self.columns if name.lower() in spelt]
        asked = [spelt[name.lower()] for name in names]
        is_marked = self.context.dataset.deletes == "mark" and DELETED_AT in spelt
        skips_marked = is_marked and not self._rebuild

        def live(batch: pa.RecordBatch) -> pa.RecordBatch:
            rows = batch.filter(pc.is_null(batch[DELETED_AT])) if skips_marked else batch
            return rows.select(asked).rename_columns(names)

        self.source.release()
        _free_memory(self._found.checksum.rows)
        own, scanned = self.context.spool(schema), [*asked, DELETED_AT] if skips_marked else asked
        with self._warehouse.reading() as warehouse, warehouse.scan(self.name, scanned) as scan:
            own.extend(hasher.of_destination(map(live, scan[1]), schema))
        self._own = own
        return own

    def was_edited(self) -> bool:
        """Whether the table's rows were read, and differed from what the last load left."""
        if self._own is None or self.keeps_deleted or self._rebuild or not self._is_as_recorded:
            return False
        return self.windows.heals and hash_sum(self._own) != self.state.hash_sum

    def _oldest_change(self, diff: Diff | None, leaving: list[Rows]) -> datetime | None:
        if not self.context.dataset.cursors:
            return None
        if diff is None or self.windows.start is None or self.needs_every_row(diff):
            return (self.windows.start if diff is None else None) or BEGINNING
        return diff.oldest_cursor(Rows.WRITTEN, *leaving)

    def _write(self, warehouse: Warehouse, diff: Diff | None, is_whole: bool) -> None:
        changes, keeps_absent_rows = merge.Changes(self._rows, is_whole), False
        if diff and self.context.dataset.key:
            deleted, moved = (self.context.spool(diff.key_schema) for _ in range(2))
            deleted.extend(diff.held_keys(Rows.REMOVED))
            moved.extend(diff.held_keys(Rows.MOVED))
            changes = merge.Changes(self._rows, is_whole, deleted, moved)
            has_marked = self._found.checksum.rows > self.counts_before()[EVERY]
            keeps_absent_rows = self._target.deletes != "remove" and bool(
                deleted.rows or has_marked
            )
        # Replacing allows any change of type, but would drop the rows that the source lacks.
        write = (
            merge.replace if is_whole and (self._rebuild or not keeps_absent_rows) else merge.merge
        )
        try:
            write(warehouse, self._target, changes, self.windows.read_at)
        except columns.ChangedTypeError as error:
            raise BynineError(
                f"{error} Convert the column yourself, or run `{self._rebuild_command}`, which "
                "removes the rows that the source no longer has."
            ) from error


def _free_memory(rows: int) -> None:
    """After a large read, return Arrow's unused memory, since DuckDB is about to need it."""
    if rows > _MANY_ROWS:
        pa.default_memory_pool().release_unused()
