"""Backing a workspace up into one zip file, and restoring it."""

import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from core import filesystem, scratch, warehouse
from core.errors import InputError
from core.maintenance.shared_places import SharedPlaces
from core.sql import quoted
from core.steps.extract import staging
from core.store import copying, instance, key_values, packages
from core.store.audit import AuditEntry
from core.store.database import Store
from core.store.packages import Stored
from core.store.vault import KEY_FILE
from core.store.workspace import STORE_FILE, Workspace, parse_url
from core.warehouse.base import WriterLease
from core.warehouse.sql import literal

_WAREHOUSE = "warehouse.duckdb"
_LAST_FOLDER = "backup_folder"

Purpose = Literal["take_over", "copy"]


@dataclass(frozen=True)
class Contents:
    has_warehouse: bool
    packages: int


def write(workspace: Workspace, path: Path, *, with_packages: bool) -> Contents:
    """Write a backup.

    The store is copied before the warehouse, so that its ledger never claims rows that the copied
    warehouse lacks.
    """
    if path.exists():
        raise InputError(f"{path} exists already. Give a new name.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    clear_abandoned(workspace)
    staging.recover(workspace)
    with workspace.store.write() as session:
        key_values.put(session, _LAST_FOLDER, str(path.parent))
    with scratch.folder_in(path.parent, "backup") as folder:
        partial = folder / "backup.zip"
        copying.snapshot(workspace.store, folder / STORE_FILE)
        has_warehouse = _copy_warehouse(workspace, folder / _WAREHOUSE)
        partial.touch(mode=0o600)
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(folder / STORE_FILE, STORE_FILE)
            if has_warehouse:
                archive.write(folder / _WAREHOUSE, _WAREHOUSE, zipfile.ZIP_STORED)
            if (workspace.home / KEY_FILE).exists():
                archive.write(workspace.home / KEY_FILE, KEY_FILE)
            stored = _packages(workspace) if with_packages else ()
            count = sum(_add_package(archive, workspace.home, each) for each in stored)
        filesystem.rename(partial, path)
    return Contents(has_warehouse, count)


def clear_abandoned(workspace: Workspace) -> None:
    """Remove what the last backup left behind, if it was killed."""
    with workspace.store.read() as session:
        if folder := key_values.get(session, _LAST_FOLDER):
            scratch.clear_abandoned(Path(folder), "backup")


def restore(
    path: Path,
    home: Path,
    database_url: str | None,
    *,
    by: str,
    prepare: Callable[[Workspace], None],
    purpose: Purpose | None = None,
) -> Contents:
    """Restore a backup into a folder that has no workspace. Nothing is overwritten.

    The purpose is needed if the workspace writes to places outside its folder.
    """
    for existing in (home / STORE_FILE, home / _WAREHOUSE):
        if existing.exists():
            raise InputError(
                f"{existing} exists already. Restore into an empty folder, with --home."
            )
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with scratch.folder_in(home, "backup") as folder:
        _unpack(path, folder)
        has_warehouse = (folder / _WAREHOUSE).exists()
        saved = Workspace(folder)
        try:
            _settle_ownership(saved, purpose, has_warehouse=has_warehouse)
            prepare(saved)
            with saved.store.write() as session:
                at, name = saved.now(), path.name
                session.add(AuditEntry(at=at, who=by, action="restore", target=name, details={}))
            package_moves = _package_destinations(saved, home, only_inside_home=purpose == "copy")
            moves = _destinations(saved, home) | package_moves
            if database_url:
                target = Store(parse_url(database_url))
                copying.copy(saved.store, target)
                target.close()
        finally:
            saved.close()
        contents = Contents(has_warehouse, sum(map(Path.exists, package_moves)))
        if not database_url:  # last, since this is what makes the folder a workspace
            moves[folder / STORE_FILE] = home / STORE_FILE
        for unpacked, destination in moves.items():
            if unpacked.exists() and not destination.exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(unpacked, destination)
    return contents


def _settle_ownership(saved: Workspace, purpose: Purpose | None, *, has_warehouse: bool) -> None:
    """Make the unpacked store a copy of its original, or its successor."""
    if purpose == "copy":
        shared = SharedPlaces.of(saved, backup_has_warehouse=has_warehouse)
        with saved.store.write() as session:
            shared.leave_to_original(session)
        return
    if purpose is None:
        SharedPlaces.of(saved, backup_has_warehouse=has_warehouse).refuse_if_any()
    with saved.store.write() as session:
        instance.succeed(session)


def _copy_warehouse(workspace: Workspace, path: Path) -> bool:
    file = warehouse.embedded_file(workspace.warehouse_url)
    if not (file and file.exists()):
        return False
    with warehouse.opened(workspace.warehouse_url, WriterLease()) as opened:
        opened.allow_more_memory()
        name = quoted(opened.value("SELECT current_database()"))
        version = opened.value(
            "SELECT rtrim(tags['storage_version'], '+') FROM duckdb_databases() "
            "WHERE database_name = current_database()"
        )
        opened.execute(
            f"ATTACH {literal(str(path))} AS _bynine_backup (STORAGE_VERSION {literal(version)})"
        )
        try:
            opened.execute(f"COPY FROM DATABASE {name} TO _bynine_backup")
        finally:
            opened.execute("DETACH _bynine_backup")
    return True


def _packages(workspace: Workspace) -> Iterator[Stored]:
    return chain.from_iterable(packages.in_pages(workspace.store))


def _add_package(archive: zipfile.ZipFile, home: Path, package: Stored) -> bool:
    folder = home / package.folder
    for file in folder.rglob("*"):
        archive.write(file, f"packages/{package.id}/{file.relative_to(folder).as_posix()}")
    return folder.exists()


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo(STORE_FILE)
            archive.extractall(folder)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError):
        raise InputError(f"{path} is damaged, or is not a bynine backup.") from None
    if (folder / KEY_FILE).exists():
        (folder / KEY_FILE).chmod(0o600)


def _destinations(saved: Workspace, home: Path) -> dict[Path, Path]:
    """Map the unpacked key and warehouse to the paths where they belong."""
    destinations = {saved.home / KEY_FILE: home / KEY_FILE}
    if (saved.home / _WAREHOUSE).exists():
        elsewhere = saved.definitions().warehouse.url and warehouse.embedded_file(
            saved.warehouse_url
        )
        file = destinations[saved.home / _WAREHOUSE] = elsewhere or home / _WAREHOUSE
        for existing in filter(Path.exists, (file, Path(f"{file}.wal"))):
            raise InputError(
                f"The backup's warehouse belongs at {file}, and {existing.name} is there already. "
                "Move that away first."
            )
    return destinations


def _package_destinations(
    saved: Workspace, home: Path, *, only_inside_home: bool
) -> dict[Path, Path]:
    """Map each unpacked package to its folder. A folder outside `home` is the original's too."""
    return {
        saved.home / f"packages/{package.id}": home / package.folder
        for package in _packages(saved)
        if not (only_inside_home and Path(package.folder).is_absolute())
    }
