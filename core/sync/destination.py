"""The interface of a catch-up's destination: a warehouse table, or a series of packages."""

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

# The dataset's settings that do not affect the values of its rows.
_NOT_SHAPE = {"lookback", "reconcile", "may_be_empty", "stale_after", "shared", "connection"}


@dataclass(frozen=True)
class HeldVersions:
    """The row versions of what a destination holds."""

    # Called with the columns that are needed, or None for all. It may give others too.
    batches: Callable[[Sequence[str] | None], Iterable[pa.RecordBatch]]
    schema: pa.Schema
    is_recorded: bool  # True if from its version file, and False if hashed from its rows


class Destination(ABC):
    name: str  # as messages call it
    read_slices: Collection[str] | None = None  # if set, only these slices are read
    has_new_recipient = False  # a new recipient gets every row, while the others get changes
    may_go_by_cursor = True  # whether `reconcile` may let a run read only the cursor's window
    serves_all = True  # False if this run is for only some of its slices
    can_be_equal = True  # False for a table in a run that is for only some slices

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
        """The slices served in this run, if each has its own recipient. Otherwise None."""
        return None

    def recorded(self) -> HeldVersions | None:
        """Return the versions in the state's version file, or None if there is no usable file."""
        if self.state.version_file is None or self.is_file_damaged:
            return None
        file = self.version_file(self.state.version_file)
        return HeldVersions(file.batches, self.source.hasher.schema, is_recorded=True)

    @property
    @abstractmethod
    def windows(self) -> ExtractWindows:
        """The rows that the destination is due, and what the ledger records for them."""

    def version_file(self, fence: int) -> VersionFile:
        state = self.state
        return VersionFile(self.context.package_folder, state.destination, state.dataset, fence)

    def remove_old_versions(self, stored: SyncState) -> None:
        """Delete the version files that `stored` replaces. Call it once that state is stored."""
        if stored.version_file != self.state.version_file:
            self.version_file(self.context.fence).remove_older()

    def shape(self, *more: object) -> str:
        """Hash the columns and settings that must stay the same for the version file to hold."""
        written = self.context.dataset.written()
        defined = sorted((key, value) for key, value in written.items() if key not in _NOT_SHAPE)
        return digest(self.columns, defined, more)

    @abstractmethod
    def held(self, *, own_values: bool) -> HeldVersions | None:
        """Return the destination's row versions, or None if it has none and needs every row.

        With `own_values`, hash the destination's own rows, if it can read them.
        """

    def set_apart(self) -> Iterable[pa.RecordBatch]:
        """Versions that `held` leaves out, and that the next version file must still have."""
        return ()

    @abstractmethod
    def counts(self, rows: pa.RecordBatch) -> Counter[str]:
        """How many of these rows each recipient gets, with the total under EVERY."""

    @abstractmethod
    def counts_before(self) -> Counter[str]:
        """As `counts`, for the rows that the destination holds before the catch-up."""

    @abstractmethod
    def needs_every_row(self, diff: Diff) -> bool:
        """Whether to give it all the rows that were read, and not only those that differ."""

    @abstractmethod
    def receive(self, rows: Iterable[pa.RecordBatch]) -> int:
        """Stage the rows to write, without making them visible. Return how many there are."""

    def save_versions(self, versions: Iterable[pa.RecordBatch]) -> int | None:
        """Write the next version file. Return its fence, by which the state refers to it."""
        self.version_file(self.context.fence).write(self.source.hasher.schema, versions)
        return self.context.fence

    @abstractmethod
    def apply(self, diff: Diff | None, counts: Counter[str], state: SyncState) -> None:
        """Remove the rows that have gone, write those received, and fill in its part of `state`.

        `counts` are of the rows that the destination will then hold.
        """
