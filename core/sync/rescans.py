"""Checking a scan of a table that has no key, in a database that offers no snapshot.

Such a scan can miss a row that is updated meanwhile, or see it twice. So the table is scanned
before it and, if rows were added, after it. The scan is sound if it has every row of the earlier
one, and the later one has every row of its own.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from core import sources
from core.errors import TransientError
from core.sources import Selection
from core.sync import diff
from core.sync.context import SyncContext
from core.sync.row_versions import RowHasher
from core.warehouse.spool import Spool

_DISTURBED = (
    "Rows of {} changed while it was read. It has no key, and its database keeps no row versions, "
    "so the read may have missed or repeated some. Give the dataset a `key`, or turn on "
    "READ_COMMITTED_SNAPSHOT. Or read it by a `query` WITH (TABLOCK), for which writers wait."
)


@contextmanager
def rows(
    context: SyncContext, session: sources.Session, selection: Selection
) -> Iterator[tuple[Iterable[pa.RecordBatch], int | None]]:
    """Yield the selected rows and an estimated count. On exit, raise if the scan was unsound."""
    dataset = context.dataset
    if not (session.can_miss_rows and dataset.table and not dataset.key):
        with session.read(dataset, selection) as stream:
            yield stream, stream.expected_rows
        return

    hasher = RowHasher(context, session.schema(dataset))

    def scan() -> Spool:
        versions = context.spool(hasher.schema)
        with session.read(dataset, selection) as stream:
            deque(hasher.passing(stream, versions), maxlen=0)
        return versions

    before, taken = scan(), context.spool(hasher.schema)
    with session.read(dataset, selection) as stream:
        yield hasher.passing(stream, taken), before.rows
    is_sound = diff.has_all(context, taken, of=before)
    if is_sound and taken.rows > before.rows:
        is_sound = diff.has_all(context, scan(), of=taken)
    if not is_sound:
        raise TransientError(_DISTURBED.format(dataset.table))
