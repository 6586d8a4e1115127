"""Publishing a table to a folder or a bucket atomically: readers see the old or the new one."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
from pyarrow import parquet

from core.errors import BynineError
from core.model.destinations import Address
from core.packages import transfer
from core.packages.split import rechunked

PARQUET_FILE = "data.parquet"


def replace(
    format: str,
    address: Address,
    table: str,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    scratch: Path,
    check_stop: Callable[[], None],
) -> None:
    """Replace the published table. `scratch` is a local folder with room for it as Parquet."""
    server, folder = address.server, f"{address.path}/{table}"
    try:
        if format == "parquet":
            with (
                _as_parquet(schema, batches, scratch, check_stop) as file,
                transfer.connected(server, check_stop) as transfers,
            ):
                transfers.put_file(file, f"{folder}/{PARQUET_FILE}")
            return
        if server.scheme == "sftp":  # validation misses this if the URL is in an env: variable
            raise OSError("A Delta table cannot be written over SFTP.")
        if not find_spec("deltalake"):
            raise BynineError('Delta tables need an extra: pip install "bynine[delta]".')
        from core.packages import delta

        schema = delta.storable(schema)
        with (
            _as_parquet(schema, batches, scratch, check_stop) as file,
            transfer.connected(server, check_stop) as transfers,
        ):
            delta.DeltaPublisher(transfers, Address(server, folder)).replace(schema, file)
    except (transfer.TransferError, OSError, pa.ArrowException) as error:
        kind = type(error) if isinstance(error, transfer.TransferError) else BynineError
        raise kind(f"{table} cannot be published to {address}: {error}") from error


@contextmanager
def _as_parquet(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    scratch: Path,
    check_stop: Callable[[], None],
) -> Iterator[IO[bytes]]:
    """Write a temporary Parquet file, which the system removes even if this process is killed."""
    with TemporaryFile(dir=scratch) as file:
        with parquet.ParquetWriter(file, schema) as writer:
            for batch in rechunked(batches):
                check_stop()
                writer.write_batch(batch.cast(schema))
        yield file
