"""Cleaning up packages: expired ones, leftovers of killed runs, and records of deleted ones."""

import logging
import time
from contextlib import suppress

from sqlmodel import col, delete, select

from core import scratch
from core.packages import folders
from core.steps.extract import staging
from core.store import destination_owners, ledger, packages, requests
from core.store.audit import AuditEntry
from core.store.packages import Package, Stored
from core.store.requests import State
from core.store.runs import SCHEDULER
from core.store.sync_state import SyncState
from core.store.workspace import Workspace
from core.timing.windows import BEGINNING


def prune(workspace: Workspace) -> None:
    scratch.clear_published_copies(workspace.home)
    if not destination_owners.owns_package_folder(workspace):
        return
    staging.recover(workspace)
    _prune_versions(workspace)
    keep = workspace.definitions().settings.keep_packages
    oldest = workspace.now() - keep if keep else BEGINNING
    for page in packages.in_pages(workspace.store):
        done = [each for each in page if each.waiting_since is None]
        _forget(workspace, [p for p in done if p.created_at < oldest and _removed(workspace, p)])
        gone = [
            p for p in done if p.created_at >= oldest and staging.is_gone(workspace, p.id, p.folder)
        ]
        _forget(workspace, gone)


def _prune_versions(workspace: Workspace) -> None:
    """Delete the version files that no table or series will read again."""
    definitions = workspace.definitions()
    with workspace.store.read() as session:
        repeats = requests.newest(session, None, State.REPEATING, None, requests.MAX_REPEATS)
        named = session.exec(
            select(SyncState.destination, SyncState.dataset, SyncState.version_file)
        ).all()
    alive = {*map(ledger.step_destination, definitions.steps)}
    alive |= {*map(ledger.table_destination, definitions.loaded_tables)}
    alive |= {ledger.repeat_destination(each.id) for each in repeats}
    used = {
        folders.version_file(workspace.package_folder, destination, dataset, fence)
        for destination, dataset, fence in named
        if fence is not None
        and dataset in definitions.datasets
        and (destination in alive or not destination.startswith(("step ", "table ", "repeat ")))
    }
    for path in {*(workspace.package_folder / folders.SERIES).glob("*/*/*.parquet")} - used:
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > 86_400:  # a newer one may be about to commit
                path.unlink()


def _removed(workspace: Workspace, package: Stored) -> bool:
    try:
        folders.remove(workspace.home / package.folder)
    except OSError as error:  # on Windows, a file that somebody has open
        logging.getLogger("bynine").warning("Package %s is kept for now: %s", package.id, error)
        return False
    return True


def _forget(workspace: Workspace, removed: list[Stored]) -> None:
    if not removed:
        return
    with workspace.store.write() as session:
        session.exec(delete(Package).where(col(Package.id).in_([each.id for each in removed])))
        session.add(
            AuditEntry(
                at=workspace.now(),
                who=SCHEDULER,
                action="expire",
                target="packages",
                details={"folders": [each.folder for each in removed]},
            )
        )
