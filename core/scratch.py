"""Temporary folders for data. One that a killed process left behind is cleared on next use."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

_LOCK = "in-use.lock"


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
            if any(folder.iterdir()):  # an empty one may be about to be locked
                with FileLock(folder / _LOCK, blocking=False):
                    pass
                shutil.rmtree(folder)


def clear_published_copies(home: Path) -> None:
    """Delete the table copies that an older release's `publish` left behind when it was killed.

    They would otherwise keep values that a later mask is meant to erase.
    """
    for file in home.glob("tmp????????/data.parquet"):
        with suppress(OSError):
            if list(file.parent.iterdir()) == [file]:
                shutil.rmtree(file.parent)
