"""Connections that one step has finished with, kept a moment for the next.

Opening them is a large part of what a small table costs. They are kept only while a worker is
there to close them.
"""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

IDLE_SECONDS = 1.0


class Closable(Protocol):
    def close(self) -> None: ...


_lock = threading.Lock()
_idle: list[tuple[Hashable, Closable, float]] = []  # oldest first
_workers: list[object] = []


@contextmanager
def enabled() -> Iterator[None]:
    """Inside this block, call `close_idle` often."""
    _workers.append(token := object())
    try:
        yield
    finally:
        _workers.remove(token)
        if not _workers:
            close_idle(0)


def take(key: Hashable) -> Any:
    """The one that was last kept under this key, or None."""
    with _lock:
        at = max((n for n, (kept, _, _) in enumerate(_idle) if kept == key), default=None)
        return None if at is None else _idle.pop(at)[1]


def keep(key: Hashable, connection: Closable) -> None:
    """It must be as good as new."""
    with _lock:
        if _workers:
            _idle.append((key, connection, time.monotonic()))
            return
    connection.close()


def close_idle(seconds: float = IDLE_SECONDS) -> None:
    with _lock:
        now = time.monotonic()
        due = [each for _, each, since in _idle if now - since >= seconds]
        del _idle[: len(due)]
    for each in due:
        with suppress(Exception):
            each.close()
