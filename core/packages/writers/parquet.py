"""DATASET/part-N.parquet, with the source's own types."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs, parquet

from core.packages.tables import PackageTable

# An open file keeps a record of each of its row groups in memory.
_GROUPS_IN_A_PART = 64
_SAMPLE_ROWS = 2048


def check(dataset: str, schema: pa.Schema, rows: int) -> None:
    """Parquet holds anything."""


def write(folder: Path, tables: Sequence[PackageTable]) -> None:
    for table in tables:
        with closing(Parts(folder / table.path, table.schema)) as parts:
            for batch in table.batches():
                parts.write(batch)


class Parts:
    """One dataset's files. With no rows there is still one, which has the schema."""

    def __init__(self, folder: Path, schema: pa.Schema) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._schema = folder, schema
        self._writer: parquet.ParquetWriter | None = None
        self._groups = 0

    def write(self, batch: pa.RecordBatch) -> None:
        if self._writer is None or self._groups % _GROUPS_IN_A_PART == 0:
            self._start_part(_repetitive(batch))
        assert self._writer
        self._writer.write_batch(batch)
        self._groups += 1

    def close(self) -> None:
        if self._writer is None:
            self._start_part([])
        assert self._writer
        self._writer.close()

    def _start_part(self, repetitive: list[str]) -> None:
        if self._writer:
            self._writer.close()
        self._writer = parquet.ParquetWriter(
            self._folder / f"part-{self._groups // _GROUPS_IN_A_PART + 1:05}.parquet",
            self._schema,
            filesystem=fs.LocalFileSystem(),
            use_dictionary=repetitive,
            write_statistics=[f.name for f in self._schema if _is_filtered_on(f.type)],
            store_decimal_as_integer=True,
        )


def _repetitive(batch: pa.RecordBatch) -> list[str]:
    """The text columns that a dictionary makes smaller. On the rest it only costs time."""
    sample = batch.slice(0, _SAMPLE_ROWS)
    return [
        field.name
        for field, column in zip(sample.schema, sample.columns, strict=True)
        if pa.types.is_string(field.type) and len(pc.unique(column)) * 4 <= len(column)
    ]


def _is_filtered_on(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_temporal(kind))
