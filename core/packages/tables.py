"""What the writers share: a dataset's rows for one slice, their limits, and values as text."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import BynineError
from core.model.sources import Format

SERIAL_OF_1970 = 25_569  # as Excel and Access count days


@dataclass(frozen=True)
class PackageTable:
    dataset: str
    schema: pa.Schema
    rows: int
    scan: Callable[[], Iterator[pa.RecordBatch]]  # for a look at the rows before writing them
    on_written: Callable[[int], None]
    is_deleted: bool = False  # it holds the dataset's deleted keys, and not its rows

    @property
    def name(self) -> str:
        return table_name(self.dataset, self.is_deleted)

    @property
    def path(self) -> str:
        return table_path(self.dataset, self.is_deleted)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self.scan():
            yield batch
            self.on_written(batch.num_rows)


def table_name(dataset: str, is_deleted: bool) -> str:
    """In the formats that are one file."""
    return f"{dataset}_deleted" if is_deleted else dataset


def check_names(format: Format, datasets: Collection[str]) -> None:
    """Before a series begins, so that it cannot fail at its first deleted row."""
    owners = {table_name(name, True).lower(): name for name in datasets}
    for name in datasets if format not in (Format.PARQUET, Format.CSV) else ():
        if owner := owners.get(name.lower()):
            raise CannotHoldError(format, name, f"that name is for the deleted keys of '{owner}'")


def table_path(dataset: str, is_deleted: bool) -> str:
    """In the formats that have files for each dataset."""
    return f"deleted/{dataset}" if is_deleted else dataset


class CannotHoldError(BynineError):
    """The format has no exact place for something in a dataset."""

    def __init__(self, format: str, dataset: str, what: str) -> None:
        super().__init__(f"{self.opening(format)} '{dataset}': {what}. Choose parquet or csv.")

    @staticmethod
    def opening(format: str) -> str:
        """How a run's error is known for one of these, which names columns and never values."""
        return f"The {format} format cannot hold dataset"


def check_columns(format: str, dataset: str, schema: pa.Schema, limit: int) -> None:
    """The rules of the formats that count columns and ignore the letter case of their names."""
    if len(schema) > limit:
        what = f"it has {len(schema):,} columns with the local times, and the limit is {limit:,}"
        raise CannotHoldError(format, dataset, what)
    seen: dict[str, str] = {}
    for name in schema.names:
        if (other := seen.setdefault(name.lower(), name)) != name:
            what = f"columns '{other}' and '{name}' differ only in letter case"
            raise CannotHoldError(format, dataset, what)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def as_doubles(column: pa.Array) -> pa.Array:
    """A single-precision 19.99 stays 19.99, where widening its bits would give 19.989999771."""
    short = column.cast(pa.string()) if column.type == pa.float32() else column
    return short.cast(pa.float64())


def as_text(column: pa.Array) -> pa.Array:
    """The exact text of each value, for formats that have no type of its kind."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        utc = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        return pc.binary_join_element_wise(pc.binary_replace_slice(utc, 10, 11, "T"), "Z", "")
    if pa.types.is_binary(kind):
        return pa.array([value and value.hex() for value in column.to_pylist()], pa.string())
    text = column.cast(pa.string())
    # Arrow writes the smallest decimals, zero among them, with an exponent.
    if pa.types.is_decimal(kind) and pc.any(pc.match_substring(text, "E")).as_py():
        return pa.array([value and f"{Decimal(value):f}" for value in text.to_pylist()], text.type)
    return text
