"""Recording what became of a package that was to be sent."""

import json
from datetime import timedelta
from pathlib import Path

from sqlmodel import Session

from core.model.destinations import Address
from core.packages import manifest
from core.store import packages, series, series_state
from core.store.packages import Package
from core.store.workspace import Workspace

FIRST_RETRY, MAX_RETRY = timedelta(seconds=15), timedelta(minutes=10)


def sent(workspace: Workspace, package: Package, address: Address) -> None:
    with workspace.store.write() as session:
        if row := session.get(Package, package.id):
            row.waiting_since = row.retry_at = row.failures = row.error = None
            row.sent_at, row.sent_to = workspace.now(), str(address)
            series_state.update_waiting_problems(session, row.step, workspace.now(), row.slice)


def failed(workspace: Workspace, package: Package, why: str) -> None:
    """Record a failed send. The package stays first in its queue, and is retried after a pause."""
    why = " ".join(workspace.definitions().scrub(why).replace("\0", "").split())[:500]
    with workspace.store.write() as session:
        if (row := session.get(Package, package.id)) and row.waiting_since:
            pause = min(FIRST_RETRY * 2 ** min(row.failures or 0, 10), MAX_RETRY)
            row.failures, row.error = (row.failures or 0) + 1, why
            row.retry_at = workspace.now() + pause
            series_state.update_waiting_problems(session, row.step, workspace.now(), row.slice)


def give_up(workspace: Workspace, session: Session, package: Package, why: str) -> None:
    """Remove the package from its queue, with the later packages that depend on it.

    The recipient's series resumes from a full package: one that is already waiting, or else the
    next one made.
    """
    name = str(package.series)
    is_owed = workspace.definitions(session).destination_of(package.step, package.slice)
    for row in packages.waiting_from(session, name, package.slice, package.id):
        if row.id != package.id and _is_full(workspace.home / row.folder):
            break
        row.waiting_since, row.retry_at, row.error = None, None, why
        row.failures = (row.failures or 1) if is_owed else None
    else:
        series.start_again(session, name, [package.slice])
    series_state.update_waiting_problems(session, package.step, workspace.now(), package.slice)


def why_stranded(
    workspace: Workspace, session: Session, package: Package, address: Address
) -> str | None:
    """Return why the package is useless at this address, or None if it can be sent.

    A package of changes can only be applied where the previous package was sent.
    """
    place = str(address)
    earlier = packages.of_series(session, str(package.series), package.slice, package.id, 1)
    # If retention has deleted the previous package's record, assume that this one can be sent.
    if not earlier or earlier[0].sequence != (package.sequence or 0) - 1:
        return None
    if place in (package.sent_to, earlier[0].sent_to) or earlier[0].waiting_since:
        return None
    if _is_full(workspace.home / package.folder):
        return None
    return "Changes are not sent to a new destination. It starts with a full package."


def _is_full(folder: Path) -> bool:
    try:
        datasets = json.loads((folder / manifest.FILE).read_bytes())["datasets"]
    except FileNotFoundError:
        return False
    return all(each.get("full") for each in datasets.values())
