"""One run's packages: each dataset is written once, and then all are committed or none."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock

import pyarrow as pa
from sqlmodel import Session

from core import sources
from core.model.definitions import named
from core.model.sources import Format
from core.packages.manifest import Column, Contents, Link, Manifest
from core.packages.packager import Packager
from core.packages.split import SliceIds
from core.steps.context import StepContext
from core.steps.extract import staging
from core.store import ledger
from core.store.packages import Package
from core.sync.dated import ExtractWindows


class PackageWriter:
    def __init__(
        self, context: StepContext, format: Format, slice_ids: Collection[str], folder: Path
    ) -> None:
        self._context, self._format = context, format
        declared = context.definitions.delivered_slices
        self.slices = {id: named("slice", declared, id) for id in slice_ids}
        zones = {id: each.zone for id, each in self.slices.items()}
        self._packager = Packager(folder, format, zones, context.stop.check)
        self._contents: dict[str, dict[str, Contents]] = {id: {} for id in zones}
        self._rows_given = self._progress = self.undeclared_rows = 0

    def write(
        self,
        name: str,
        windows: ExtractWindows,
        schema: pa.Schema,
        batches: Iterable[pa.RecordBatch],
    ) -> int:
        """Write a dataset's rows into the slices' packages. Return how many went into one."""
        dataset, given_before = self._context.definitions.datasets[name], self._rows_given
        slice_ids, counted = self.slice_ids(name), self._counted(batches)
        added = self._packager.add(name, schema, counted, slice_ids, dataset.zone_column)
        columns = tuple(Column(field.name, str(field.type)) for field in added.local_time.schema)
        for id, rows in added.rows.items():
            start = windows.starts.get(id, windows.start)
            self._contents[id][name] = Contents(
                start=start,
                end=windows.end,
                read_at=windows.read_at,
                rows=rows,
                key=dataset.key,
                cursor=dataset.cursor,
                columns=columns,
                full=start is None,
                deletes=dataset.deletes,
                slice_column=None if slice_ids else dataset.slice_column,
            )
        given = self._rows_given - given_before
        if left := given - sum(added.rows.values()) if slice_ids else 0:
            self.undeclared_rows += left
            self._context.log(f"{name}: rows of no declared slice, in no package: {left:,}.")
        return given - left

    def write_deleted(self, name: str, schema: pa.Schema, keys: Iterable[pa.RecordBatch]) -> None:
        counts = self._packager.add_deleted(name, schema, keys, self.slice_ids(name))
        for id, count in counts.items():
            self._contents[id][name] = replace(self._contents[id][name], deleted=count)

    def progress_from_here(self) -> Callable[[int, int | None], None]:
        """Return a progress callback for the next dataset, which adds to the rows read so far."""
        start = self._progress

        def report(rows: int, expected: int | None) -> None:
            self._progress = start + rows
            self._context.progress(self._progress, expected and start + expected)

        return report

    def commit(
        self, links: Mapping[str, Link], record: Callable[[Session], object]
    ) -> list[Package]:
        """Seal the packages and record them in the store.

        They are published when the caller leaves `staging.folder_for`.
        """
        context = self._context
        manifests = {
            id: Manifest(
                context.run_id,
                id,
                each.name,
                each.zone,
                self._format,
                self._contents[id],
                links.get(id),
            )
            for id, each in self.slices.items()
        }
        sizes = self._packager.finish(manifests, self._writing_progress())
        targets = staging.targets(context, manifests)
        made = [self._package(manifests[id], targets[id], sizes[id]) for id in manifests]
        context.stop.check()
        with context.workspace.store.write() as session:
            context.confirm_lock(session)
            record(session)
            session.add_all(made)
        context.log(f"Packages made: {len(made):,}, as {self._format}.")
        return made

    def slice_ids(self, name: str) -> SliceIds | None:
        """Return a function that gives each row's slice, or None if every slice gets all rows."""
        definitions = self._context.definitions
        dataset = definitions.datasets[name]
        is_split = dataset.slice_column and definitions.slices
        return (
            partial(sources.slice_ids, dataset=dataset, known=definitions.slices)
            if is_split
            else None
        )

    def _counted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self._context.stop.check()
            self._rows_given += batch.num_rows
            yield batch

    def _writing_progress(self) -> Callable[[int], None]:
        """Return a progress callback for writing the spooled rows, which takes most of the time."""
        total = sum(each.rows for by_name in self._contents.values() for each in by_name.values())
        written, lock = 0, Lock()

        def count(rows: int) -> None:
            nonlocal written
            with lock:
                written += rows
                self._context.progress(written, total)

        return count

    def _package(self, manifest: Manifest, folder: Path, size: int) -> Package:
        context, home, link = self._context, self._context.workspace.home, manifest.link
        datasets = [context.definitions.datasets[name] for name in manifest.datasets]
        read_at, now = (
            min(each.read_at for each in manifest.datasets.values()),
            context.workspace.now(),
        )
        is_of_step = link and link.series == ledger.step_destination(context.name)
        is_sent = is_of_step and context.definitions.destination_of(context.name, manifest.slice)
        return Package(
            run_id=context.run_id,
            step=context.name,
            slice=manifest.slice,
            format=self._format,
            folder=(folder.relative_to(home) if folder.is_relative_to(home) else folder).as_posix(),
            created_at=now,
            window_start=manifest.start,
            window_end=manifest.end,
            data_through=min(read_at, manifest.end or read_at),
            rows={name: each.rows for name, each in manifest.datasets.items()},
            deleted=sum(each.deleted for each in manifest.datasets.values()),
            size=size,
            admins_only=not all(each.slice_column or each.shared for each in datasets),
            fence=context.fence,
            series=link.series if link else None,
            sequence=link.sequence if link else None,
            waiting_since=now if is_sent else None,
        )
