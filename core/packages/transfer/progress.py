"""A transfer's deadline, which moves on with each piece of data that gets through."""

import time
from collections.abc import Iterator
from typing import IO

CONNECT_SECONDS = 10
SILENCE_SECONDS = 60
# Where progress shows only when a large piece has arrived, the piece may travel this slowly.
SLOWEST_BYTES_A_SECOND = 50_000


class AbandonedError(Exception):
    """Nobody waits for this transfer any longer, so it must not go on."""


class Progress:
    """Told of each step by the thread that transfers, and watched by the one that waits."""

    def __init__(self) -> None:
        self._is_abandoned = False
        self.made()

    def made(self, bytes_under_way: int = 0) -> None:
        """Call it between steps, and before any that makes a file appear."""
        if self._is_abandoned:
            raise AbandonedError
        self._latest = time.monotonic(), seconds_for(bytes_under_way)

    def seconds_overdue(self) -> float:
        """How long it has been silent, if that is too long. Otherwise 0."""
        at, allowed = self._latest
        return allowed if time.monotonic() - at > allowed else 0

    def abandon(self) -> None:
        self._is_abandoned = True

    def blocks(self, file: IO[bytes], size: int) -> Iterator[bytes]:
        """All of the file. Asking for a block shows that the earlier ones are getting through."""
        file.seek(0)
        while block := file.read(size):
            self.made()
            yield block
        self.made()


def seconds_for(size: int) -> float:
    """The longest that one request with so many bytes may take."""
    return SILENCE_SECONDS + size / SLOWEST_BYTES_A_SECOND
