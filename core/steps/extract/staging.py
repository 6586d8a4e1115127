"""Packages are built in a staging folder, committed in the store, and only then published.

Only the holder of the step's lock can commit. Publishing a committed package is one rename, which
anybody may do, so a kill at any point neither loses a package nor repeats one.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from core.errors import BynineError
from core.filesystem import rename
from core.packages import folders
from core.steps.context import StepContext
from core.store import destination_owners, packages, runs
from core.store.packages import Package
from core.store.runs import Run, RunKind
from core.store.workspace import Workspace


@contextmanager
def folder_for(context: StepContext) -> Iterator[Path]:
    """Yield an empty staging folder. On exit, publish what was committed and delete the rest."""
    root = context.workspace.package_folder
    folder = root / folders.STAGING / f"{context.run_id}.{context.name}.{context.fence}"
    try:
        folder.mkdir(parents=True)
        # Clear earlier attempts of this step. They can no longer commit, and may hold values that
        # have since been masked.
        for other in folder.parent.iterdir():
            attempt, _, fence = other.name.rpartition(".")
            if attempt == folder.stem and fence.isdecimal() and int(fence) < context.fence:
                _publish(context.workspace, other, is_finished=True)
        try:
            yield folder
        finally:
            _publish(context.workspace, folder, is_finished=True)
    except OSError as error:
        raise BynineError(f"Packages cannot be written in {root}: {error}") from error


def targets(context: StepContext, slice_ids: Iterable[str]) -> dict[str, Path]:
    """Return the folder in which each slice's package will appear.

    The name includes the run's time, because run numbers can repeat after a restore.
    """
    with context.workspace.store.read() as session:
        run = runs.get(session, context.run_id)
    step = f"-{context.name}" if run.kind is RunKind.JOB else ""
    name, root = f"{run.due_at:%Y%m%dT%H%M%SZ}-run{run.id}{step}", context.workspace.package_folder
    found = {}
    for id in slice_ids:
        (parent := root / folders.slice_folder(id)).mkdir(exist_ok=True)
        found[id] = parent / (f"{name}-{context.fence}" if (parent / name).exists() else name)
    return found


def recover(workspace: Workspace) -> None:
    """Publish or delete what killed attempts left. Anything that fails is tried next time."""
    if not destination_owners.owns_package_folder(workspace):
        return
    for folder in sorted((workspace.package_folder / folders.STAGING).glob("*")):
        with suppress(OSError):
            _publish(workspace, folder, is_finished=False)


def is_gone(workspace: Workspace, package_id: int, folder: str) -> bool:
    """Whether the package was deleted, as opposed to being on a disk that is not mounted."""
    place = workspace.home / folder
    staging = place.parents[1] / folders.STAGING
    if place.exists() or not staging.is_dir():
        return False
    with workspace.store.read() as session:
        package = session.get(Package, package_id)
    if package and (staging / f"{package.run_id}.{package.step}.{package.fence}").exists():
        return False  # it is about to be published
    return not place.exists()


def _publish(workspace: Workspace, folder: Path, *, is_finished: bool) -> None:
    number, step, fence, *_ = f"{folder.name}..".split(".")
    run_id = int(number) if number.isdecimal() else 0
    with workspace.store.write() as session:  # the write lock waits for any commit in flight
        run = session.get(Run, run_id)
        committed = [p for p in packages.of_run(session, run_id, step) if str(p.fence) == fence]
    for package in committed:
        target = workspace.home / package.folder
        with suppress(FileNotFoundError):  # somebody else has published it
            target.parent.mkdir(exist_ok=True)
            rename(folder / target.parent.name, target)
    if is_finished or committed or not run or run.status.is_over:
        shutil.rmtree(folder, ignore_errors=True)
