"""Which days each slice has had, where the holes are, and filling them."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from hashlib import sha256

from core.errors import ForbiddenError, InputError, NotFoundError
from core.model.requests import ExtractKind, ExtractRequest
from core.model.sources import Format
from core.services import extracts, request_progress, requests
from core.services.access import Caller, for_users
from core.store import ledger, series_state
from core.store.requests import StoredRequest, with_token
from core.store.series_state import Unsent
from core.timing.windows import Window

MAX_FILLS = 20  # at one click


@dataclass(frozen=True)
class SliceLedger:
    slice: str
    windows: list[Window]
    holes: list[Window]
    complete_through: datetime | None  # None until it has had a full extract
    # Packages that were made and have not been sent. The tenant has only what came before them.
    unsent: Unsent | None = None


@for_users
def by_slice(caller: Caller, dataset: str, destination: str) -> list[SliceLedger]:
    """What the destination has had for each of the caller's slices."""
    _destination(caller, dataset, destination)
    with caller.workspace.store.read() as session:
        had = ledger.delivered(session, dataset, destination)
        unsent = series_state.unsent(session, destination)
    return [
        SliceLedger(id, had.windows(id), had.holes(id), had.complete_through(id), unsent.get(id))
        for id in caller.slices()
    ]


@for_users
def fill_holes(
    caller: Caller, dataset: str, destination: str, slice_id: str | None = None
) -> list[StoredRequest]:
    """Request the missing days of one slice, or of all. Slices that lack the same share a run."""
    target = _destination(caller, dataset, destination)
    if slice_id is not None and slice_id not in caller.slices():
        raise ForbiddenError(f"Slice '{slice_id}' is not one of yours.")
    lacking: dict[tuple[date, date], list[str]] = {}
    for each in by_slice(caller, dataset, destination):
        for hole in each.holes if slice_id in (None, each.slice) else ():
            last = (hole.end - timedelta(microseconds=1)).date()
            lacking.setdefault((hole.start.date(), last), []).append(each.slice)
    if not lacking:
        raise InputError("There are no holes to fill.")
    fills = (
        ExtractRequest(
            datasets=(dataset,),
            # A table also holds undeclared slices.
            slices=() if target.is_warehouse else tuple(ids),
            kind=ExtractKind.DATED,
            first=first,
            last=last,
            format=target.format or Format.PARQUET,
            load=target.is_warehouse,
            fills=destination,
        )
        for (first, last), ids in sorted(lacking.items())[:MAX_FILLS]
    )
    return [_submit_once(caller, each, f"Filling a hole ({target.label})") for each in fills]


def _submit_once(caller: Caller, request: ExtractRequest, reason: str) -> StoredRequest:
    """Submit the request, unless an identical one is still open. Then return that one."""
    digest, attempt = sha256(request.model_dump_json().encode()).hexdigest(), 0
    while True:
        token, attempt = f"{digest} {attempt}", attempt + 1
        with caller.workspace.store.read() as session:
            earlier = with_token(session, caller.name, token)
        if earlier is None or request_progress.get(caller, earlier.id).is_open:
            return requests.submit(caller, request, reason=reason, token=token)


def _destination(caller: Caller, dataset: str, key: str) -> extracts.Destination:
    for each in extracts.destinations(caller, dataset):
        if each.key == key:
            return each
    raise NotFoundError(f"Nothing of '{dataset}' has been delivered to '{key}'.")
