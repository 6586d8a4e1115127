"""DATASET.csv, exact, for programs. Text is always quoted, so a bare empty field is a null."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from core.packages.tables import PackageTable, as_text, is_number


def check(dataset: str, schema: pa.Schema, rows: int) -> None:
    """CSV holds anything."""


def write(folder: Path, tables: Sequence[PackageTable]) -> None:
    for table in tables:
        schema = pa.schema(
            f if _is_bare(f.type) else f.with_type(pa.string()) for f in table.schema
        )
        path = folder / f"{table.path}.csv"
        path.parent.mkdir(exist_ok=True)
        with csv.CSVWriter(str(path), schema) as writer:
            for batch in table.batches():
                columns = [c if _is_bare(c.type) else as_text(c) for c in batch.columns]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def _is_bare(kind: pa.DataType) -> bool:
    return is_number(kind) or pa.types.is_boolean(kind)
