"""An extract that somebody asked for, into packages or tables."""

from collections.abc import Sequence
from dataclasses import replace

from core.errors import InputError
from core.freshness.data_through import oldest
from core.model.definitions import Definitions, named
from core.model.requests import ExtractKind, ExtractRequest, Request, VerifyRequest
from core.model.steps import ExtractStep
from core.steps.context import Outcome, StepContext
from core.steps.extract import source_identity
from core.store import ledger, runs, sync_state
from core.store.workspace import Workspace
from core.sync import dated
from core.sync.dated import ExtractWindows, WindowInputs


def run(context: StepContext, request: ExtractRequest) -> Outcome:
    _check(context.definitions, request)
    repeated = request.repeat is not None
    if request.load:
        from core.steps.extract.to_warehouse import Load

        outcome = _combined_outcome(
            [
                (name, Load(context, name, table, request).run(repeated=repeated))
                for name in request.datasets
                for table in tables_of(context.definitions, name)
            ]
        )
    else:
        from core.steps.extract import to_packages

        with context.workspace.store.read() as session:
            destination = _destination(request, runs.get(session, context.run_id).requested_by)
        outcome = to_packages.run(context, request, destination, repeated=repeated)
    # A one-off extract of chosen dates says nothing about how fresh the destination is.
    is_dated = request.kind in (ExtractKind.DATED, ExtractKind.LAST_DAYS) and not repeated
    return replace(outcome, data_through=None) if is_dated else outcome


def tables_of(definitions: Definitions, dataset: str) -> list[str]:
    """The warehouse tables that the dataset's steps fill."""
    named("dataset", definitions.datasets, dataset)
    tables = [table for table, name in definitions.loaded_tables.items() if name == dataset]
    if not tables:
        raise InputError(
            f"No step loads '{dataset}' into the warehouse. Add one with extract = \"{dataset}\"."
        )
    return tables


def tables_verified(definitions: Definitions, request: VerifyRequest) -> list[str]:
    if request.dataset:
        return tables_of(definitions, request.dataset)
    return list(definitions.loaded_tables)


def series_verified(definitions: Definitions, request: VerifyRequest) -> list[tuple[str, str]]:
    """Return the (package step, dataset) pairs to verify.

    A dataset with no key is always sent whole, so it has nothing to verify.
    """
    steps = {} if request.dataset else definitions.steps_of(ExtractStep)
    pairs = ((name, each) for name, step in steps.items() if step.format for each in step.extract)
    return [(step, dataset) for step, dataset in pairs if definitions.datasets[dataset].key]


def tables_written(definitions: Definitions, request: Request) -> list[str]:
    if isinstance(request, VerifyRequest):
        return tables_verified(definitions, request) if request.repair else []
    datasets = request.datasets if request.load else ()
    return [table for name in datasets for table in tables_of(definitions, name)]


def preview(
    workspace: Workspace, request: ExtractRequest, requester: str
) -> dict[str, ExtractWindows]:
    """Return the windows that each dataset would be read in if the request ran now.

    The source is not consulted. If a dataset's columns have changed, the real run reads it in full.
    """
    definitions, found = workspace.definitions(), {}
    _check(definitions, request)
    repeated = request.repeat is not None
    with workspace.store.read() as session:
        for name in request.datasets:
            table = tables_of(definitions, name)[0] if request.load else None
            destination = (
                ledger.table_destination(table) if table else _destination(request, requester)
            )
            delivered = ledger.delivered(session, name, destination)
            if source_identity.has_moved(workspace, definitions, session, name):
                delivered = ledger.Delivered({})
            newest = sync_state.get(session, name, destination).newest_cursor
            dataset, now = definitions.datasets[name], workspace.now()
            inputs = WindowInputs(request, dataset, delivered, now, repeated, newest)
            if table:
                found[name] = dated.for_table(inputs, definitions)
            else:
                begun = [
                    id for id in definitions.delivered_slices if delivered.complete_through(id)
                ]
                found[name] = dated.for_packages(inputs, definitions, begun)
    return found


def _check(definitions: Definitions, request: ExtractRequest) -> None:
    for name in request.datasets:
        named("dataset", definitions.datasets, name)
    if not request.load:  # the warehouse has undeclared slices too
        for id in request.slices:
            named("slice", definitions.delivered_slices, id)


def _destination(request: ExtractRequest, requester: str) -> str:
    if request.repeat is not None:
        return ledger.repeat_destination(request.repeat)
    if request.kind is ExtractKind.CATCH_UP:
        return ledger.catch_up_destination(requester, request.format)
    return request.fills or ledger.REQUESTS


def _combined_outcome(loads: Sequence[tuple[str, Outcome]]) -> Outcome:
    outcomes = [outcome for _, outcome in loads]
    return Outcome(
        rows=sum(each.rows or 0 for each in outcomes),
        window_start=oldest([each.window_start for each in outcomes]),
        window_end=max(each.window_end for each in outcomes if each.window_end),
        data_through=oldest([each.data_through for each in outcomes]),
        details={
            "rows": {name: outcome.rows for name, outcome in loads},
            "proofs": _merged(outcomes, "proofs"),
            "not_compared": _merged(outcomes, "not_compared"),
            "columns": _merged(outcomes, "columns"),
            "column_changes": _merged(outcomes, "column_changes"),
            "drift": _merged(outcomes, "drift"),
            "checks": [check for each in outcomes for check in each.details.get("checks", ())],
        },
        warnings=tuple(warning for each in outcomes for warning in each.warnings),
        held_back=next((each.held_back for each in outcomes if each.held_back), None),
        hidden_lag={name: why for each in outcomes for name, why in each.hidden_lag.items()},
    )


def _merged(outcomes: Sequence[Outcome], detail: str) -> dict[str, object]:
    return {
        table: value for each in outcomes for table, value in each.details.get(detail, {}).items()
    }
