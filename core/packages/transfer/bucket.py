"""S3, Azure Blob Storage and Google Cloud Storage, where a file appears only once it is whole."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from core.packages.transfer import clouds
from core.packages.transfer.storage import Storage

_MAX_PARTS = 10_000  # of one file, on S3


class Bucket(Storage):
    def connect(self) -> None:
        self._store = clouds.store(self.server)

    def put_file(self, file: IO[bytes], path: str) -> None:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        with clouds.errors_of(self.server, "write"):
            if size <= clouds.PART_BYTES:
                self.progress.made(size)
                self._store.put(_key(path), file.read(), use_multipart=False)
                return
            part = max(clouds.PART_BYTES, -(-size // _MAX_PARTS))
            # One part at a time keeps memory flat. If one fails, the library aborts the upload.
            self._store.put(_key(path), self._parts(file, part), chunk_size=part, max_concurrency=1)

    def put_folder(self, folder: Path, names: Sequence[str], path: str) -> None:
        for name in names:
            with (folder / name).open("rb") as file:
                self.put_file(file, f"{path}/{name}")

    def files_in(self, path: str) -> Iterator[str]:
        with clouds.errors_of(self.server, "list"):
            for page in self._store.list(_key(path) or None):
                self.progress.made()
                for each in page:
                    name = each["path"].removeprefix(_key(path)).lstrip("/")
                    if "/." not in f"/{name}":
                        yield name

    def read(self, path: str) -> Iterator[bytes]:
        # Each request has a time limit, so a large file is read in many ranges.
        with clouds.errors_of(self.server, "read"):
            size = self._store.head(_key(path))["size"]
            for start in range(0, size, clouds.PART_BYTES):
                length = min(clouds.PART_BYTES, size - start)
                self.progress.made(length)
                yield bytes(self._store.get_range(_key(path), start=start, length=length))

    def remove(self, path: str) -> None:
        with clouds.errors_of(self.server, "delete"):
            self._store.delete(_key(path))

    def _parts(self, file: IO[bytes], size: int) -> Iterator[bytes]:
        while part := file.read(size):
            self.progress.made(size)
            yield part
        self.progress.made(size)


def _key(path: str) -> str:
    return path.strip("/")
