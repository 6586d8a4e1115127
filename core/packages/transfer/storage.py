"""The interface of a kind of destination, and atomic uploads for those that have folders."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from posixpath import dirname, split
from secrets import token_hex
from typing import IO

from core.model.destinations import Server
from core.packages.transfer.progress import Progress


class Storage(ABC):
    """One kind of destination. `Transfers` documents the methods.

    The methods may block for ever, so call them only through `Transfers`. They raise OSError. A
    ConnectionError or a TimeoutError means that trying again may help.
    """

    def __init__(self, server: Server, progress: Progress) -> None:
        self.server, self.progress = server, progress

    def connect(self) -> None:  # noqa: B027
        pass

    def close(self) -> None:  # noqa: B027
        """Close the connection. This must not block, and may be called during another method."""

    @abstractmethod
    def put_file(self, file: IO[bytes], path: str) -> None: ...

    @abstractmethod
    def put_folder(self, folder: Path, names: Sequence[str], path: str) -> None: ...

    @abstractmethod
    def files_in(self, path: str) -> Iterator[str]: ...

    @abstractmethod
    def read(self, path: str) -> Iterator[bytes]: ...

    @abstractmethod
    def remove(self, path: str) -> None: ...


class FileSystem(Storage):
    """Storage that shows a file while it is written, so uploads are staged and then renamed."""

    def put_file(self, file: IO[bytes], path: str) -> None:
        # The staging folder is named without the middle of the file's name: data.1f3a.parquet uses
        # data.parquet. So it clears what a killed upload left, though each upload has a new name.
        folder, name = split(path)
        kind = f"{name.partition('.')[0]}{Path(name).suffix}"
        with self._staging(folder, kind) as staged:
            self.write(file, staged)
            self.progress.made()
            self.replace(staged, path)

    def put_folder(self, folder: Path, names: Sequence[str], path: str) -> None:
        with self._staging(*split(path)) as staged:
            self._make_folders(staged, names)
            for name in names:
                with (folder / name).open("rb") as file:
                    self.write(file, f"{staged}/{name}")
            if not self.exists(path):
                self.progress.made()
                with suppress(OSError):
                    self.rename(staged, path)
                    return
            # Move the files one by one: the server cannot rename folders, or the target exists and
            # must stay visible.
            self._make_folders(path, names)
            for name in names:
                self.progress.made()
                self.replace(f"{staged}/{name}", f"{path}/{name}")

    def files_in(self, path: str) -> Iterator[str]:
        for name, is_folder in self.entries(path):
            self.progress.made()
            if name.startswith("."):
                continue
            if is_folder:
                yield from (f"{name}/{each}" for each in self.files_in(f"{path}/{name}"))
            else:
                yield name

    @contextmanager
    def _staging(self, folder: str, name: str) -> Iterator[str]:
        """Yield a hidden path for this attempt alone, so that a stalled one cannot touch it."""
        hidden = f"{folder.rstrip('/')}/.{name}.partial"
        with suppress(OSError):
            self.remove(hidden)  # what an earlier try left
        self.make_folder(hidden)
        staged = f"{hidden}/{token_hex(4)}"
        try:
            yield staged
        finally:
            with suppress(OSError):
                self.remove(staged)
                self.remove_empty_folder(hidden)

    def _make_folders(self, path: str, names: Sequence[str]) -> None:
        for folder in sorted({dirname(f"{path}/{name}") for name in names}):
            self.progress.made()
            self.make_folder(folder)

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file, or a folder with its contents. A missing path is not an error."""

    @abstractmethod
    def remove_empty_folder(self, path: str) -> None: ...

    @abstractmethod
    def make_folder(self, path: str) -> None:
        """Create the folder and its parents, unless it exists."""

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def entries(self, path: str) -> Iterator[tuple[str, bool]]:
        """Yield each name in the folder, and whether it is a folder."""

    @abstractmethod
    def write(self, file: IO[bytes], path: str) -> None: ...

    @abstractmethod
    def rename(self, path: str, target: str) -> None:
        """Rename a file or folder to a name that is not in use."""

    @abstractmethod
    def replace(self, path: str, target: str) -> None:
        """Rename a file, in place of any that has the name."""
