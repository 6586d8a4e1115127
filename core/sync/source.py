"""One dataset's source, as a catch-up reads it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cached_property
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tzdata
from numpy.typing import NDArray

from core import __version__, sources
from core.model import typed_text
from core.sources import Selection
from core.sync import rescans
from core.sync.context import SyncContext
from core.sync.row_versions import RowHasher
from core.warehouse.spool import Spool


def digest(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()[:16]


class Source:
    """It connects when it is first asked, and again if it is asked after `release`."""

    def __init__(
        self, context: SyncContext, connect: Callable[[], AbstractContextManager[sources.Session]]
    ) -> None:
        self._context, self._dataset, self._connect = context, context.dataset, connect
        self._connection = context.cleanup.enter_context(ExitStack())
        self._session: sources.Session | None = None
        self._rows_read = 0

    @property
    def session(self) -> sources.Session:
        self._session = self._session or self._connection.enter_context(self._connect())
        return self._session

    def release(self) -> None:
        """Before the warehouse is used, so that the source never waits for it."""
        self._session = None
        self._connection.close()

    @cached_property
    def schema(self) -> pa.Schema:
        return self.session.schema(self._dataset)

    @cached_property
    def hasher(self) -> RowHasher:
        return RowHasher(self._context, self.schema)

    @cached_property
    def is_isolated(self) -> bool:
        return self.session.is_isolated

    @cached_property
    def basis(self) -> str | None:
        """All that decides a row's values besides its version. None if the server gives none."""
        if (of_server := self.session.version_basis(self._dataset)) is None:
            return None
        # Zone rules, and bynine's own conversions, can change a value too.
        return digest(of_server, self._context.source_address, tzdata.__version__, __version__)

    def rows(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        """They count as the step's progress."""
        with rescans.rows(self._context, self.session, selection) as (batches, expected):
            for batch in batches:
                self._rows_read += len(batch)
                self._context.progress(self._rows_read, expected)
                yield batch

    def versioned_rows(self, selection: Selection, versions: Spool) -> Iterator[pa.RecordBatch]:
        """The same, while their row versions are added to the spool."""
        rows = self.rows(replace(selection, with_versions=self.basis is not None))
        return self.hasher.passing(rows, versions)

    def versions(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        """Only the key, slice and version of each row."""
        columns = self._dataset.identity_columns
        listing = replace(selection, columns=columns, with_versions=True)
        with self.session.read(self._dataset, listing) as stream:
            yield from stream

    def bucket_sums(self, selection: Selection, count: int) -> NDArray[np.uint64]:
        sums = np.zeros(count, np.uint64)
        for buckets, totals in self.session.version_sums(self._dataset, selection, count):
            sums[buckets.to_numpy()] = totals.to_numpy()
        return sums

    def with_keys(self, keys: pa.Table) -> Selection:
        """At least the rows with these keys and slices, by way of the source's index."""
        dataset, slices = self._dataset, None
        if dataset.slice_column in dataset.key:
            ids = (sources.slice_ids(batch, dataset) for batch in keys.to_batches())
            slices = pa.chunked_array(ids, pa.string()).unique().to_pylist()
        values = keys[dataset.lookup_column].combine_chunks()
        if typed_text.type_of(self.schema.field(dataset.lookup_column)) == "uuid":
            # SQL Server prints one in capitals, and a warehouse does not.
            values = pa.concat_arrays([values, pc.ascii_upper(values)])
        return Selection(slices, keys=values)
