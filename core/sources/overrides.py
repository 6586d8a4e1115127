"""Applying a dataset's `types`: the column is read as text, and converted here."""

from dataclasses import replace

import pyarrow as pa

from core.model.column_types import parse_type
from core.sources.reader import Reader
from core.sources.values import INSTANT, Column

_TYPES = {
    "text": pa.string(),
    "binary": pa.binary(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": INSTANT,
    "epoch": INSTANT,
}
_TIMES = (INSTANT, pa.date32())


def overridden(reader: Reader, column: Column, wanted: str) -> Column:
    column = replace(column, warehouse_type="", is_padded=False)
    name, arguments = parse_type(wanted)
    kind = pa.decimal128(*map(int, arguments)) if name == "decimal" else _TYPES[name]
    if name == "text" and arguments:
        stored = replace(column, sql=reader.as_text(column), type=pa.string())
        stored = column if column.type == pa.binary() else stored
        return replace(column, type=kind, stored=stored, encoding=arguments[0], naive=False)
    if kind == column.type and name != "epoch":
        return column
    is_time = kind in _TIMES and column.type in _TIMES
    is_epoch = name == "epoch" and not is_time
    if is_time or column.type == pa.binary() or (is_epoch and pa.types.is_integer(column.type)):
        stored = column
    else:
        stored = replace(column, sql=reader.as_text(column), type=pa.string(), naive=False)
        if name == "text":
            return stored
    is_naive = column.naive or column.type != INSTANT
    naive = is_naive and kind in _TIMES and not is_epoch
    return replace(column, type=kind, stored=stored, naive=naive, is_epoch=is_epoch)
