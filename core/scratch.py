"""Temporary folders for data. One that a killed process left behind is cleared on next use."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

_LOCK = "in-use.lock"
_NEW_SECONDS = 3600


@contextmanager
def folder_in(parent: Path, purpose: str) -> Iterator[Path]:
    clear_abandoned(parent, purpose)
    with (
        TemporaryDirectory(dir=parent, prefix=f".bynine-{purpose}-") as name,
        FileLock(Path(name, _LOCK)),
    ):
        yield Path(name)


def clear_abandoned(parent: Path, purpose: str) -> None:
    for folder in parent.glob(f".bynine-{purpose}-*"):
        with suppress(OSError):  # in use, another user's, or just removed
            if not _may_be_starting(folder):
                with FileLock(folder / _LOCK, blocking=False):
                    pass
                shutil.rmtree(folder)


def _may_be_starting(folder: Path) -> bool:
    """Whether its owner may be about to lock it. A lock file exists before it is held."""
    has_data = any(each.name != _LOCK for each in folder.iterdir())
    return not has_data and time.time() - folder.stat().st_mtime < _NEW_SECONDS


def clear_published_copies(home: Path) -> None:
    """Delete the table copies that an older release's `publish` left behind when it was killed.

    They would otherwise keep values that a later mask is meant to erase.
    """
    for file in home.glob("tmp????????/data.parquet"):
        with suppress(OSError):
            if list(file.parent.iterdir()) == [file]:
                shutil.rmtree(file.parent)
