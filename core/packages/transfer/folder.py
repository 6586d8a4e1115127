"""A folder on this machine's disks, or on a share that it has mounted."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from core import filesystem
from core.packages.transfer.storage import FileSystem

_BLOCK = 2**20
_BLOCKS_BETWEEN_FLUSHES = 16


class Folder(FileSystem):
    def write(self, file: IO[bytes], path: str) -> None:
        with Path(path).open("xb") as written:
            for count, block in enumerate(self.progress.blocks(file, _BLOCK), 1):
                written.write(block)
                # Flush as we go. On a slow share, one long flush at the end would look like a
                # stall.
                if count % _BLOCKS_BETWEEN_FLUSHES == 0:
                    os.fsync(written.fileno())
            written.flush()
            os.fsync(written.fileno())

    def read(self, path: str) -> Iterator[bytes]:
        with Path(path).open("rb") as file:
            yield from self.progress.blocks(file, _BLOCK)

    def entries(self, path: str) -> Iterator[tuple[str, bool]]:
        with os.scandir(path) as found:
            yield from ((each.name, each.is_dir(follow_symlinks=False)) for each in found)

    def exists(self, path: str) -> bool:
        return Path(path).exists()

    def make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def rename(self, path: str, target: str) -> None:
        filesystem.rename(Path(path), Path(target))

    def replace(self, path: str, target: str) -> None:
        filesystem.replace(Path(path), Path(target))

    def remove(self, path: str) -> None:
        if Path(path).is_dir():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    def remove_empty_folder(self, path: str) -> None:
        Path(path).rmdir()
