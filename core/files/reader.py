"""A CSV, JSON Lines, XLSX or Parquet file as typed batches: every value exact, or none at all."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from core.errors import InputError, suggestion
from core.files import columns
from core.files.columns import ColumnParser
from core.files.encoding import EncodingError
from core.files.header import Row, column_key, named_columns
from core.files.inference import TypeInference
from core.files.stream import TextStream, contains, stream
from core.model.steps import ColumnKind, FilesStep
from core.sources.values import INSTANT, Column, InexactError, arrived

_DAMAGED = "The Parquet file is damaged or incomplete."
_MAX_NAME = 63  # bytes, in PostgreSQL
_PLAIN_TYPES = {
    "float": pa.float64(),
    "timestamp": INSTANT,
    "date": pa.date32(),
    "boolean": pa.bool_(),
}


class TypedFile(NamedTuple):
    schema: pa.Schema  # the types that the table's columns must have
    rows: int
    batches: Iterator[pa.RecordBatch]
    notes: list[str]  # choices that the run's log should show


class _Untyped(NamedTuple):
    parsers: dict[str, ColumnParser]
    rows: int
    batches: Iterable[pa.RecordBatch]
    notes: list[str]


@contextmanager
def open_file(
    path: Path,
    step: FilesStep,
    stored: Mapping[str, pa.DataType],
    scratch: Path,
    check: Callable[[], None],
) -> Iterator[TypedFile]:
    """Read a file for a table whose columns are `stored`. A bad file raises InputError."""
    declared = {_key(name): kind for name, kind in step.types.items()}
    with path.open("rb") as file, TemporaryFile(dir=scratch) as spool:
        is_parquet = file.read(4) == b"PAR1"
        file.seek(0)
        try:
            raw = (
                _parquet(file, declared)
                if is_parquet
                else _text(stream(file, path, step, stored), step, declared, stored, spool, check)
            )
        except EncodingError as error:
            raise InputError(
                f'{error} Or give the step its encoding, as in encoding = "cp1252".'
            ) from None
        notes = [
            f"types names '{name}', which is not a column.{suggestion(name, raw.parsers)}"
            for name in declared
            if name not in raw.parsers
        ]
        chosen = {name: parser.type for name, parser in raw.parsers.items()}
        for name in filter(stored.__contains__, chosen):
            parser = raw.parsers[name]
            chosen[name] = columns.common_type(name, stored[name], parser, step, name in declared)
        schema = pa.schema(chosen)
        yield TypedFile(schema, raw.rows, _typed(raw, schema, step.zone), raw.notes + notes)


def _key(name: str) -> str:
    return column_key(name).encode()[:_MAX_NAME].decode(errors="ignore")


def _keys(header: Iterable[str]) -> list[str]:
    keys = [_key(name) for name in header]
    if len(set(keys)) < len(keys):
        raise InputError(f"Two column names are the same in their first {_MAX_NAME} bytes.")
    return keys


def _text(
    source: TextStream,
    step: FilesStep,
    declared: Mapping[str, ColumnKind],
    stored: Mapping[str, pa.DataType],
    spool: IO[bytes],
    check: Callable[[], None],
) -> _Untyped:
    """The last row may change a column's type, so rows wait on disk until all have been seen."""
    names = _keys(source.header)
    inferences = {n: columns.new_inference(step, declared.get(n), stored.get(n)) for n in names}
    schema, rows = pa.schema((name, pa.string()) for name in names), 0
    with pa.ipc.new_stream(spool, schema) as writer:
        for batch in source.batches:
            check()
            values = [
                _cleaned(column, step, declared.get(name))
                for name, column in zip(names, batch.columns, strict=True)
            ]
            for inference, column in zip(inferences.values(), values, strict=True):
                inference.add(column, batch.numbers)
            writer.write_batch(pa.record_batch(values, schema=schema))
            rows += len(batch.numbers)
    spool.seek(0)

    proven = _proven(inferences.values(), source)
    parsers = {
        n: columns.parser_for(n, inferences[n], declared.get(n), stored.get(n), proven)
        for n in names
    }
    return _Untyped(parsers, rows, pa.ipc.open_stream(spool), source.notes)


def _cleaned(values: pa.Array, step: FilesStep, declared: ColumnKind | None) -> pa.Array:
    if step.nulls:
        values = pc.if_else(pc.is_in(values, pa.array(step.nulls)), None, values)
    if declared in ("number", "float"):
        values = pc.replace_substring_regex(values, r"^(?:\+|(-?))0*(\d)", r"\1\2")
    return values


def _proven(inferences: Collection[TypeInference], source: TextStream) -> set[str]:
    """The styles that some column could not be read without. One file keeps to one style."""
    proven = {each.styles[0].style for each in inferences if len(each.styles) == 1}
    ambiguous = (
        each.ambiguous.value
        for each in inferences
        if each.ambiguous and len(each.styles) > 1 and each.styles[0].family == "number"
    )
    # Numbers in a workbook or JSON have a point, and decimal commas never come between commas.
    has_points = source.dialect is None or (source.dialect.separator == "," and "," not in proven)
    if has_points and any("." in value for value in ambiguous):
        return proven - {","} | {"."}
    return proven


def _parquet(file: BinaryIO, declared: Mapping[str, ColumnKind]) -> _Untyped:
    try:
        opened = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        fields = opened.schema_arrow
    except (pa.ArrowException, OSError):
        raise InputError(_DAMAGED) from None

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from opened.iter_batches()
        except (pa.ArrowException, OSError):
            raise InputError(_DAMAGED) from None

    if not any(fields.names):
        raise InputError("The file has no columns.")
    names = _keys(named_columns(Row(1, tuple(fields.names))).cells)
    parsers = {
        name: ColumnParser(_parquet_type(name, type, declared.get(name)))
        for name, type in zip(names, fields.types, strict=False)
    }
    return _Untyped(parsers, opened.metadata.num_rows, batches(), [])


def _parquet_type(name: str, type: pa.DataType, declared: ColumnKind | None) -> pa.DataType:
    type = type.value_type if types.is_dictionary(type) else type
    if types.is_nested(type) or types.is_duration(type):
        raise InputError(f"Column '{name}' holds {type}, and only single values can be loaded.")
    kind = declared or columns.kind_of(type)
    if kind == "number":
        return type if types.is_decimal(type) else pa.int64()
    if not declared and (types.is_binary(type) or types.is_large_binary(type)):
        return pa.binary()
    return _PLAIN_TYPES.get(kind, pa.string())


def _typed(raw: _Untyped, schema: pa.Schema, zone: str) -> Iterator[pa.RecordBatch]:
    for batch in raw.batches:
        arrays = []
        for field, values in zip(schema, batch.columns, strict=False):
            if format := raw.parsers[field.name].format:
                values = format.standard(values)
            try:
                arrays.append(arrived(values, Column(field.name, field.type, "", naive=True), zone))
            except InexactError as error:
                raise InputError(
                    f"Column '{field.name}' cannot be read exactly: {error.problem}. "
                    f"Correct the file, or {columns.keep_as(field.name, 'text')}."
                ) from None
            if field.type == pa.string() and contains(arrays[-1], b"\0"):
                raise InputError(f"Column '{field.name}' holds a NUL character, which is not text.")
        yield pa.record_batch(arrays, schema=schema)
