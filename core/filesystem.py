"""What Windows does differently with files."""

import errno
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# A virus scanner or an indexer holds a new file open for a moment, and Windows then refuses.
_RENAME_PAUSES = (0.05, 0.2, 0.75, 2, 4, 8) if sys.platform == "win32" else ()


def rename(path: Path, target: Path) -> None:
    """Rename a file or a folder, waiting for whatever has it open."""
    _when_free(lambda: path.rename(target))


def replace(path: Path, target: Path) -> None:
    """Put a file in another's place, waiting for whatever has either open."""
    _when_free(lambda: path.replace(target))


def _when_free(move: Callable[[], object]) -> None:
    for pause in _RENAME_PAUSES:
        try:
            move()
        except PermissionError:
            time.sleep(pause)
        else:
            return
    move()


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.restype = ctypes.c_ssize_t
    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _FILE_BASIC_INFO = 0x80, 7, 3, 0
    _READ_DATA, _SHARE_NOTHING, _SHARING_VIOLATION = 1, 0, 32

    def is_locked(path: Path) -> bool:
        """Whether another program has the file open, which here keeps a database from opening."""
        opened = _kernel.CreateFileW(
            str(path), _READ_DATA, _SHARE_NOTHING, None, _OPEN_EXISTING, 0, None
        )
        if opened == -1:
            return ctypes.get_last_error() == _SHARING_VIOLATION
        _kernel.CloseHandle(wintypes.HANDLE(opened))
        return False

    def changed_ns(path: Path, status: os.stat_result) -> int:
        """Here st_ctime is the time of creation, and the time of change must be asked for."""
        opened = _kernel.CreateFileW(
            str(path), _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, 0, None
        )
        if opened == -1:
            return status.st_ctime_ns
        # The times of creation, access, writing and change, in 100 ns; then the attributes.
        handle, info = wintypes.HANDLE(opened), (ctypes.c_int64 * 5)()
        _kernel.GetFileInformationByHandleEx(handle, _FILE_BASIC_INFO, info, ctypes.sizeof(info))
        _kernel.CloseHandle(handle)
        return int(info[3]) * 100 or status.st_ctime_ns

else:
    import fcntl

    def is_locked(path: Path) -> bool:
        """Whether another process has a lock on the file.

        Do not ask about a file that this process has locked: closing it here would free that lock.
        """
        with suppress(OSError), path.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return error.errno in (errno.EACCES, errno.EAGAIN)
        return False

    def changed_ns(path: Path, status: os.stat_result) -> int:
        """A number that moves whenever the file changes, whatever time a sender gives it."""
        return status.st_ctime_ns
