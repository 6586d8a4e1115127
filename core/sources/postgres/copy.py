"""A query's rows as Arrow columns, through libpq's own calls: psycopg's are slow for each row."""

import io
import selectors
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from psycopg import errors, pq
from psycopg.pq.abc import PGconn, PGresult

from core.sources import buffers
from core.sources.reader import Partition
from core.sources.times import DAY_MICROS, INFINITY

# Decoding passes over a block once for each column, so it should fit the processor's cache.
# Each pass also has a cost of its own, which a few wide rows would not repay.
_BLOCK_BYTES, _BYTES_A_COLUMN, _MAX_BLOCK_BYTES = 2 * 2**20, 2**16, 12 * 2**20
_BLOCK_SECONDS = 1  # a slow query's rows are handed over as they come
# TLS may hold bytes that the socket no longer shows, so no wait is for ever.
_WAIT_SECONDS = 0.05
# For one socket, poll is quicker than epoll. Windows has neither.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_READ_BYTES = 2**18
_HEADER_BYTES = 19
_SIZE_BYTES = 4
_DAYS_TO_2000 = 10_957
_MOST_MICROS = 2**62  # far past the year 9999, and still safe to add to


def rows(connection: PGconn, query: str, types: Sequence[pa.DataType]) -> Partition:
    """Any type that has no fixed width must be selected as text or bytea."""
    with _Selector() as socket:
        socket.register(connection.socket, selectors.EVENT_READ)
        # With parameters, even none, the server takes one statement only.
        connection.send_query_params(f"COPY ({query}) TO STDOUT (FORMAT binary)".encode(), None)
        while connection.flush():
            time.sleep(0.001)
        _next_result(connection, socket)
        most = min(max(_BLOCK_BYTES, _BYTES_A_COLUMN * len(types)), _MAX_BLOCK_BYTES)
        for number, (data, sizes) in enumerate(_blocks(connection, socket, most)):
            starts = np.fromiter(sizes, np.intp, len(sizes))
            starts = starts.cumsum() - starts
            starts[0] = 0 if number else _HEADER_BYTES
            # A row begins with its count of fields, and the trailer with -1.
            is_trailer = data[starts[-1]] == 0xFF
            if len(starts := starts[: len(starts) - is_trailer]):
                places = starts + 2
                yield [_field(data, places, kind) for kind in types]


def _blocks(
    connection: PGconn, socket: selectors.BaseSelector, most_bytes: int
) -> Iterator[tuple[memoryview, list[int]]]:
    """Rows end to end, and the size of each. A block is valid only until the next is asked for."""
    # One buffer serves every block, because new memory costs as much as filling it.
    block, size, largest_read = io.BytesIO(), 0, 0
    while size >= 0:
        block.seek(0)
        write, due = block.write, time.monotonic() + _BLOCK_SECONDS
        sizes: list[int] = []
        while size >= 0 and block.tell() < most_bytes and time.monotonic() < due:
            began = block.tell()
            for size, row in map(connection.get_copy_data, repeat(1)):  # runs once for each row
                if size <= 0:
                    break
                sizes.append(write(row))
            largest_read = max(largest_read, block.tell() - began)
            if size == 0:
                _receive(connection, socket)
                # libpq reads 16 KB at a time, until a second read finds its buffer full.
                if largest_read < _READ_BYTES:
                    connection.consume_input()
        while size < 0 and _next_result(connection, socket):
            pass
        if sizes:
            write(buffers.PADDING)
            with block.getbuffer() as data:
                yield data, sizes


def _receive(connection: PGconn, socket: selectors.BaseSelector) -> None:
    socket.select(_WAIT_SECONDS)
    connection.consume_input()


def _next_result(connection: PGconn, socket: selectors.BaseSelector) -> PGresult | None:
    while connection.is_busy():
        _receive(connection, socket)
    result = connection.get_result()
    if result is not None and result.status == pq.ExecStatus.FATAL_ERROR:
        with suppress(errors.Error):  # the connection is free again once the results have ended
            _next_result(connection, socket)
        raise errors.error_from_result(result)
    return result


def _field(data: memoryview, places: NDArray[np.intp], kind: pa.DataType) -> pa.Array:
    """Decode one field of every row, and move `places` on to the next.

    A field is its size, -1 for a null, and then its bytes.
    """
    width = max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) else 0
    # Fetching from scattered places is the cost, so a size and a fixed value come in one fetch.
    fields = buffers.values_at(data, f"V{_SIZE_BYTES + width}", places)
    sizes = _part(fields, 0, _SIZE_BYTES)
    empty = sizes < 0 if sizes.min() < 0 else None
    if empty is not None:
        np.maximum(sizes, 0, out=sizes)
    places += _SIZE_BYTES
    if width:
        values = _fixed(_part(fields, _SIZE_BYTES, width), kind, empty)
    else:
        values = buffers.bytes_at(data, places, sizes, empty)
        values = values if kind == pa.binary() else values.view(pa.string())
    places += sizes
    return values


def _part(fields: NDArray[np.void], offset: int, width: int) -> NDArray[Any]:
    """The big-endian integer at this offset of each field."""
    part: NDArray[Any] = np.ndarray(len(fields), f">i{width}", fields, offset, fields.itemsize)
    return part.astype(f"i{width}")


def _fixed(values: NDArray[Any], kind: pa.DataType, empty: buffers.Flags | None) -> pa.Array:
    if kind == pa.bool_():
        return buffers.array(values, empty).cast(kind)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        # Both count from 2000, and have their type's extremes for the infinities.
        unit = DAY_MICROS if pa.types.is_date(kind) else 1
        ends, limit = np.iinfo(values.dtype), _MOST_MICROS // unit
        micros = values.astype(np.int64, copy=False).clip(-limit, limit)
        micros *= unit
        micros += _DAYS_TO_2000 * DAY_MICROS
        micros[values == ends.max], micros[values == ends.min] = INFINITY, -INFINITY
        return buffers.array(micros, empty).view(pa.timestamp("us"))
    return buffers.array(values, empty).view(kind)
