"""One pass over each dataset, and a folder of files for each slice."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from core.model.sources import Format
from core.packages import manifest
from core.packages.folders import slice_folder
from core.packages.local_time import LocalTime
from core.packages.split import SliceIds, SliceSpool, by_slice, overlapped, rechunked
from core.packages.tables import PackageTable
from core.packages.writers import writer_of

# Up to this many slices, Parquet is written while the source is read. More would make tiny row
# groups and many open files, so their rows wait in a spool, as those of other formats do.
MAX_DIRECT = 8

Sink = Callable[[list[str], pa.RecordBatch], None]


@dataclass(frozen=True)
class Added:
    """A dataset that has been read."""

    local_time: LocalTime
    rows: dict[str, int]  # by slice
    spool: SliceSpool | None


@dataclass(frozen=True)
class _Deleted:
    rows: Counter[str]  # by slice
    spool: SliceSpool


class Packager:
    def __init__(
        self, folder: Path, format: Format, zones: Mapping[str, str], check_stop: Callable[[], None]
    ) -> None:
        """`zones` has the zone of each slice that gets a package."""
        self._folder, self._zones, self._check_stop = folder, zones, check_stop
        self._writer = writer_of(format)
        self.is_direct = format is Format.PARQUET and len(zones) <= MAX_DIRECT
        self.added: dict[str, Added] = {}
        self._deleted: dict[str, _Deleted] = {}
        self.folders = {id: folder / slice_folder(id) for id in zones}
        for each in self.folders.values():
            each.mkdir()

    def add(
        self,
        dataset: str,
        schema: pa.Schema,
        batches: Iterable[pa.RecordBatch],
        slice_ids: SliceIds | None,
        zone_column: str | None,
    ) -> Added:
        """Read a dataset to its end. Without `slice_ids`, every slice gets every row."""
        local_time = LocalTime(dataset, schema, zone_column)
        self._writer.check(dataset, local_time.schema, 0)
        rows, spool = dict.fromkeys(self._zones, 0), None

        def partition(chunk: pa.RecordBatch, sink: Sink) -> None:
            for ids, piece in self._pieces(chunk, slice_ids):
                sink(ids, piece)
                for id in ids:
                    rows[id] += piece.num_rows
            self._writer.check(dataset, local_time.schema, max(rows.values()))

        with ExitStack() as files:
            if self.is_direct:
                sink = self._parquet_sink(files, dataset, local_time)
            else:
                spool = SliceSpool(self._folder / f"{dataset}.spool", schema)
                sink = files.enter_context(closing(spool)).write
            overlapped(rechunked(b for b in batches if b.num_rows), partial(partition, sink=sink))
        self.added[dataset] = Added(local_time, rows, spool)
        return self.added[dataset]

    def add_deleted(
        self,
        dataset: str,
        schema: pa.Schema,
        batches: Iterable[pa.RecordBatch],
        slice_ids: SliceIds | None,
    ) -> Counter[str]:
        """The keys that recipients must remove, with their count by slice. `schema` is of keys."""
        rows = Counter[str]()
        with closing(SliceSpool(self._folder / f"{dataset}.deleted.spool", schema)) as spool:
            for chunk in rechunked(b for b in batches if b.num_rows):
                for ids, piece in self._pieces(chunk, slice_ids):
                    spool.write(ids, piece.select(schema.names))
                    rows.update(dict.fromkeys(ids, piece.num_rows))
        self._writer.check(dataset, schema, max(rows.values(), default=0))
        self._deleted[dataset] = _Deleted(rows, spool)
        return rows

    def finish(
        self, manifests: Mapping[str, manifest.Manifest], on_written: Callable[[int], None]
    ) -> dict[str, int]:
        """Write what is still spooled, and seal each package. Returns their sizes in bytes."""

        def finish_one(id: str) -> int:
            self._check_stop()
            self._writer.write(self.folders[id], list(self._tables(id, on_written)))
            return manifest.seal(self.folders[id], manifests[id])

        with ThreadPoolExecutor(self._writer.threads) as pool:
            return dict(zip(self._zones, pool.map(finish_one, self._zones), strict=True))

    def _pieces(
        self, chunk: pa.RecordBatch, slice_ids: SliceIds | None
    ) -> Iterable[tuple[list[str], pa.RecordBatch]]:
        slices = list(self._zones)
        if slice_ids is None:
            return [(slices, chunk)]
        return (([id], piece) for id, piece in by_slice(chunk, slice_ids(chunk), slices))

    def _tables(self, id: str, on_written: Callable[[int], None]) -> Iterator[PackageTable]:
        """Every dataset's rows, and then the deleted keys of those that have any."""
        for name, added in self.added.items():
            if added.spool:
                scan = partial(self._scan, added.spool, id, added.local_time)
                yield PackageTable(name, added.local_time.schema, added.rows[id], scan, on_written)
        for name, deleted in self._deleted.items():
            if rows := deleted.rows[id]:
                scan = partial(self._scan, deleted.spool, id, None)
                yield PackageTable(
                    name, deleted.spool.schema, rows, scan, lambda _: None, is_deleted=True
                )

    def _parquet_sink(self, files: ExitStack, dataset: str, local_time: LocalTime) -> Sink:
        from core.packages.writers.parquet import Parts

        parts = {
            id: files.enter_context(closing(Parts(folder / dataset, local_time.schema)))
            for id, folder in self.folders.items()
        }

        def write(ids: list[str], batch: pa.RecordBatch) -> None:
            for id in ids:
                parts[id].write(local_time.added_to(batch, self._zones[id]))

        return write

    def _scan(
        self, spool: SliceSpool, id: str, local_time: LocalTime | None
    ) -> Iterator[pa.RecordBatch]:
        step = self._writer.batch_rows
        for chunk in rechunked(spool.read(id)):
            for first in range(0, chunk.num_rows, step):
                self._check_stop()
                batch = chunk.slice(first, step)
                yield local_time.added_to(batch, self._zones[id]) if local_time else batch
