"""The glue between a step and `core.sync`, for both tables and series."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from core.model.requests import ExtractRequest
from core.steps.context import StepContext
from core.steps.extract import source_identity, staleness
from core.store import destination_owners
from core.sync.catch_up import Result
from core.sync.context import SyncContext
from core.sync.destination import Destination
from core.sync.row_versions import CURSOR
from core.sync.state import column_changes


def context_for(context: StepContext, name: str, request: ExtractRequest) -> SyncContext:
    workspace, definitions = context.workspace, context.definitions
    if definitions.settings.package_folder:  # the default one is copied with the workspace
        folder = str(workspace.package_folder)
        destination_owners.claim(workspace, [folder], take_over=context.take_over)
    return SyncContext(
        name=name,
        dataset=definitions.datasets[name],
        source_address=source_identity.address(workspace, definitions, name),
        scratch_folder=workspace.home,
        package_folder=workspace.package_folder,
        fence=context.fence,
        verify_days=definitions.settings.verify_days,
        log=context.log,
        progress=context.progress,
        check=context.stop.check,
        interrupting=context.stop.interrupting,
        allow_drop=context.allow_drop or request.allow_drop or request.rebuild,
        allow_empty=request.allow_empty,
    )


def note_activity(context: StepContext, destination: Destination, result: Result) -> None:
    """Record the source's activity, so that a source which stops changing is noticed."""
    cursors = destination.context.dataset.cursors
    times = (pa.record_batch(dict.fromkeys(cursors, each[CURSOR])) for each in result.read)
    staleness.note(context, destination.context.name, times, changed=result.has_changed)


def details(context: StepContext, results: Mapping[str, Result]) -> dict[str, Any]:
    """Return the outcome's details for each table's or dataset's result, and log the results."""
    equal = {name: each.state for name, each in results.items() if each.is_equal}
    reshaped = {n: each for n, each in results.items() if each.state.columns != each.before.columns}
    found: dict[str, Any] = {}
    if equal:
        found["proofs"] = {name: state.sentence() for name, state in equal.items()}
        found["reconcile_seconds"] = sum(state.seconds for state in equal.values())
    if unproved := {name: each.sentence() for name, each in results.items() if not each.is_equal}:
        found["not_compared"] = unproved
    for name, result in results.items():
        context.log(f"{name}: {result.sentence()}.")
    if reshaped:
        found["columns"] = {
            name: list(map(list, each.state.columns.items())) for name, each in reshaped.items()
        }
        found["column_changes"] = {
            name: column_changes(each.before.columns, each.state.columns)
            for name, each in reshaped.items()
        }
    return found
