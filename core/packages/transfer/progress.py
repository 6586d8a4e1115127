"""A transfer's stall timeout, which starts again each time that data gets through."""

import time
from collections.abc import Iterator
from typing import IO

CONNECT_SECONDS = 10
SILENCE_SECONDS = 60
# The slowest rate allowed for a large request, which shows no progress until it has finished.
SLOWEST_BYTES_A_SECOND = 50_000


class AbandonedError(Exception):
    """The caller has timed out or been cancelled, so the transfer must stop."""


class Progress:
    """Shared by the transfer's thread, which reports progress, and the thread that waits."""

    def __init__(self) -> None:
        self._is_abandoned = False
        self.made()

    def made(self, bytes_under_way: int = 0) -> None:
        """Report progress, or raise if the transfer was abandoned.

        Call it between steps, and before any step that makes a file visible. `bytes_under_way` is
        the size of the next request, which is allowed extra time.
        """
        if self._is_abandoned:
            raise AbandonedError
        self._latest = time.monotonic(), seconds_for(bytes_under_way)

    def seconds_overdue(self) -> float:
        """Return the timeout in seconds if it has passed with no progress, and otherwise 0."""
        at, allowed = self._latest
        return allowed if time.monotonic() - at > allowed else 0

    def abandon(self) -> None:
        self._is_abandoned = True

    def blocks(self, file: IO[bytes], size: int) -> Iterator[bytes]:
        """Yield the whole file in blocks. Each request for a block counts as progress."""
        file.seek(0)
        while block := file.read(size):
            self.made()
            yield block
        self.made()


def seconds_for(size: int) -> float:
    """Return the timeout for one request of `size` bytes."""
    return SILENCE_SECONDS + size / SLOWEST_BYTES_A_SECOND
