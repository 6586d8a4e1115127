"""Moving files to and from a folder, an SFTP server or an object store.

Every kind of destination has the same guarantees:

- A transfer that stops making progress times out.
- A file appears whole or not at all.
- A failed upload removes what it wrote.
- Memory use does not grow with a file's size.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TypeVar

from core.errors import BynineError, TransientError
from core.model.destinations import Server
from core.packages.transfer.progress import Progress
from core.packages.transfer.storage import Storage

T = TypeVar("T")

_POLL_SECONDS = 0.1
_CLEAN_UP_SECONDS = 3


class TransferError(BynineError):
    """A failed transfer. The message gives only the cause, and the caller adds what and where."""


class InterruptedTransferError(TransferError, TransientError):
    """The server could not be reached, fell silent or was too busy."""


class Transfers:
    """One connection to a server. After an error, make a new one."""

    def __init__(self, storage: Storage, check_stop: Callable[[], None]) -> None:
        self._storage, self._check_stop = storage, check_stop

    def put_file(self, file: IO[bytes], path: str) -> None:
        """Upload the whole file, in place of any that is at `path`."""
        self.watched(lambda: self._storage.put_file(file, path))

    def put_folder(self, folder: Path, names: Sequence[str], path: str) -> None:
        """Upload the named files of the folder into `path`. The last name is the last to appear.

        It is safe to repeat, wherever an earlier attempt stopped.
        """
        self.watched(lambda: self._storage.put_folder(folder, names, path))

    def files_in(self, path: str) -> list[str]:
        """Every file below the folder, relative to it. Names that start with a dot are left out."""
        return self.watched(lambda: sorted(self._storage.files_in(path)))

    def download(self, path: str, into: Path) -> None:
        def copy() -> None:
            into.parent.mkdir(parents=True, exist_ok=True)
            with into.open("wb") as file:
                for block in self._storage.read(path):
                    self._storage.progress.made()
                    file.write(block)

        self.watched(copy)

    def remove(self, path: str) -> None:
        self.watched(lambda: self._storage.remove(path))

    def watched(self, work: Callable[[], T]) -> T:
        """Run work that talks to the server, and time out if it stops making progress.

        The work runs in its own thread, because a call into a dead mount or a library cannot be
        interrupted. An abandoned thread stops at its next progress report, and commits nothing.
        """
        progress, result = self._storage.progress, Future[T]()

        def run() -> None:
            try:
                result.set_result(work())
            except BaseException as error:  # a panic in a Rust library is not an Exception
                result.set_exception(error)

        progress.made()
        threading.Thread(target=run, name="bynine: transfer", daemon=True).start()
        try:
            while not wait([result], _POLL_SECONDS).done:
                self._check_stop()
                if seconds := progress.seconds_overdue():
                    raise InterruptedTransferError(
                        f"The transfer timed out: it made no progress for {seconds:.0f} seconds."
                    )
        except BaseException:
            progress.abandon()
            wait([result], _CLEAN_UP_SECONDS)
            raise
        if error := result.exception():
            raise _explained(error) from error
        return result.result()


@contextmanager
def connected(server: Server, check_stop: Callable[[], None] = lambda: None) -> Iterator[Transfers]:
    """Connect to a server. `check_stop` is polled during a transfer, and raises to cancel it."""
    with closing(_storage(server)) as storage:
        transfers = Transfers(storage, check_stop)
        transfers.watched(storage.connect)
        yield transfers


def _storage(server: Server) -> Storage:
    if not server.scheme:
        from core.packages.transfer.folder import Folder

        return Folder(server, Progress())
    if server.scheme == "sftp":
        if not find_spec("asyncssh"):
            raise TransferError('SFTP needs an extra: pip install "bynine[sftp]".')
        from core.packages.transfer.sftp import Sftp

        return Sftp(server, Progress())
    from core.packages.transfer.bucket import Bucket

    return Bucket(server, Progress())


def _explained(error: BaseException) -> TransferError:
    is_transient = isinstance(error, ConnectionError | TimeoutError)
    kind = InterruptedTransferError if is_transient else TransferError
    return kind(str(error) or type(error).__name__)
