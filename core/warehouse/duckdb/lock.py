"""The queue for a DuckDB file, which admits one process at a time.

Each waiter keeps a ticket in a folder beside the file. A ticket lapses unless it is renewed, so one
that a dead or paused process left holds nobody up. The queue only makes turns fair: what keeps two
processes out of the file is DuckDB's own lock. So an error with a ticket is ignored, such as the
one that Windows gives for a file that another process is deleting or looking at.

A lock file cannot do this job. A waiter that is paused, as by Ctrl-Z, would keep its lock and stop
every load.
"""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import psutil

from core.warehouse.base import WarehouseError

_LIFE_SECONDS = 2
_TOGETHER_SECONDS = 2


class Ticket(NamedTuple):
    issued: int
    pid: int
    for_command: bool
    token: str

    @classmethod
    def issue(cls) -> "Ticket":
        return cls(time.time_ns(), os.getpid(), False, uuid4().hex)

    @property
    def file_name(self) -> str:
        return f"{self.issued}-{self.pid}-{self.for_command:d}-{self.token}.ticket"


class Queue:
    def __init__(self, file: Path) -> None:
        self._folder = file.with_name(f"{file.name}.queue")
        self._folder.mkdir(parents=True, exist_ok=True)

    def command_ticket(self) -> Ticket:
        """Issue a ticket for a command step. Commands that start together share one turn."""
        ticket = Ticket.issue()
        recent = ticket.issued - _TOGETHER_SECONDS * 10**9
        peers = [t.issued for t in self._tickets() if t.for_command and t.issued > recent]
        return ticket._replace(issued=min([ticket.issued, *peers]), for_command=True)

    def stay(self, ticket: Ticket, seconds: float = 0) -> None:
        """Join the queue or keep a place in it, until a little after `seconds` from now."""
        path, lapses = self._folder / ticket.file_name, time.time() + seconds
        with suppress(OSError):  # the next renewal brings it back
            path.touch()
            os.utime(path, (lapses, lapses))

    def leave(self, ticket: Ticket) -> None:
        with suppress(OSError):  # it will lapse
            (self._folder / ticket.file_name).unlink()

    def is_ahead(self, mine: Ticket) -> bool:
        """Whether someone who cannot share the file with this ticket's owner asked for it first."""
        return any(each < mine and not _can_share_file(each, mine) for each in self._tickets())

    def has_command_besides(self, mine: Ticket) -> bool:
        return any(each.for_command and each != mine for each in self._tickets())

    def note_opening(self) -> None:
        with suppress(OSError):  # a full disk must not keep anyone from reading
            (self._folder / "opener").write_text(str(os.getpid()), encoding="ascii")

    def was_last_opened_by(self, pid: int) -> bool:
        note = self._folder / "opener"
        return note.exists() and note.read_text(encoding="ascii") == str(pid)

    def _tickets(self) -> list[Ticket]:
        live = []
        for path in self._folder.glob("*.ticket"):
            with suppress(OSError):
                overdue = time.time() - path.stat().st_mtime
                if overdue < _LIFE_SECONDS:
                    issued, pid, for_command, token = path.stem.split("-")
                    live.append(Ticket(int(issued), int(pid), for_command == "1", token))
                elif overdue > 60:
                    path.unlink()
        return live


class PauseWatch:
    """Measures how long a process has been paused, by polling its status."""

    def __init__(self) -> None:
        self._pid, self._first, self._last = 0, 0.0, 0.0

    def seconds(self, pid: int) -> float:
        now, is_paused = time.monotonic(), False
        with suppress(psutil.Error):
            is_paused = psutil.Process(pid).status() == psutil.STATUS_STOPPED
        if not is_paused or pid != self._pid or now - self._last > _LIFE_SECONDS:
            self._pid, self._first = pid, now
        self._last = now
        return now - self._first

    def end(self, pid: int) -> None:
        self._pid = 0
        try:
            psutil.Process(pid).kill()
        except psutil.NoSuchProcess:
            return
        except psutil.AccessDenied:
            raise WarehouseError(f"Process {pid} is paused, and another user's. End it.") from None


def _can_share_file(other: Ticket, mine: Ticket) -> bool:
    if other.for_command:
        # Commands run side by side, and a command's turn is also that of a bynine that it calls.
        return mine.for_command or other.pid in _ancestors()
    return not mine.for_command and other.pid == mine.pid


@cache
def _ancestors() -> frozenset[int]:
    return frozenset(parent.pid for parent in psutil.Process().parents())
