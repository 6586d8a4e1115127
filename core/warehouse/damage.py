"""Detecting outside changes to a DuckDB file, and moving a damaged one away."""

import re
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from core import filesystem
from core.warehouse.base import WarehouseError

# DuckDB has no error class for these, so match its messages, which are never translated.
_FAILED_CHECK = re.compile("Corrupt database file|WAL checkpoint iteration does not match")


class LostError(WarehouseError):
    """The warehouse as a whole is gone, and not just out of reach."""


class DamagedError(LostError):
    def __init__(self, path: Path, file_id: int | None, cause: Exception) -> None:
        super().__init__(
            f"The warehouse file {path} is damaged. Put a backup's in its place, or move it away "
            f"and run the jobs again. {cause}"
        )
        self.path, self.file_id = path, file_id

    def set_aside(self, suffix: str) -> Path | None:
        """Rename the file and its log, unless another process has done so first."""
        if file_id(self.path) != self.file_id:
            return None
        kept, log = Path(f"{self.path}.{suffix}"), Path(f"{self.path}.wal")
        if log.exists():
            filesystem.rename(log, Path(f"{kept}.wal"))
        filesystem.rename(self.path, kept)
        return kept


def failed_own_check(error: Exception) -> bool:
    """Whether DuckDB found a wrong checksum, or a log that belongs to another file."""
    return bool(_FAILED_CHECK.search(str(error)))


def file_id(path: Path) -> int | None:
    """Return the file's inode, which changes when another file takes its name."""
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def suspect(path: Path) -> None:
    """Have every table read when the file is next opened, to find out whether it is damaged."""
    with suppress(OSError):  # on a full disk, the next failed read asks again
        _suspicion(path).touch()


def is_suspect(path: Path) -> bool:
    return _suspicion(path).exists()


def clear_suspicion(path: Path) -> None:
    with suppress(OSError):
        _suspicion(path).unlink()


def outside_version(path: Path) -> str:
    """A text that stays the same until another program or a `sql` step changes the file."""
    version = _version(path)
    with suppress(OSError):
        closed_as, _, outside = _note(path).read_text(encoding="ascii").partition("/")
        if closed_as == version:
            return outside
    return version


def note_closing(path: Path, outside_version: str) -> None:
    with suppress(OSError):  # without the note, the file is only checked once more
        _note(path).write_text(f"{_version(path)}/{outside_version}", encoding="ascii")


def _version(path: Path) -> str:
    try:
        stat = path.stat()
    except FileNotFoundError:
        return uuid4().hex
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"


def _note(path: Path) -> Path:
    return Path(f"{path}.queue", "closed")


def _suspicion(path: Path) -> Path:
    return Path(f"{path}.queue", "suspect")
