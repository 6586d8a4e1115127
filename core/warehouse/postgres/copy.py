"""Arrow batches in the binary format of COPY, which the server takes twice as fast as text.

PostgreSQL's manual has the format, under COPY. A field is its size, -1 for a null, and its bytes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from core.warehouse.columns import ColumnError

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"

_NULL = b"\xff" * 4
_DAYS_TO_2000 = 10_957
_NARROWED = {"integer": pa.int32(), "smallint": pa.int16()}  # by somebody else
_NEGATIVE = 0x4000
_WORD_MASK = 2**32 - 1
_JSONB_VERSION = b"\x01"
_UUID_CHARACTERS = 36


def encoded(
    batch: pa.RecordBatch, sql_types: Sequence[str], note_nul: Callable[[str], None]
) -> pa.Buffer:
    """`note_nul` is told the name of each column in which a NUL was replaced."""
    pieces = [pa.scalar(batch.num_columns.to_bytes(2))]
    for name, column, sql_type in zip(batch.schema.names, batch, sql_types, strict=True):
        if (storable := without_nul(column)) is not column:
            note_nul(name)
        try:
            pieces += _pieces(storable, sql_type)
        except ValueError as error:
            raise ColumnError(f"Column {name} cannot be stored exactly: {error}") from error
    return _bytes(_joined(pieces))


def without_nul(column: pa.Array) -> pa.Array:
    """PostgreSQL's text cannot hold a NUL. A column that has none is returned itself."""
    if column.type == pa.list_(pa.string()):
        if (elements := without_nul(given := column.flatten())) is given:
            return column
        return _lists_like(column, elements)
    if column.type != pa.string() or not len(column) or b"\0" not in bytes(_bytes(column)):
        return column
    replaced = pc.replace_substring(column, "\0", "\ufffd")
    return column if replaced.equals(column) else replaced  # a null's bytes may be anything


def _pieces(column: pa.Array, sql_type: str) -> list[pa.Array]:
    """Joined row by row, these are the column's fields."""
    kind = column.type
    if pa.types.is_list(kind):
        column = _arrays(column, sql_type.removesuffix("[]"))
    elif sql_type == "uuid":
        column = _uuids(column)
    elif sql_type == "jsonb":
        column = _joined([pa.scalar(_JSONB_VERSION), column.view(pa.binary())])
    elif kind not in (pa.string(), pa.binary()):
        parts = _fixed_parts(column.cast(_NARROWED.get(sql_type, kind)))
        size = sum(part.nbytes for part in parts) // len(column)
        fields = _records([np.full(len(column), size, np.int32), *parts])
        return [pc.if_else(column.is_valid(), fields, _NULL) if column.null_count else fields]
    sizes = pc.binary_length(column).fill_null(-1).to_numpy()
    return [_records([sizes]), column.view(pa.binary()).fill_null(b"")]


def _fixed_parts(column: pa.Array) -> list[NDArray[Any]]:
    kind = column.type
    if pa.types.is_decimal(kind):
        return _numerics(column)
    if kind == pa.bool_():
        column = column.cast(pa.int8())
    whole = np.dtype(f"i{column.type.bit_width // 8}")
    values = np.frombuffer(column.buffers()[1], whole, len(column), column.offset * whole.itemsize)
    if pa.types.is_duration(kind):
        return [values, np.zeros_like(values)]  # no days or months
    if pa.types.is_timestamp(kind):
        return [values - _DAYS_TO_2000 * 86_400 * 10**6]
    return [values - _DAYS_TO_2000 if pa.types.is_date(kind) else values]


def _numerics(column: pa.Array) -> list[NDArray[Any]]:
    """Digits in groups of four either side of the point. The server strips leading zeros."""
    kind, rows = column.type, len(column)
    words = np.frombuffer(column.buffers()[1], np.uint32)
    words = words[column.offset * kind.byte_width // 4 :][: rows * kind.byte_width // 4]
    words = words.reshape(rows, -1).T  # two's complement, least significant first
    is_negative = words[-1] >= 2**31
    magnitude = _magnitude(words, is_negative)
    # The last group after the point may be short of digits, and is filled with zeros.
    whole_groups, odd_digits = divmod(kind.scale, 4)
    groups = [_divide(magnitude, 10**odd_digits) * 10 ** (4 - odd_digits)] if odd_digits else []
    after_point = len(groups) + whole_groups
    while len(groups) <= after_point or any(word.any() for word in magnitude):
        groups.append(_divide(magnitude, 10_000))
    head = [len(groups), len(groups) - after_point - 1, 0, kind.scale]
    heads = np.tile(np.array(head, np.int16), (rows, 1))
    heads[is_negative, 2] = _NEGATIVE
    return [heads, np.array(groups[::-1], np.int16).T]


def _magnitude(words: NDArray[np.uint32], is_negative: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """Absolute values, as 32-bit words from the least significant. Unused words are left out."""
    carry, found = is_negative.astype(np.int64), []
    flip = carry * _WORD_MASK
    for word in words:
        total = (word ^ flip) + carry
        found.append(total & _WORD_MASK)
        carry = total >> 32
    while len(found) > 1 and not found[-1].any():
        found.pop()
    return found


def _divide(magnitude: list[NDArray[Any]], divisor: int) -> NDArray[Any]:
    """Long division, in place. Returns the remainders."""
    magnitude[-1], remainder = np.divmod(magnitude[-1], divisor)
    for place in reversed(range(len(magnitude) - 1)):
        magnitude[place], remainder = np.divmod(remainder << 32 | magnitude[place], divisor)
    return remainder


def _arrays(column: pa.Array, element_type: str) -> pa.Array:
    """One dimension, no flags, the elements' type, their count, the first index, and each."""
    oid = psycopg.postgres.types[element_type.partition("(")[0]].oid
    counts = pc.list_value_length(column).fill_null(0).to_numpy()
    heads = np.tile(np.array([1, 0, oid, 0, 1], np.int32), (len(column), 1))
    heads[:, 3] = counts
    elements, fields = column.flatten(), pa.array([], pa.binary())
    if len(elements):
        fields = _joined(_pieces(elements, element_type))
    return _joined([_records([heads]), pc.binary_join(_lists_like(column, fields), b"")])


def _lists_like(lists: pa.Array, elements: pa.Array) -> pa.Array:
    """Lists of the same lengths, with other elements."""
    counts = pc.list_value_length(lists).fill_null(0).to_numpy()
    edges = pa.array([0, *counts.cumsum()], pa.int32())
    return pa.ListArray.from_arrays(edges, elements, mask=lists.is_null())


def _uuids(column: pa.Array) -> pa.Array:
    """The sixteen bytes of each."""
    texts = column.fill_null("0" * 32 + "-" * 4)
    digits = bytes.fromhex(bytes(_bytes(texts)).replace(b"-", b"").decode())
    has_other_length = pc.not_equal(pc.binary_length(texts), _UUID_CHARACTERS).true_count
    if has_other_length or len(digits) != 16 * len(column):
        raise ValueError("a value is not a UUID")
    values = pa.Array.from_buffers(pa.binary(16), len(column), [None, pa.py_buffer(digits)])
    return pc.if_else(column.is_valid(), values.cast(pa.binary()), None)


def _records(parts: Sequence[NDArray[Any]]) -> pa.Array:
    """For each row, its numbers of each part, in big-endian order."""
    layout = [("", part.dtype.newbyteorder(">"), part.shape[1:]) for part in parts]
    records = np.empty(len(parts[0]), layout)
    for field, part in zip(records.dtype.names or (), parts, strict=True):
        records[field] = part
    edges = np.arange(0, records.nbytes + 1, records.itemsize, dtype=np.int32)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(records), buffers)


def _joined(pieces: Sequence[pa.Array | pa.Scalar]) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, b"")


def _bytes(column: pa.Array) -> pa.Buffer:
    """Of all its values, end to end."""
    _, edges, data = column.buffers()
    first, last = np.frombuffer(edges, np.int32)[[column.offset, column.offset + len(column)]]
    return data[first:last]
