"""Where `replay` reads packages: in a folder, or on a server from which it fetches them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from core import scratch
from core.errors import InputError
from core.model.destinations import Address, Destination, is_url
from core.packages import manifest, transfer


class PackageFolder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __str__(self) -> str:
        return self.shown(self.root)

    def shown(self, path: Path) -> str:
        """Return the path as the user knows it, for messages."""
        return str(path)

    def packages(self) -> list[Path]:
        """Return each package's folder. Only its manifest is sure to be there yet."""
        return [
            path.parent
            for path in sorted(self.root.rglob(manifest.FILE))
            if not any(part.startswith(".") for part in path.relative_to(self.root).parts)
        ]

    @contextmanager
    def with_files(self, package: Path) -> Iterator[None]:
        """Make all of the package's files available for the duration of the block."""
        yield


class _Downloads(PackageFolder):
    """Packages on a server. Every manifest is downloaded, but only one package at a time."""

    def __init__(self, root: Path, address: Address, transfers: transfer.Transfers) -> None:
        super().__init__(root)
        self._address, self._transfers = address, transfers
        # On Windows, a name with a backslash or a drive could lead out of the folder.
        self._names = [
            name
            for name in transfers.files_in(address.path or "/")
            if "\\" not in name and ":" not in name
        ]

    def shown(self, path: Path) -> str:
        return "/".join([str(self._address), *path.relative_to(self.root).parts])

    def packages(self) -> list[Path]:
        for name in self._names:
            if PurePosixPath(name).name == manifest.FILE:
                self._download(name)
        return super().packages()

    @contextmanager
    def with_files(self, package: Path) -> Iterator[None]:
        prefix = "".join(f"{part}/" for part in package.relative_to(self.root).parts)
        for name in self._names:
            if name.startswith(prefix) and name != f"{prefix}{manifest.FILE}":
                self._download(name)
        yield
        shutil.rmtree(package, ignore_errors=True)

    def _download(self, name: str) -> None:
        self._transfers.download(f"{self._address.path}/{name}", self.root / name)


@contextmanager
def opened(place: str | Path, beside: Path) -> Iterator[PackageFolder]:
    """Open a folder, a URL or `env:NAME`. Downloads go to a temporary folder inside `beside`."""
    given = Destination(place) if isinstance(place, str) else None
    if given is None or not is_url(given.reveal().strip()):
        folder = Path(given.reveal() if given else place)
        if not folder.is_dir():
            raise InputError(f"There is no folder {given or folder}.")
        yield PackageFolder(folder)
        return
    address = given.address()
    if not beside.is_dir():
        raise InputError(f"There is no folder {beside}.")
    try:
        with (
            transfer.connected(address.server) as transfers,
            scratch.folder_in(beside, "replay") as downloads,
        ):
            yield _Downloads(downloads / "packages", address, transfers)
    except transfer.TransferError as error:
        raise type(error)(given.scrub(f"{address} cannot be read: {error}")) from None
