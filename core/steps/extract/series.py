"""Adding the next package to a series for each slice, with its number and its sync state."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta

from sqlmodel import Session

from core import sources
from core.model.requests import ExtractRequest
from core.packages.manifest import Link
from core.packages.tables import check_names
from core.steps.context import RescheduleError, StepContext
from core.steps.extract import syncing
from core.steps.extract.package_writer import PackageWriter
from core.store import ledger, series, sync_state
from core.sync.catch_up import Result, catch_up
from core.sync.context import SyncContext
from core.sync.dated import ExtractWindows, WindowInputs
from core.sync.series import SeriesDestination
from core.sync.source import Source


@dataclass(frozen=True)
class _Position:
    heads: dict[str, tuple[int, int]]
    begun: dict[str, set[str]]  # by dataset, the slices that have had a full package


class NextPackages:
    """The next packages of a series.

    Call `add` for each dataset, and then `record` in the transaction that commits the packages.
    """

    def __init__(
        self, context: StepContext, name: str, request: ExtractRequest, writer: PackageWriter
    ) -> None:
        check_names(request.format, request.datasets)
        self._context, self._name, self._request, self._writer = context, name, request, writer
        self.results: dict[str, Result] = {}
        self._destinations: list[SeriesDestination] = []
        with context.workspace.store.read() as session:
            self._position = self._read_position(session)

    def add(self, name: str, session: sources.Session, inputs: WindowInputs) -> ExtractWindows:
        sync = syncing.context_for(self._context, name, self._request)
        sync.progress = self._writer.progress_from_here()
        with sync.cleanup:
            destination = opened(self._context, sync, self._name, session, inputs, self._writer)
            self.results[name] = result = catch_up(destination)
            syncing.note_activity(self._context, destination, result)
        self._destinations.append(destination)
        return destination.windows

    def links(self) -> dict[str, Link]:
        links = {}
        for id in self._writer.slices:
            sequence, last = self._position.heads.get(id, (0, 0))
            fence = max(self._context.fence, last + 1)
            links[id] = Link(self._name, sequence + 1, fence, last or None)
        return links

    def record(self, session: Session) -> None:
        """Store the series' new position and states. Call it before the ledger advances."""
        if self._read_position(session) != self._position:
            raise RescheduleError(
                "The series moved on while this package was being made, so it is made again.",
                timedelta(),
            )
        heads = {id: (link.sequence, link.id) for id, link in self.links().items()}
        series.advance(session, self._name, self._position.heads | heads)
        for result in self.results.values():
            sync_state.put(session, result.state)

    def remove_old_versions(self) -> None:
        for destination, result in zip(self._destinations, self.results.values(), strict=True):
            destination.remove_old_versions(result.state)

    def _read_position(self, session: Session) -> _Position:
        begun = {name: series.begun(session, self._name, name) for name in self._request.datasets}
        return _Position(series.heads(session, self._name), begun)


def opened(
    context: StepContext,
    sync: SyncContext,
    name: str,
    session: sources.Session,
    inputs: WindowInputs,
    writer: PackageWriter | None,
) -> SeriesDestination:
    """Open one dataset of the series `name` as a sync destination, in its stored state."""
    definitions = context.definitions
    with context.workspace.store.read() as store:
        state = sync_state.get(store, sync.name, name)
    step = next((s for s in definitions.steps if name == ledger.step_destination(s)), None)
    ids = definitions.delivered_slices if step else ()
    addresses = {id: str(definitions.destination_of(step or "", id)) for id in ids}
    # The datasets of a package share one snapshot, so the session outlives each catch-up.
    source = Source(sync, lambda: nullcontext(session))
    return SeriesDestination(sync, source, state, inputs, definitions, addresses, writer)
