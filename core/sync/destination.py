"""What a catch-up asks of a destination. A warehouse table is one, and a series is another."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from core.model import typed_text
from core.store.sync_state import SyncState
from core.sync.context import SyncContext
from core.sync.dated import ExtractWindows
from core.sync.diff import Diff
from core.sync.source import Source, digest
from core.sync.version_file import VersionFile

# The keys of a dataset that have no bearing on what its rows hold.
_NOT_SHAPE = {"lookback", "reconcile", "may_be_empty", "stale_after", "shared", "connection"}


@dataclass(frozen=True)
class Held:
    """The row versions of what a destination holds."""

    # Called with the columns that are needed, or None for all. It may give others too.
    batches: Callable[[Sequence[str] | None], Iterable[pa.RecordBatch]]
    schema: pa.Schema
    is_recorded: bool  # they come from its version file, and not from its own values


class Destination(ABC):
    name: str  # as messages call it
    read_slices: Collection[str] | None = None  # the source's other slices do not concern it
    has_new_recipient = False  # who gets every row, while others get what has changed
    may_go_by_cursor = True  # between the comparisons that `reconcile` spaces out
    serves_all = True  # this run is not for just some of its slices
    can_be_equal = True  # a table cannot, in a run that is for only some slices

    def __init__(self, context: SyncContext, source: Source, state: SyncState) -> None:
        """`state` is the last one that was stored, or a blank one."""
        self.context, self.source, self.state = context, source, state
        self.columns = {
            each.name: typed_text.type_of(each) or str(each.type) for each in source.schema
        }
        source.session.check_dropped(context.dataset, state.columns)
        self.is_file_damaged = False

    @property
    def keeps_deleted(self) -> bool:
        return self.context.dataset.deletes == "keep"

    @property
    def counted_slices(self) -> Collection[str] | None:
        """Where each slice has a recipient of its own, the slices that are served. Else None."""
        return None

    def recorded(self) -> Held | None:
        """From the version file that its state names, unless that is of no use."""
        if self.state.version_file is None or self.is_file_damaged:
            return None
        file = self.version_file(self.state.version_file)
        return Held(file.batches, self.source.hasher.schema, is_recorded=True)

    @property
    @abstractmethod
    def windows(self) -> ExtractWindows:
        """Which rows it is due, and how that reads in the ledger."""

    def version_file(self, fence: int) -> VersionFile:
        state = self.state
        return VersionFile(self.context.package_folder, state.destination, state.dataset, fence)

    def remove_old_versions(self, stored: SyncState) -> None:
        """Once this state has been stored."""
        if stored.version_file != self.state.version_file:
            self.version_file(self.context.fence).remove_older()

    def shape(self, *more: object) -> str:
        """A digest of all that must stay the same for its version file to be of use."""
        written = self.context.dataset.written()
        defined = sorted((key, value) for key, value in written.items() if key not in _NOT_SHAPE)
        return digest(self.columns, defined, more)

    @abstractmethod
    def held(self, *, own_values: bool) -> Held | None:
        """None if it has nothing to compare with, and so takes every row.

        With `own_values`, from the rows themselves where it can read them.
        """

    def set_apart(self) -> Iterable[pa.RecordBatch]:
        """Versions that `held` leaves out, and that the next version file must still have."""
        return ()

    @abstractmethod
    def counts(self, rows: pa.RecordBatch) -> Counter[str]:
        """How many of these rows each recipient gets, with the total under EVERY."""

    @abstractmethod
    def counts_before(self) -> Counter[str]:
        """The same for the rows that it holds."""

    @abstractmethod
    def needs_every_row(self, diff: Diff) -> bool:
        """Whether to give it all the rows that were read, and not only those that differ."""

    @abstractmethod
    def receive(self, rows: Iterable[pa.RecordBatch]) -> int:
        """Take the rows to write, without showing them to anybody yet. Returns how many."""

    def save_versions(self, versions: Iterable[pa.RecordBatch]) -> int | None:
        """Write the next version file. Returns what the state calls it by."""
        self.version_file(self.context.fence).write(self.source.hasher.schema, versions)
        return self.context.fence

    @abstractmethod
    def apply(self, diff: Diff | None, counts: Counter[str], state: SyncState) -> None:
        """Remove what has gone, and write what it received. Its own part of `state` is filled in.

        `counts` are of the rows that it will then hold.
        """
