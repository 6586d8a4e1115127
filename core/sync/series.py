"""A series of packages as a destination: each slice gets the rows that its recipient lacks."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from core import sources
from core.model.definitions import Definitions
from core.model.requests import ExtractKind
from core.packages import manifest
from core.packages.manifest import DELETED_AT
from core.store.ledger import EVERY
from core.store.sync_state import SyncState
from core.sync import dated
from core.sync.context import SyncContext
from core.sync.dated import ExtractWindows, WindowInputs
from core.sync.destination import Destination, HeldVersions
from core.sync.diff import Diff
from core.sync.diff_query import Rows
from core.sync.source import Source, digest
from core.sync.version_file import DamagedVersionsError


class Packages(Protocol):
    """The packages that are being made, one for each slice that is served."""

    def write(
        self,
        name: str,
        windows: ExtractWindows,
        schema: pa.Schema,
        batches: Iterable[pa.RecordBatch],
    ) -> int: ...

    def write_deleted(
        self, name: str, schema: pa.Schema, keys: Iterable[pa.RecordBatch]
    ) -> None: ...


class SeriesDestination(Destination):
    """One dataset of a series. Nothing reaches a recipient until the step commits the packages."""

    def __init__(
        self,
        context: SyncContext,
        source: Source,
        state: SyncState,
        inputs: WindowInputs,
        definitions: Definitions,
        addresses: Mapping[str, str],
        packages: Packages | None,
    ) -> None:
        """`addresses` say where each slice's packages are sent. Comparing needs no `packages`."""
        super().__init__(context, source, state)
        self._inputs, self._definitions, self._packages = inputs, definitions, packages
        self.name, declared = context.name, definitions.delivered_slices
        self._served = set(inputs.request.slices or declared)
        self._is_split = bool(context.dataset.slice_column and definitions.slices)
        common = self.shape(inputs.request.format.value, self._is_split)
        self._shapes = {
            id: digest(common, each.zone, addresses.get(id)) for id, each in declared.items()
        }
        self.serves_all = self._served >= state.slices.keys() & declared.keys()
        if self._is_split and inputs.request.slices and context.dataset.deletes == "remove":
            self.read_slices = self._served  # a move to another slice is then like a deletion

    @property
    def counted_slices(self) -> Collection[str] | None:
        return self._served if self._is_split else None

    @property
    def windows(self) -> ExtractWindows:
        inputs = replace(self._inputs, newest_cursor=self.state.newest_cursor)
        return dated.for_packages(inputs, self._definitions, self._carrying_on)

    def held(self, *, own_values: bool) -> HeldVersions | None:
        """Return the recorded versions of what was sent, since a recipient cannot be read."""
        carrying_on, recorded = self._carrying_on, self.recorded()
        starting = self._served - carrying_on
        self.has_new_recipient = bool(starting)
        self.may_go_by_cursor = self._inputs.repeated and not starting
        if recorded is None or starting == self._served:
            return None
        if not self._is_split or not (starting or self._inputs.request.slices):
            return recorded

        def batches(columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
            for batch in recorded.batches(None):
                if self._inputs.request.slices:
                    yield batch.filter(self._is_of(carrying_on & self._served, batch))
                else:  # keep the rows of undeclared slices, or they would always seem new
                    yield batch.filter(pc.invert(self._is_of(starting, batch)))

        return HeldVersions(batches, recorded.schema, is_recorded=True)

    def set_apart(self) -> Iterator[pa.RecordBatch]:
        waiting, recorded = self._carrying_on - self._served, self.recorded()
        if not (waiting and recorded and self._is_split):
            return
        try:
            for batch in recorded.batches(None):
                yield batch.filter(self._is_of(waiting, batch))
        except DamagedVersionsError:
            self.is_file_damaged = True  # so those slices will start again in full

    def counts(self, rows: pa.RecordBatch) -> Counter[str]:
        if not self._is_split:
            return Counter({EVERY: len(rows)})
        ids, numbers = pc.value_counts(self._slice_ids(rows)).flatten()
        found = zip(ids.to_pylist(), numbers.to_pylist(), strict=True)
        counts = Counter({id: count for id, count in found if id in self._served})
        return counts + Counter({EVERY: counts.total()})

    def counts_before(self) -> Counter[str]:
        state = self.state
        begun = {id for id in self._served if self._inputs.delivered.complete_through(id)}
        if not (self._is_split and state.slices):
            return Counter({EVERY: state.rows if begun == self._served else 0})
        counts = Counter({id: state.slices[id]["rows"] for id in begun & state.slices.keys()})
        return counts + Counter({EVERY: counts.total()})

    def needs_every_row(self, diff: Diff) -> bool:
        return False

    def receive(self, rows: Iterable[pa.RecordBatch]) -> int:
        assert self._packages
        return self._packages.write(self.name, self.windows, self.source.schema, rows)

    def save_versions(self, versions: Iterable[pa.RecordBatch]) -> int | None:
        """Also flush the file.

        Losing it forces a full package, which drops kept and marked rows.
        """
        fence = super().save_versions(versions)
        manifest.flush(self.version_file(self.context.fence).path)
        return fence

    def apply(self, diff: Diff | None, counts: Counter[str], state: SyncState) -> None:
        if diff:
            self._write_deleted(diff)
        # A shared dataset has one set of versions, so every slice must be at the same package.
        waiting = self._carrying_on - self._served if self._is_split else set()
        state.slices = {id: self.state.slices[id] for id in waiting} | {
            id: {"shape": self._shapes[id], "rows": counts[id if self._is_split else EVERY]}
            for id in self._served
        }

    @property
    def _carrying_on(self) -> set[str]:
        """The slices, served now or not, that can be sent changes and need no full package."""
        if self._inputs.kind is ExtractKind.FULL or self.recorded() is None:
            return set()
        found = {
            id
            for id, each in self.state.slices.items()
            if each["shape"] == self._shapes.get(id) and self._inputs.delivered.complete_through(id)
        }
        return found if self._is_split or self._served <= found else set()

    def _write_deleted(self, diff: Diff) -> None:
        dataset, marks = self.context.dataset, self.context.dataset.deletes == "mark"
        identity = pa.schema(map(self.source.schema.field, dataset.identity_columns))
        schema = pa.schema(map(identity.field, dataset.key)) if self._is_split else identity
        # A row that left the slice is removed whatever `deletes` says, so it has no deletion time.
        times: dict[Rows, datetime | None] = {Rows.MOVED: None}
        if not self.keeps_deleted:
            times[Rows.REMOVED] = self._inputs.now

        def keys() -> Iterator[pa.RecordBatch]:
            for which, at in times.items():
                for batch in diff.keys(which):
                    stamps = pa.repeat(pa.scalar(at, sources.INSTANT), len(batch))
                    yield batch.cast(identity).append_column(DELETED_AT, stamps)

        if marks:
            schema = schema.append(pa.field(DELETED_AT, sources.INSTANT))
        assert self._packages
        self._packages.write_deleted(self.name, schema, keys())

    def _slice_ids(self, rows: pa.RecordBatch) -> pa.Array:
        return sources.slice_ids(rows, self.context.dataset, self._definitions.slices)

    def _is_of(self, ids: Collection[str], rows: pa.RecordBatch) -> pa.Array:
        return pc.is_in(self._slice_ids(rows), pa.array(list(ids), pa.string()))
