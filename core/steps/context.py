"""What the engine gives a step, and what the step gives back."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlmodel import Session

from core.errors import BynineError
from core.model.backfill import Backfill
from core.model.definitions import Definitions
from core.model.problems import Hold
from core.store import pending_changes
from core.store.workspace import Workspace


class StoppedError(BynineError):
    """The step was cancelled, timed out, or lost its lock."""


class RescheduleError(BynineError):
    """Asks the engine to free the step's table and run it again after `pause`."""

    def __init__(self, message: str, pause: timedelta) -> None:
        super().__init__(message)
        self.pause = pause


@dataclass(frozen=True)
class TableOutcome:
    """What became of one table of a step that builds several."""

    data_through: datetime | None = None
    rows: int | None = None
    error: str | None = None  # why it failed
    blocked_by: str | None = None  # the failed table that kept this one from being built
    definition_hash: str | None = None  # a hash of its own definition, such as a dbt model's


class DetailedError(BynineError):
    """A failure that carries `details` and `tables`, as an Outcome does."""

    def __init__(
        self,
        message: str,
        details: dict[str, Any],
        tables: Mapping[str, TableOutcome] | None = None,
    ) -> None:
        super().__init__(message)
        self.details, self.tables = details, tables or {}


class BlockedError(DetailedError):
    """The step built what it could, and skipped the tables downstream of another step's failure."""


class Stop:
    """A request to stop, which also interrupts whatever the step is blocked in."""

    def __init__(self) -> None:
        self.reason = ""
        self._requested = threading.Event()
        self._interrupts: list[Callable[[], object]] = []

    def request(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._requested.set()
        for interrupt in list(self._interrupts):
            interrupt()

    def check(self) -> None:
        if self._requested.is_set():
            raise StoppedError(self.reason)

    def pause(self, seconds: float) -> None:
        self._requested.wait(seconds)
        self.check()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Inside this block, a request calls `interrupt` from another thread."""
        self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        finally:
            self._interrupts.remove(interrupt)


@dataclass(frozen=True)
class StepContext:
    workspace: Workspace
    definitions: Definitions
    run_id: int
    job: str
    name: str
    log: Callable[[str], None]  # masks any secrets
    progress: Callable[[int, int | None], None]  # rows so far and rows expected; cheap to call
    # The fencing token, which rises with every lock granted. The warehouse refuses a commit with an
    # older token than one that it has seen.
    fence: int
    # Raises StoppedError if the lock is lost. Call it inside a store write that records results.
    confirm_lock: Callable[[Session], None]
    stop: Stop = field(default_factory=Stop)
    waits: int = 0  # how often this step has raised RescheduleError in this run
    # Takes a started program's pid, so that it can be ended if this worker is killed.
    spawned: Callable[[int], None] = lambda pid: None
    committed: Callable[[str], None] = lambda table: None  # told of each warehouse commit
    allow_drop: bool = False  # a person has agreed to a load that removes most of its table
    take_over: bool = False  # a person has agreed to replace tables of another owner
    inputs_through: Sequence[datetime | None] = ()  # each input's data-through at the start
    # the oldest cursor of input rows changed since its last run
    changed_since: datetime | None = None
    backfill: Backfill | None = None  # the days to work on, in place of the ordinary window

    def note_change(self, table: str, oldest: datetime | None) -> None:
        """Move the window of each step that reads the table back to `oldest`.

        Call it twice: before the commit, in case of a crash, and after it, in case a reader has
        just started.
        """
        if oldest and table in self.definitions.graph.change_readers:
            with self.workspace.store.write() as session:
                pending_changes.note(session, self.definitions, table, oldest)


@dataclass(frozen=True)
class Outcome:
    rows: int | None = None
    window_start: datetime | None = None
    window_end: datetime | None = None
    # The data-through that the step itself can vouch for. The engine combines it with its inputs'.
    data_through: datetime | None = None
    details: dict[str, Any] = field(default_factory=dict)  # JSON values only
    warnings: tuple[str, ...] = ()  # for admins
    held_back: Hold | None = None  # why `data_through` is earlier than the read
    # For each dataset read from a replica whose lag cannot be seen: why not, and the remedy.
    hidden_lag: Mapping[str, str] = field(default_factory=dict)
    # The tables that the step builds besides the one of its own name.
    tables: Mapping[str, TableOutcome] = field(default_factory=dict)
