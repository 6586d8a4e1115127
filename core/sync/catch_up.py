"""A catch-up, from start to end, for any source and any destination."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from core.store.ledger import EVERY
from core.store.sync_state import SyncState
from core.sync import guards
from core.sync.comparison import Comparison, compare
from core.sync.destination import Destination
from core.sync.diff import Diff
from core.sync.diff_query import Rows
from core.sync.row_versions import without_versions
from core.sync.state import Tally, counts_of, in_words, newest_cursor
from core.text import counted
from core.warehouse.spool import Spool


@dataclass(frozen=True)
class Result:
    before: SyncState
    state: SyncState  # for the step to store
    rows: int  # written or sent
    is_equal: bool  # every row of the source is accounted for, as `state.sentence()` says
    read: Spool  # the row versions of what was read
    comparison: Comparison | None
    rows_by_slice: Counter[str]  # that the destination now holds, as `Destination.counts` gives
    emptied: dict[str, int]  # the small slices that lost their last rows, and how many

    def sentence(self) -> str:
        if self.is_equal:
            return self.state.sentence()
        return (
            f"{counted(self.rows, 'row')} written. Other rows were not compared, so any that were "
            "deleted, or changed outside this run's dates or slices, wait for a later run"
        )

    @property
    def has_changed(self) -> bool:
        """Whether the source's rows are not what they were at the last catch-up."""
        before, after = self.before, self.state
        is_comparable = before.hash_sum is not None and before.columns == after.columns
        return is_comparable and before.hash_sum != after.hash_sum


def catch_up(destination: Destination, *, verify: bool = False) -> Result:
    """Make the destination equal to its source, within its windows.

    With `verify`, values are compared, and the server's row versions are not trusted.
    """
    context, source = destination.context, destination.source

    # Find the rows that differ, and give them to the destination. If it has nothing to compare
    # with, it gets every row.
    if comparison := compare(destination, verify=verify):
        found, diff = comparison.found, comparison.diff
        read = found.reads[0].versions
        takes_all = destination.needs_every_row(diff)
        rows = destination.receive(
            found.rows if takes_all else diff.written(found.rows, found.row_count)
        )
    else:
        diff, read = None, context.spool(source.hasher.schema)
        rows = destination.receive(source.versioned_rows(destination.windows, read))
        guards.check_key_values(context.dataset, read)
        guards.check_unique(context, read)

    # Work out what the destination will hold, and stop if it would lose too many rows.
    state, before = destination.state.copied(), destination.counts_before()
    if comparison and comparison.is_file_current and comparison.diff.is_empty:
        after = before
    else:
        after = _save_versions(destination, comparison, read, state)
    lost = _lost(destination, diff, after)
    emptied = guards.check_losses(context, destination.name, before, lost, after)
    if comparison and (moved := comparison.diff.count(Rows.MOVED)):
        held = comparison.held
        guards.check_moves(context, destination.name, moved, held.schema, held.batches(None))

    destination.apply(diff, after, state)
    state.columns, state.rows = destination.columns, after[EVERY]
    is_equal = _record_times(destination, comparison, read, state)
    return Result(destination.state, state, rows, is_equal, read, comparison, after, emptied)


def _save_versions(
    destination: Destination, comparison: Comparison | None, read: Spool, state: SyncState
) -> Counter[str]:
    """Write the next version file. Returns the counts of rows that the destination will hold."""
    source, tally = destination.source, Tally(destination)
    versions: Iterable[pa.RecordBatch] = read
    if comparison and destination.context.dataset.key:
        versions = chain(comparison.found.settled(), comparison.diff.afterwards())
    others = destination.set_apart()
    others = others if source.basis == state.basis else map(without_versions, others)
    state.version_file = destination.save_versions(chain(tally.passing(versions), others))
    state.basis, state.hash_sum = source.basis, tally.hash_sum
    return tally.counts


def _lost(destination: Destination, diff: Diff | None, after: Counter[str]) -> Counter[str]:
    """Count the rows that the destination would lose.

    With no key or no comparison, only the fall in the row count is known.
    """
    fewer = destination.counts_before() - after
    if diff is None or not destination.context.dataset.key:
        return fewer
    moved = [Rows.MOVED] if destination.counted_slices is not None else []
    if destination.keeps_deleted:
        return counts_of(destination, diff, *moved)
    return counts_of(destination, diff, Rows.REMOVED, *moved) | fewer


def _record_times(
    destination: Destination, comparison: Comparison | None, read: Spool, state: SyncState
) -> bool:
    """Update the state's times. Return whether the destination now equals its source."""
    windows, now = destination.windows, destination.windows.read_at
    if not windows.heals:
        return False
    so_far = None if windows.is_whole else state.newest_cursor
    state.newest_cursor = newest_cursor(so_far, read, now)
    if (comparison and comparison.is_partial) or not destination.can_be_equal:
        return False
    state.equal_at, state.until = now, windows.end
    state.found = in_words(destination, comparison.diff if comparison else None)
    if destination.source.can_miss_rows and destination.context.dataset.key:
        state.found += ", but with no snapshot a new row may have been missed"
    state.seconds = round(comparison.seconds, 3) if comparison else 0
    is_verified = comparison is None or comparison.is_verified
    if state.verified_at is None or (is_verified and destination.serves_all):
        state.verified_at = now
    return True
