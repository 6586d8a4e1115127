"""What a destination holds after a catch-up, as of when, and how that is known."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from zlib import crc32

import pyarrow as pa
import pyarrow.compute as pc

from core.sources import INSTANT
from core.sources.versions import SUM_MODULUS
from core.store.ledger import EVERY
from core.store.sync_state import SyncState
from core.sync.buckets import Buckets
from core.sync.destination import Destination
from core.sync.diff import Diff
from core.sync.diff_query import Rows
from core.sync.row_versions import CURSOR, HASH, KEPT


class Tally:
    """Adds up the row versions that pass through it."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self.counts = Counter[str]()
        self.hash_sum = 0

    def passing(self, versions: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in versions:
            is_live = pc.not_equal(batch[HASH], KEPT)
            live = batch if is_live.true_count == len(batch) else batch.filter(is_live)
            self.counts.update(self._destination.counts(live))
            self.hash_sum = (self.hash_sum + hash_sum([batch])) % SUM_MODULUS
            yield batch


def hash_sum(versions: Iterable[pa.RecordBatch]) -> int:
    return int(Buckets.by_key(HASH, 1).sums(versions)[0])


def is_due_to_verify(state: SyncState, now: datetime, verify_days: int) -> bool:
    """Whether it is time to compare every value.

    Each destination has its own day in the cycle, so that tables loaded together are not all due at
    once.
    """
    if state.verified_at is None:
        return state.equal_at is not None
    if not verify_days:
        return False
    age = now - state.verified_at
    own_day = crc32(f"{state.destination} {state.dataset}".encode()) % verify_days
    is_own_day = now.toordinal() % verify_days == own_day and age >= timedelta(days=1)
    return is_own_day or age >= timedelta(verify_days)


def newest_cursor(
    so_far: datetime | None, versions: Iterable[pa.RecordBatch], now: datetime
) -> datetime | None:
    """Return the newest cursor value, ignoring any that is in the future."""
    past = (
        batch[CURSOR].filter(pc.less_equal(batch[CURSOR], pa.scalar(now, INSTANT)))
        for batch in versions
    )
    found = [so_far, *(pc.max(each).as_py() for each in past)]
    return max(filter(None, found), default=None)


def column_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Describe the changes of columns in sentences. With no earlier columns, there are none."""
    before = before or after
    return [
        *(f"Column {name} was added." for name in after if name not in before),
        *(f"Column {name} was dropped." for name in before if name not in after),
        *(
            f"Column {name} changed from {before[name]} to {kind}."
            for name, kind in after.items()
            if before.get(name, kind) != kind
        ),
    ]


def in_words(destination: Destination, diff: Diff | None) -> str:
    """What differed, such as "1,200 changed, 1 moved, 14 removed, 3 arrived late"."""
    if diff is None:
        return "read in full"
    kinds = {"changed": Rows.CHANGED, "moved": Rows.MOVED, "removed": Rows.REMOVED}
    kinds["arrived late"] = Rows.LATE
    if destination.keeps_deleted:
        del kinds["removed"]
    found = []
    if destination.windows.is_whole or destination.needs_every_row(diff):
        found = ["read in full"]
        del kinds["changed"], kinds["arrived late"]
    counts = {word: counts_of(destination, diff, which)[EVERY] for word, which in kinds.items()}
    found += [f"{count:,} {word}" for word, count in counts.items() if count]
    return ", ".join(found) or "nothing changed"


def counts_of(destination: Destination, diff: Diff, *which: Rows) -> Counter[str]:
    """As `Destination.counts`, for these rows of the diff."""
    return sum(map(destination.counts, diff.keys(*which)), Counter[str]())
