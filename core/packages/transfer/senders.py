"""A pool of sender threads for each server, so that nothing waits behind a slow transfer.

A server starts with a few senders, and each reuses its connection from one item to the next. A
sender that has spent `SLOW_SECONDS` on one item stops counting towards that number, so another is
started, up to a hard limit.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

SLOW_SECONDS = 2
# The limits on fast senders, and then on all senders, fast or slow.
_FAST_PER_SERVER, _FAST_IN_ALL = 4, 32
_MOST_PER_SERVER, _MOST_IN_ALL = 16, 256
_POLL_SECONDS = 0.1


@dataclass(eq=False)
class Backlog(Generic[T]):
    """One server's items, and what its senders have learnt of that server."""

    items: deque[T] = field(default_factory=deque)
    connected: set[threading.Thread] = field(default_factory=set)
    is_full: bool = False  # the server accepted some connections, then refused one
    failures_in_a_row: int = 0
    last_failure: str = ""


class _Sender(threading.Thread, Generic[T]):
    def __init__(self, backlog: Backlog[T], send: "Send[T]", ended: threading.Event) -> None:
        super().__init__(name="bynine: sender", daemon=True)
        self.backlog, self._send, self._ended = backlog, send, ended
        self.is_done, self._item_began = False, time.monotonic()

    @property
    def is_fast(self) -> bool:
        return time.monotonic() - self._item_began < SLOW_SECONDS

    def run(self) -> None:
        try:
            self._send(self.backlog, self._items())
        finally:
            self.is_done = True
            self._ended.set()

    def _items(self) -> Iterator[T]:
        while True:
            try:
                item = self.backlog.items.popleft()
            except IndexError:
                return
            self._item_began = time.monotonic()
            yield item


# One sender's work: it takes the backlog's items from the iterator, one at a time.
Send = Callable[[Backlog[T], Iterator[T]], None]


def work_off(backlogs: Sequence[Backlog[T]], send: Send[T]) -> None:
    """Send every backlog's items. Return when all are taken and every sender has ended."""
    senders: list[_Sender[T]] = []
    ended = threading.Event()
    while senders or any(each.items for each in backlogs):
        # Each server gets its first sender before any gets a second.
        for _ in range(_FAST_PER_SERVER):
            for backlog in backlogs:
                if _needs_another(backlog, senders):
                    senders.append(_Sender(backlog, send, ended))
                    senders[-1].start()
        ended.wait(_POLL_SECONDS)
        ended.clear()
        senders = [each for each in senders if not each.is_done]


def _needs_another(backlog: Backlog[T], senders: Sequence[_Sender[T]]) -> bool:
    if not backlog.items or len(senders) >= _MOST_IN_ALL:
        return False
    own = [each for each in senders if each.backlog is backlog]
    if (own and backlog.is_full) or len(own) >= _MOST_PER_SERVER:
        return False
    return (
        sum(each.is_fast for each in own) < _FAST_PER_SERVER
        and sum(each.is_fast for each in senders) < _FAST_IN_ALL
    )
