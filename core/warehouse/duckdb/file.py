"""A DuckDB file that this process's threads share, closed when idle or when another waits."""

import atexit
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from core import filesystem
from core.errors import unknown
from core.sql import quoted
from core.store.workers import SILENCE
from core.warehouse import damage, ownership
from core.warehouse.base import OWN_TABLES, BusyError, WarehouseError, WriterLease
from core.warehouse.duckdb import blocks, comments, memory
from core.warehouse.duckdb.lock import PauseWatch, Queue, Ticket

# The file stays open this long when idle, to save consecutive steps some 30 ms each.
_LINGER_SECONDS = 0.5
_POLL_SECONDS = 0.02
# How long a command has to open the file, besides the two seconds that any ticket lasts.
_HEAD_START_SECONDS = 3
_QUIET_WAIT_SECONDS = 5
MAX_WAIT_SECONDS = 2 * 3600
MAX_PAUSE_SECONDS = SILENCE.total_seconds() + 5  # by then, a worker has been declared dead

_SETTINGS = {
    "autoinstall_known_extensions": "false",
    "python_enable_replacements": "false",
    "storage_compatibility_version": "v1.4.0",  # for a new file, so that older clients can open it
    "write_buffer_row_group_memory_limit": "64MB",
}
_URL_OPTIONS = ("threads", "memory_limit")
# Another process may release the file just after it has blocked us, so try several times.
_TRIES_AT_A_FREE_FILE = 4


class SharedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.writers: dict[str, tuple[int, Callable[[], None]]] = {}  # fence and interrupt by table
        self.changed = threading.Condition()
        self.needs_reopening = False  # after a fault such as a full disk
        self.memory_mb = 0  # the limit in force, unless the URL sets one
        self._limits: dict[str, str] = {}
        self._queue, self._paused = Queue(path), PauseWatch()
        self._database: duckdb.DuckDBPyConnection | None = None
        self._users: set[Ticket] = set()
        # The users that had the file when another process began to wait for it.
        self._earlier_users: set[Ticket] | None = None
        self._last_used = self._retry_at = 0.0
        self._refusal = ""
        self.outside_version = ""  # see `damage.outside_version`
        self._file_id: int | None = None
        self._size = 0  # of the open file, when it was last looked at
        atexit.register(self._close_if_unused)

    def set_limits(self, options: Mapping[str, object]) -> None:
        """Set the URL's options. They apply from the next time that the file is opened."""
        for name in options.keys() - set(_URL_OPTIONS):
            raise unknown("warehouse URL option", name, _URL_OPTIONS)
        self._limits = {name: str(value) for name, value in options.items()}

    def raise_memory_limit(self, failed_mb: int) -> bool:
        """Raise the limit after work ran out at `failed_mb`. Return whether a retry may succeed."""
        with self.changed:
            if "memory_limit" in self._limits:
                return False
            if self.memory_mb == failed_mb:
                if (raised := memory.raise_limit(self.path, failed_mb)) is None:
                    return False
                self._set_memory(raised)
            return True

    def allow_memory(self, *, for_users_sql: bool) -> int:
        """Raise the memory limit if need be, and return it.

        It never falls while the file is open.
        """
        with self.changed:
            wanted = memory.limit_mb(self.path, None if for_users_sql else len(self._users))
            if wanted > self.memory_mb and "memory_limit" not in self._limits:
                self._set_memory(wanted)
            return self.memory_mb

    def _set_memory(self, megabytes: int) -> None:
        self.memory_mb = megabytes
        assert self._database
        with suppress(duckdb.Error), self._database.cursor() as connection:
            connection.execute(f"SET memory_limit = '{megabytes}MB'")  # else on reopening

    @contextmanager
    def connection(self, lease: WriterLease) -> Iterator[duckdb.DuckDBPyConnection]:
        ticket = Ticket.issue()
        self._wait(ticket, lease, lambda: self._enter(ticket))
        try:
            assert self._database
            with self._database.cursor() as connection:
                yield connection
        finally:
            with self.changed:
                self._users.remove(ticket)
                self._last_used = time.monotonic()
                self.changed.notify_all()

    @contextmanager
    def released(self, lease: WriterLease) -> Iterator[Callable[[], None]]:
        """Leave the file free long enough for a program that starts now to open it.

        A program that starts slowly keeps its turn for as long as the yielded function is called.
        """
        ticket = self._queue.command_ticket()
        self._wait(ticket, lease, lambda: self._vacate(ticket))
        try:
            yield lambda: self._queue.stay(ticket, _HEAD_START_SECONDS)
        finally:
            self._queue.leave(ticket)

    def _wait(self, ticket: Ticket, lease: WriterLease, attempt: Callable[[], bool]) -> None:
        began, told = time.monotonic(), False
        try:
            while True:
                with self.changed:
                    if attempt():
                        return
                    self._queue.stay(ticket)
                    self.changed.wait(_POLL_SECONDS)
                lease.check()
                waited = time.monotonic() - began
                if waited > _QUIET_WAIT_SECONDS and not told:
                    lease.log("Waiting for the warehouse file, which is in use.")
                    told = True
                self._check_holder(lease, waited)
        except BaseException:
            self._queue.leave(ticket)
            raise

    def _enter(self, ticket: Ticket) -> bool:
        if self._database:
            self._look_for_a_cut(self._database)
        if self._database and damage.file_id(self.path) != self._file_id:
            self.needs_reopening = True  # deleted or replaced: what is written now would go nowhere
        if self.needs_reopening:
            self._close_if_unused()
            return False
        if not self._queue.is_ahead(ticket):
            self._earlier_users = None
            if not self._open():
                return False
        else:
            # Another process is waiting. While earlier users keep the file open anyway, later ones
            # may join them.
            if self._earlier_users is None:
                self._earlier_users = set(self._users)
            if not self._earlier_users & self._users:
                self._close_if_unused()
                return False
        self._users.add(ticket)
        self._queue.leave(ticket)
        return True

    def _vacate(self, ticket: Ticket) -> bool:
        self._queue.stay(ticket, _HEAD_START_SECONDS)
        if self._users or self._queue.is_ahead(ticket):
            return False
        # Only opening the file proves that another bynine has released it. If another command has
        # it, that is for the two commands to settle.
        if not self._open() and not self._queue.has_command_besides(ticket):
            return False
        self._close_if_unused()
        self._queue.stay(ticket, _HEAD_START_SECONDS)
        return True

    def _open(self) -> bool:
        if self._database:
            return True
        if time.monotonic() < self._retry_at:  # however many threads wait, few attempts are made
            return False
        file_id = damage.file_id(self.path)
        self.outside_version = damage.outside_version(self.path)
        self.memory_mb = memory.limit_mb(self.path, None)  # recovering a log may need that much
        limits = {"threads": str(memory.THREADS), "memory_limit": f"{self.memory_mb}MB"}
        if not (database := self._connect_unless_in_use(limits | self._limits, file_id)):
            self._retry_at = time.monotonic() + 2 * _POLL_SECONDS
            return False
        self._database, self._refusal, self._last_used = database, "", time.monotonic()
        self._file_id, self._size = damage.file_id(self.path), 0
        self._look_for_a_cut(database)
        if "memory_limit" not in self._limits:
            self._set_memory(memory.limit_mb(self.path, 1))
        self._queue.note_opening()
        threading.Thread(target=self._watch, args=[database], daemon=True).start()
        return True

    def _connect_unless_in_use(
        self, limits: Mapping[str, str], file_id: int | None
    ) -> duckdb.DuckDBPyConnection | None:
        """Open the file, or return None if another process has it.

        This checks the file's lock, since the error's wording varies with system and language.
        """
        for _ in range(_TRIES_AT_A_FREE_FILE):
            try:
                return _connect(self.path, limits)
            except duckdb.Error as error:
                failure = error
            is_io_error = isinstance(failure, duckdb.IOException)
            if not is_io_error:
                break
            if any(map(filesystem.is_locked, (self.path, Path(f"{self.path}.wal")))):
                self._refusal = str(failure)
                return None
        if damage.failed_own_check(failure) or (is_io_error and blocks.is_cut_short(self.path)):
            raise damage.DamagedError(self.path, file_id, failure) from failure
        raise WarehouseError(f"The warehouse cannot be opened: {failure}") from failure

    def _watch(self, database: duckdb.DuckDBPyConnection) -> None:
        while self._database is database:
            time.sleep(2 * _POLL_SECONDS)
            with self.changed:
                if self._database is database:
                    self._look_for_a_cut(database)
                idle = time.monotonic() - self._last_used > _LINGER_SECONDS
                if not self._users and (idle or self._queue.is_ahead(Ticket.issue())):
                    self._close_if_unused()

    def _look_for_a_cut(self, database: duckdb.DuckDBPyConnection) -> None:
        """Notice that the open file has been cut short, before DuckDB writes past the gap.

        After that, the file has its full length again, and only reading it shows the damage.
        """
        with suppress(OSError, duckdb.Error):
            last_size, self._size = self._size, self.path.stat().st_size
            # DuckDB shortens the file too, but only to the size that it then needs.
            if self._size < last_size and self._size < blocks.bytes_in_use(database):
                self.suspect()

    def suspect(self) -> None:
        """Open the file again before any more work, and read every table then."""
        damage.suspect(self.path)
        self.needs_reopening = True

    def _close_if_unused(self) -> None:
        with self.changed:
            if self._database and not self._users:
                self._look_for_a_cut(self._database)
                database, self._database, self._earlier_users = self._database, None, None
                self.needs_reopening = False
                with suppress(duckdb.Error):  # what a last checkpoint leaves is in the log file
                    database.close()
                if damage.file_id(self.path) == self._file_id and not damage.is_suspect(self.path):
                    damage.note_closing(self.path, self.outside_version)

    def _check_holder(self, lease: WriterLease, waited: float) -> None:
        """Fail if the process that has the file is paused, or has had it too long.

        A paused bynine is ended instead, by a step that still holds its table's lock.
        """
        # DuckDB names the holder where the system tells it. Without that, the wait is the same.
        found = re.search(r"PID (\d+)", self._refusal)
        who = f"process {found[1]}" if found else "another process"
        if waited > MAX_WAIT_SECONDS:
            raise BusyError(
                f"{self.path} is still held by {who}. A DuckDB file admits one process at a time, "
                "so tools that stay connected need a PostgreSQL warehouse."
            )
        if not found or self._paused.seconds(pid := int(found[1])) <= MAX_PAUSE_SECONDS:
            return
        if lease.fence is None or not self._queue.was_last_opened_by(pid):
            raise BusyError(f"{self.path} is held by {who}, which is paused. Resume or end it.")
        lease.confirm()
        lease.log(f"Ending {who}: a paused bynine that holds the warehouse file.")
        self._paused.end(pid)


def _connect(path: Path, limits: Mapping[str, str]) -> duckdb.DuckDBPyConnection:
    # A damaged file may still open. Only reading it proves that rows are missing.
    is_doubtful = blocks.is_cut_short(path) or damage.is_suspect(path)
    with ExitStack() as on_failure:
        database = on_failure.enter_context(duckdb.connect(path, config={**_SETTINGS, **limits}))
        database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
        if is_doubtful:
            tables = database.sql("SELECT schema_name, table_name FROM duckdb_tables()").fetchall()
            for table in tables:
                database.execute(
                    f"SELECT max(hash(COLUMNS(*))) FROM {'.'.join(map(quoted, table))}"
                )
            damage.clear_suspicion(path)
        for name, columns in OWN_TABLES.items():
            declared = columns.format(mark_type="TEXT")
            database.execute(f"CREATE TABLE IF NOT EXISTS {name} ({declared})")
        comments.forget_lost_marks(database)
        with suppress(duckdb.CatalogException):  # there is nothing of bynine 0.1's to upgrade
            database.table(ownership.OLD_FENCES)
            database.execute(f"BEGIN; {ownership.upgrade_statements(quoted, 'main')}; COMMIT")
        on_failure.pop_all()
    return database


_files: dict[Path, SharedFile] = {}


def shared(path: Path) -> SharedFile:
    return _files.get(path) or _files.setdefault(path, SharedFile(path))
