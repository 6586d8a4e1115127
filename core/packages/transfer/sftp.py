"""An SFTP server, with or without OpenSSH's extensions."""

import asyncio
import stat
import threading
from collections import deque
from collections.abc import Awaitable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import IO, TypeVar, cast

import asyncssh

from core.model.destinations import Server
from core.packages.transfer import ssh
from core.packages.transfer.progress import Progress
from core.packages.transfer.storage import FileSystem

T = TypeVar("T")

_BLOCK = 2**17
_BLOCKS_UNDER_WAY = 32  # writes are pipelined, to hide a distant server's latency
_READ_BLOCK = 2**20
_LOST = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.ConnectionLost)


class Sftp(FileSystem):
    """An SFTP connection. asyncssh is asynchronous, so each has an event loop in its own thread."""

    def __init__(self, server: Server, progress: Progress) -> None:
        super().__init__(server, progress)
        self._loop, self._closed = asyncio.new_event_loop(), asyncio.Event()
        self._connection: asyncssh.SSHClientConnection | None = None
        threading.Thread(target=self._serve, name="bynine: SFTP", daemon=True).start()

    def connect(self) -> None:
        self._connection = self._call("sign in", ssh.connect(self.server))
        self._client = self._call("start SFTP", self._connection.start_sftp_client())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)

    def write(self, file: IO[bytes], path: str) -> None:
        doing, offset = f"write {_on_server(path)}", 0
        written = self._call(doing, self._client.open(_on_server(path), "wb"))
        under_way: deque[Future[int]] = deque()
        with _errors_of(doing):
            try:
                for block in self.progress.blocks(file, _BLOCK):
                    under_way.append(self._start(written.write(block, offset)))
                    offset += len(block)
                    if len(under_way) >= _BLOCKS_UNDER_WAY:
                        under_way.popleft().result()
                while under_way:
                    under_way.popleft().result()
                    self.progress.made()
            except Exception:
                with suppress(OSError):  # some servers cannot remove a file that is open
                    self._call(doing, written.close())
                raise
        self._call(doing, written.close())

    def read(self, path: str) -> Iterator[bytes]:
        doing = f"read {_on_server(path)}"
        file = self._call(doing, self._client.open(_on_server(path), "rb"))
        while block := cast(bytes, self._call(doing, file.read(_READ_BLOCK))):
            yield block
        self._call(doing, file.close())

    def entries(self, path: str) -> Iterator[tuple[str, bool]]:
        for each in self._call(f"list {_on_server(path)}", self._client.readdir(_on_server(path))):
            if each.filename not in (".", ".."):
                yield each.filename, stat.S_ISDIR(each.attrs.permissions or 0)

    def exists(self, path: str) -> bool:
        return self._call(f"look for {_on_server(path)}", self._client.exists(_on_server(path)))

    def make_folder(self, path: str) -> None:
        path = _on_server(path)
        self._call(f"make the folder {path}", self._client.makedirs(path, exist_ok=True))

    def rename(self, path: str, target: str) -> None:
        path, target = _on_server(path), _on_server(target)
        self._call(f"rename a file to {target}", self._client.rename(path, target))

    def replace(self, path: str, target: str) -> None:
        with suppress(PermissionError):
            renaming = self._client.posix_rename(_on_server(path), _on_server(target))
            self._call(f"replace {_on_server(target)}", renaming)
            return
        try:
            self.rename(path, target)
            return
        except PermissionError:
            if not self.exists(target):
                raise
        # Plain SFTP cannot rename over an existing file, so move the old one aside first. For a
        # moment there is no file, but there is never a partial one.
        old = f"{path}.old"
        self.rename(target, old)
        try:
            self.rename(path, target)
        except OSError:
            self.rename(old, target)
            raise
        with suppress(OSError):
            self.remove(old)

    def remove(self, path: str) -> None:
        path, client = _on_server(path), self._client
        if self._call(f"look for {path}", client.lexists(path)):
            is_folder = self._call(f"look for {path}", client.isdir(path))
            self._call(f"remove {path}", client.rmtree(path) if is_folder else client.remove(path))

    def remove_empty_folder(self, path: str) -> None:
        self._call(f"remove {_on_server(path)}", self._client.rmdir(_on_server(path)))

    def _serve(self) -> None:
        async def until_closed() -> None:
            await self._closed.wait()
            if self._connection:
                self._connection.close()  # returns without waiting for the server
                await self._connection.wait_closed()

        # Leaving the runner cancels any request that is still waiting for the server.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_closed())

    def _start(self, request: Awaitable[T]) -> Future[T]:
        async def awaited() -> T:
            return await request

        if self._closed.is_set():
            getattr(request, "close", lambda: None)()  # or Python warns that it never ran
            raise ConnectionError("The connection was closed.")
        return asyncio.run_coroutine_threadsafe(awaited(), self._loop)

    def _call(self, doing: str, request: Awaitable[T]) -> T:
        with _errors_of(doing):
            return self._start(request).result()


@contextmanager
def _errors_of(doing: str) -> Iterator[None]:
    """Translate asyncssh's errors. SFTP seldom gives a cause, so a refusal is a PermissionError."""
    try:
        yield
    except (*_LOST, CancelledError, BrokenPipeError) as error:
        raise ConnectionError(f"The connection was lost on trying to {doing}.") from error
    except asyncssh.Error as error:
        raise PermissionError(f"The server refused to {doing}: {error.reason}.") from error


def _on_server(path: str) -> str:
    """Translate a path for the server. `/~/` stands for the user's login folder."""
    return f".{path[2:]}" if f"{path}/".startswith("/~/") else path
