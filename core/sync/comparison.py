"""Choosing how to compare a destination with its source, and doing so."""

import time
from dataclasses import dataclass, replace

from core import sources
from core.sources import Selection
from core.sync import candidates
from core.sync.candidates import Candidates
from core.sync.destination import Destination, HeldVersions
from core.sync.diff import Diff, Difference
from core.sync.diff_query import Scope
from core.sync.row_versions import without_versions
from core.sync.state import is_due_to_verify
from core.sync.version_file import DamagedVersionsError
from core.warehouse.spool import Spool


@dataclass(frozen=True)
class Comparison:
    held: HeldVersions  # all that the destination holds; `found` has only the rows that may differ
    found: Candidates
    diff: Diff
    is_partial: bool  # only a window's rows were looked at
    is_verified: bool  # values were compared, and no row version was trusted
    is_file_current: bool  # the version file needs no rewriting, if the diff is empty
    seconds: float


def compare(destination: Destination, *, verify: bool = False) -> Comparison | None:
    """Compare the destination with its source. Return None if it has nothing to compare."""
    context, windows = destination.context, destination.windows
    is_due = is_due_to_verify(destination.state, windows.read_at, context.verify_days)
    verify = verify or windows.is_whole or (is_due and windows.heals)
    try:
        held = destination.held(own_values=verify)
        return _compared(destination, held, verify) if held else None
    except DamagedVersionsError:
        context.log(f"The row versions of {destination.name} are lost or damaged.")
        destination.is_file_damaged = True
        return compare(destination, verify=verify)


def differences(destination: Destination) -> tuple[int, list[Difference]]:
    """Compare every value without changing anything. Also return the source's row count."""
    nothing = HeldVersions(lambda _: (), destination.source.hasher.schema, is_recorded=False)
    comparison = compare(destination, verify=True) or _compared(destination, nothing, verify=True)
    return comparison.found.row_count, comparison.diff.differences()


def mended(
    destination: Destination, comparison: Comparison | None, read: Spool
) -> list[Difference]:
    """The differences that a catch-up found, given the versions of all that it read."""
    if comparison:
        return comparison.diff.differences()
    context = destination.context
    return Diff(context, read, context.spool(read.schema), Scope(Selection())).differences()


def _compared(destination: Destination, held: HeldVersions, verify: bool) -> Comparison:
    context, source, state = destination.context, destination.source, destination.state
    windows, began = destination.windows, time.monotonic()
    everything, is_isolated = Selection(destination.read_slices), source.is_isolated
    has_versions = held.is_recorded and source.basis == state.basis
    if not has_versions:
        batches = held.batches
        held = replace(held, batches=lambda columns: map(without_versions, batches(columns)))

    if is_partial := not verify and _goes_by_cursor(destination):
        found = candidates.by_cursor(context, source, held, windows)
    elif has_versions and source.basis and not verify:
        found = candidates.by_version(context, source, held, everything, state.rows)
    else:
        found = candidates.by_value(context, source, held, everything)
        verify = verify or not held.is_recorded

    scope = Scope(windows, is_partial, destination.keeps_deleted, destination.counted_slices)
    diff = Diff(context, found.source, found.held, scope)
    # A window says nothing of the rows outside it, and a scan with no snapshot can miss a row.
    is_doubtful = is_partial or not is_isolated
    if is_doubtful and (more := candidates.with_second_look(context, source, found, diff)):
        found, diff = more, Diff(context, more.source, more.held, scope)
    is_current = has_versions and not (found.has_new_versions or destination.has_new_recipient)
    return Comparison(held, found, diff, is_partial, verify, is_current, time.monotonic() - began)


def _goes_by_cursor(destination: Destination) -> bool:
    """Whether to read only the cursor's window, without comparing every row.

    That is so for chosen dates, and for runs between the full comparisons that `reconcile` sets.
    """
    dataset, windows = destination.context.dataset, destination.windows
    if not windows.heals:
        return True
    if not (dataset.key and sources.has_time_cursor(destination.source.schema, dataset)):
        return False
    last = destination.state.equal_at
    return (
        destination.may_go_by_cursor
        and last is not None
        and not dataset.is_due_to_reconcile(last, windows.read_at)
    )
