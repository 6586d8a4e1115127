"""The row versions that a destination holds of one dataset, as a Parquet file.

A file is never changed, and counts only once the destination's state names it. If it is lost or
damaged, a table's own values are read in its place, and a series starts again with a full package.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from core.errors import TransientError
from core.packages import folders

_BATCH_ROWS = 2**16


class DamagedVersionsError(TransientError):
    """The file is missing or cannot be read."""


class VersionFile:
    def __init__(self, package_folder: Path, destination: str, dataset: str, fence: int) -> None:
        self.fence = fence
        self.path = folders.version_file(package_folder, destination, dataset, fence)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        try:
            with self.path.open("rb") as file:
                found = parquet.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
                yield from found.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            raise DamagedVersionsError(f"{self.path} cannot be read: {error}") from error

    def write(self, schema: pa.Schema, versions: Iterable[pa.RecordBatch]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with (
            self.path.open("wb") as file,
            parquet.ParquetWriter(
                file,
                schema,
                compression="none",  # hashes do not compress
                use_dictionary=False,
                write_statistics=False,
                write_page_checksum=True,
            ) as writer,
        ):
            for batch in filter(len, versions):
                writer.write_batch(batch.cast(schema))

    def remove_older(self) -> None:
        """Delete older files, including those of failed attempts, once the state names this one."""
        for path in self.path.parent.glob("[0-9]*.parquet"):
            if int(path.stem) < self.fence:
                with suppress(OSError):  # on Windows, one that is still being read
                    path.unlink()
