"""`bynine verify`: the comparison that a catch-up makes, on every value, with a report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from core.errors import BynineError
from core.model.requests import ExtractKind, ExtractRequest, VerifyRequest
from core.model.steps import ExtractStep
from core.steps.context import DetailedError, Outcome, StepContext
from core.steps.extract import read, series, syncing
from core.steps.extract.request import series_verified, tables_verified
from core.steps.extract.to_warehouse import Load
from core.store import ledger, sync_state
from core.sync import comparison
from core.sync.dated import WindowInputs
from core.sync.diff import Difference

MAX_LISTED = 1000
_COUNTS = ("missing", "changed", "extra")

Found = tuple[int, list[Difference]]  # how many rows the source has, and what differs


def run(context: StepContext, request: VerifyRequest) -> Outcome:
    """Finding differences is not a failure: they are in the outcome's details."""
    now, rows, errors = context.workspace.now(), 0, []
    listed: list[dict[str, Any]] = []
    totals = dict.fromkeys(_COUNTS, 0)
    for name, is_series, verify in _work(context, request):
        try:
            count, differences = verify()
        except BynineError as error:
            context.stop.check()
            if request.dataset:
                raise
            errors.append(f"{name}: {error}")  # the others are still worth knowing about
            continue
        context.log(_summary(name, differences))
        rows += count
        totals = {kind: total + _total(differences, kind) for kind, total in totals.items()}
        listed += (_line(name, is_series, each) for each in differences)
    details = {
        **totals,
        "differences": listed[:MAX_LISTED],
        "unlisted": max(len(listed) - MAX_LISTED, 0),
    }
    if errors:
        raise DetailedError("\n".join(["Some could not be compared.", *errors]), details)
    return Outcome(rows, None, now, details=details)


def _work(
    context: StepContext, request: VerifyRequest
) -> Iterator[tuple[str, bool, Callable[[], Found]]]:
    definitions = context.definitions
    for table in tables_verified(definitions, request):
        yield table, False, partial(_verify_table, context, request, table)
    for step, dataset in series_verified(definitions, request):
        yield f"{step}: {dataset}", True, partial(_verify_series, context, request, step, dataset)


def _verify_table(context: StepContext, request: VerifyRequest, table: str) -> Found:
    dataset = context.definitions.loaded_tables[table]
    allowed = request.model_dump(include={"allow_empty", "allow_drop"})
    full = ExtractRequest(datasets=(dataset,), kind=ExtractKind.FULL, load=True, **allowed)
    load = Load(context, dataset, table, full)
    if request.repair:
        load.run(repeated=False, verify=True)
    else:
        load.compare()
    return load.source_rows, load.differences


def _verify_series(context: StepContext, request: VerifyRequest, step: str, name: str) -> Found:
    """Compare the source with the hashes of the rows that the series has sent.

    A recipient's rows can only be repaired by a package, so a repair marks the next one to compare
    every value.
    """
    workspace, definition = context.workspace, context.definitions.steps[step]
    assert isinstance(definition, ExtractStep) and definition.format
    wanted = ExtractRequest(datasets=(name,), format=definition.format)
    sync, destination = syncing.context_for(context, name, wanted), ledger.step_destination(step)
    with workspace.store.read() as session:
        delivered = ledger.delivered(session, name, destination)
    inputs = WindowInputs(wanted, sync.dataset, delivered, workspace.now(), repeated=True)
    with read.session(context, sync.dataset.connection) as source, sync.cleanup:
        rows, found = comparison.differences(
            series.opened(context, sync, destination, source, inputs, None)
        )
    if found and request.repair:
        with workspace.store.write() as session:
            sync_state.verify_next_time(session, name, destination)
    return rows, found


def _total(differences: Sequence[Difference], kind: str) -> int:
    return sum(getattr(each, kind) for each in differences)


def _summary(name: str, differences: Sequence[Difference]) -> str:
    counts = [f"{n:,} {kind}" for kind in _COUNTS if (n := _total(differences, kind))]
    return f"{name}: compared every column of every row. {', '.join(counts) or 'None differ'}."


def _line(name: str, is_series: bool, difference: Difference) -> dict[str, Any]:
    day = difference.day and difference.day.isoformat()
    line = {"table": name} | asdict(difference) | {"day": day}
    return line | {"series": True} if is_series else line
