"""The part of an extract that makes packages, and sends those that have a destination."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlmodel import Session

from core import sources
from core.freshness.data_through import oldest
from core.model.requests import ExtractRequest
from core.steps import checkpoint
from core.steps.context import Outcome, StepContext
from core.steps.extract import delivery, emptied_slices, read, source_identity, staging, syncing
from core.steps.extract.package_writer import PackageWriter
from core.steps.extract.series import NextPackages
from core.store import ledger, packages, series_state
from core.store.packages import Package
from core.sync import dated
from core.sync.dated import ExtractWindows, WindowInputs
from core.sync.source import Source


def run(
    context: StepContext, request: ExtractRequest, destination: str, *, repeated: bool
) -> Outcome:
    staging.recover(context.workspace)
    with context.workspace.store.read() as session:
        earlier = packages.of_run(session, context.run_id, context.name)
        # If packages exist already, the step was interrupted after its commit.
        outcome = checkpoint.restore(context, session, _outcome(earlier)) if earlier else None
    outcome = outcome or _make_unless_emptied(context, request, destination, repeated)
    return replace(outcome, warnings=(*outcome.warnings, *delivery.send_now(context, destination)))


def _make_unless_emptied(
    context: StepContext, request: ExtractRequest, destination: str, repeated: bool
) -> Outcome:
    """If a step would empty a slice, it starts again without that one. A request just fails."""
    withheld: dict[str, str] = {}
    while True:
        try:
            return _make(context, request, destination, repeated, withheld)
        except emptied_slices.EmptiedSlicesError as error:
            served = request.slices or context.definitions.delivered_slices
            others = tuple(id for id in served if id not in error.reasons)
            if not others or destination != ledger.step_destination(context.name):
                raise
            for id, reason in error.reasons.items():
                withheld[id] = emptied_slices.question(context.job, context.name, reason)
                context.log(withheld[id])
            request = request.model_copy(update={"slices": others})


def _make(
    context: StepContext,
    request: ExtractRequest,
    destination: str,
    repeated: bool,
    withheld: Mapping[str, str],
) -> Outcome:
    """`withheld` says, for each slice that is left out of a step's packages, why that is."""
    workspace, definitions = context.workspace, context.definitions
    ids = request.slices or list(definitions.delivered_slices)
    by_connection = defaultdict(list)
    for name in request.datasets:
        definitions.check_packable(name)
        source_identity.follow(context, name)
        by_connection[definitions.datasets[name].connection].append(name)
    taken: dict[str, ExtractWindows] = {}
    reached: list[datetime | None] = []
    caveats, warnings = read.Caveats(), list(withheld.values())

    def record(session: Session) -> None:
        for name in taken:
            source_identity.confirm(context, session, name)
        if series:
            series.record(session)
        for name, wanted in taken.items():
            added = {id: wanted.delivered(id) for id in ids}
            reached.append(
                wanted.data_through(ledger.record(session, name, destination, added), ids)
            )
        if destination == ledger.step_destination(context.name):
            series_state.set_withheld(session, context.name, withheld, now, context.run_id)
        known = Outcome(data_through=oldest(reached), warnings=tuple(warnings))
        checkpoint.save(context, session, caveats.added_to(known))

    with staging.folder_for(context) as folder:
        writer = PackageWriter(context, request.format, ids, folder)
        is_series = destination != ledger.REQUESTS and not request.fills
        series = NextPackages(context, destination, request, writer) if is_series else None
        for connection, names in by_connection.items():
            now = workspace.now()
            with read.session(context, connection) as source:
                for name in names:
                    with workspace.store.read() as session:
                        delivered = ledger.delivered(session, name, destination)
                    inputs = WindowInputs(
                        request, definitions.datasets[name], delivered, now, repeated
                    )
                    if series:
                        taken[name] = series.add(name, source, inputs)
                    else:
                        taken[name] = _add_once(context, name, source, inputs, writer)
                    caveats.note(source, name, inputs.dataset, taken[name])
        if series:
            warnings += emptied_slices.check(series.results)
        outcome = _outcome(writer.commit(series.links() if series else {}, record))
    details: dict[str, Any] = outcome.details | {"undeclared_rows": writer.undeclared_rows}
    if series:
        series.remove_old_versions()
        details |= {"proofs": {}} | syncing.details(context, series.results)
        details["proofs"] = emptied_slices.qualified(details["proofs"], withheld)
    return caveats.added_to(
        replace(outcome, data_through=oldest(reached), details=details, warnings=tuple(warnings))
    )


def _add_once(
    context: StepContext,
    name: str,
    session: sources.Session,
    inputs: WindowInputs,
    writer: PackageWriter,
) -> ExtractWindows:
    """Write a dataset into one-off packages, which are in no series and need no comparison."""
    sync = syncing.context_for(context, name, inputs.request)
    sync.progress = writer.progress_from_here()
    windows = dated.for_packages(inputs, context.definitions)
    with sync.cleanup:
        source = Source(sync, lambda: nullcontext(session))
        writer.write(name, windows, source.schema, source.rows(windows))
    return windows


def _outcome(made: Sequence[Package]) -> Outcome:
    starts = [each.window_start for each in made if each.window_start]
    through = min(each.data_through for each in made)
    return Outcome(
        rows=sum(sum(each.rows.values()) for each in made),
        window_start=min(starts) if len(starts) == len(made) else None,
        window_end=made[0].window_end or through,
        data_through=through,
        details={"packages": len(made), "undeclared_rows": 0},
    )
