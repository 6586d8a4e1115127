"""Looking after the workspace: its workers, backups, and the move to PostgreSQL."""

import os
from pathlib import Path

from core.engine import liveness
from core.engine.liveness import WorkerStatus
from core.errors import InputError
from core.maintenance import backups
from core.maintenance.backups import Contents, Purpose
from core.services.access import Caller, for_admins, for_users
from core.store import copying, instance
from core.store.database import Store
from core.store.workspace import MOVED_FILE, STORE_FILE, default_home, parse_url


@for_users
def scheduler_is_alive(caller: Caller) -> bool:
    return liveness.scheduler_is_alive(caller.workspace)


@for_admins
def workers(caller: Caller) -> list[WorkerStatus]:
    return liveness.worker_statuses(caller.workspace)


@for_admins
def store_is_sqlite(caller: Caller) -> bool:
    return caller.workspace.store.is_sqlite


@for_admins
def backup(caller: Caller, path: Path, *, with_packages: bool = True) -> Contents:
    contents = backups.write(caller.workspace, path.resolve(), with_packages=with_packages)
    with caller.workspace.store.write() as session:
        caller.audit(session, "backup", path.name, packages=contents.packages)
    return contents


def restore(path: Path, by: str, purpose: Purpose | None = None) -> tuple[Path, Contents]:
    """Restore a backup. It takes no caller, because the workspace does not exist yet."""
    home, url = default_home(), os.environ.get("BYNINE_DATABASE_URL")
    contents = backups.restore(
        path, home, url, by=by, prepare=liveness.forget_workers, purpose=purpose
    )
    return home, contents


@for_admins
def move_store(caller: Caller, database_url: str) -> int:
    """Copy the SQLite store to an empty PostgreSQL database, and retire the file.

    Returns the number of rows copied.
    """
    workspace, url = caller.workspace, parse_url(database_url)
    if url.get_backend_name() != "postgresql":
        raise InputError("BYNINE_DATABASE_URL must start with postgresql://.")
    if alive := [each for each in workers(caller) if each.is_alive]:
        raise InputError(f"Stop bynine first: process {alive[0].pid} is working on this workspace.")
    liveness.forget_workers(workspace)
    with workspace.store.write() as session:
        caller.audit(session, "move store", f"{url.host}/{url.database}")
    target = Store(url)
    try:
        rows = copying.copy(workspace.store, target)
        with target.write() as session:
            instance.succeed(session)
    finally:
        target.close()
    copying.snapshot(workspace.store, workspace.home / MOVED_FILE)
    workspace.close()
    for file in workspace.home.glob(f"{STORE_FILE}*"):
        file.unlink()
    return rows
