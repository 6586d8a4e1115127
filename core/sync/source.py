"""One dataset's source, as a catch-up reads it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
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
    """A dataset's source. It connects at once, and reconnects if it is used after `release`."""

    def __init__(
        self, context: SyncContext, connect: Callable[[], AbstractContextManager[sources.Session]]
    ) -> None:
        self._context, self._dataset, self._connect = context, context.dataset, connect
        self._connection = context.cleanup.enter_context(ExitStack())
        self._session: sources.Session | None = None
        self._rows_read = 0
        # These are not cached properties, whose one lock on Python 3.11 would make every step wait
        # for the slowest source.
        self.schema = self.session.schema(self._dataset)
        self.is_isolated, self.can_miss_rows = self.session.is_isolated, self.session.can_miss_rows
        # Versions are comparable only while this stays the same. None if the server has none.
        self.basis = self._whole_basis()
        self.hasher = RowHasher(context, self.schema)

    @property
    def session(self) -> sources.Session:
        if self._session is None:
            self._session = self._connection.enter_context(self._connect())
            self._server_basis = self._session.version_basis(self._dataset)
        return self._session

    def release(self) -> None:
        """Disconnect.

        Call it before using the warehouse, so that no snapshot is held during a wait.
        """
        self._session = None
        self._connection.close()

    def _whole_basis(self) -> str | None:
        if self._server_basis is None:
            return None
        # Zone rules, and bynine's own conversions, can change a value too.
        return digest(
            self._server_basis, self._context.source_address, tzdata.__version__, __version__
        )

    def rows(self, selection: Selection) -> Iterator[pa.RecordBatch]:
        """Yield the selected rows, reporting them as the step's progress."""
        with rescans.rows(self._context, self.session, selection) as (batches, expected):
            for batch in batches:
                self._rows_read += len(batch)
                self._context.progress(self._rows_read, expected)
                yield batch

    def versioned_rows(self, selection: Selection, versions: Spool) -> Iterator[pa.RecordBatch]:
        """As `rows`, while adding each row's versions to the spool."""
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
        """Return a selection of at least the rows with these keys, which can use an index."""
        dataset, slices = self._dataset, None
        if dataset.slice_column in dataset.key:
            ids = (sources.slice_ids(batch, dataset) for batch in keys.to_batches())
            slices = pa.chunked_array(ids, pa.string()).unique().to_pylist()
        values = keys[dataset.lookup_column].combine_chunks()
        if typed_text.type_of(self.schema.field(dataset.lookup_column)) == "uuid":
            # SQL Server prints a UUID in capitals, and a warehouse does not.
            values = pa.concat_arrays([values, pc.ascii_upper(values)])
        return Selection(slices, keys=values)
