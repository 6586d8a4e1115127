"""Detecting outside changes to a DuckDB file, and moving a damaged one away."""

import re
import struct
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from core import filesystem
from core.warehouse.base import WarehouseError

# A DuckDB file starts with a page that names the format, and then two headers, of which the one
# with the higher checkpoint number is in force. Its blocks of data follow.
_PAGE_BYTES = 4096
HEADER_BYTES = 3 * _PAGE_BYTES
_FORMAT_NAME = slice(8, 12)
_HEADER = struct.Struct("<8x Q 16x Q Q")  # the checkpoint's number, the blocks, and a block's bytes
_DEFAULT_BLOCK_BYTES = 262_144  # older files do not say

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


def is_incomplete(path: Path) -> bool:
    """Whether the file lacks DuckDB's headers, or is shorter than they say.

    Ask only after it has failed to open: a sound file may lack unused blocks at its end.
    """
    try:
        with path.open("rb") as file:
            start, size = file.read(HEADER_BYTES), path.stat().st_size
    except OSError:
        return False
    if len(start) < HEADER_BYTES or start[_FORMAT_NAME] != b"DUCK":
        return True
    _, blocks, block_bytes = max(_HEADER.unpack_from(start, page * _PAGE_BYTES) for page in (1, 2))
    return bool(size < HEADER_BYTES + blocks * (block_bytes or _DEFAULT_BLOCK_BYTES))


def file_id(path: Path) -> int | None:
    """Return the file's inode, which changes when another file takes its name."""
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def outside_version(path: Path) -> str:
    """Return a version string that changes only when something other than bynine writes."""
    return _noted_outside_version(path) or _version(path)


def is_as_closed(path: Path) -> bool:
    """Whether nothing has changed the file since bynine closed it."""
    return bool(_noted_outside_version(path))


def _noted_outside_version(path: Path) -> str | None:
    with suppress(OSError):
        closed_as, _, outside = _note(path).read_text(encoding="ascii").partition("/")
        if closed_as == _version(path):
            return outside
    return None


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
