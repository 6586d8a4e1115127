"""Arrow arrays from a block of binary rows, one field of every row at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Block = bytearray | memoryview
Flags = NDArray[np.bool_]
PADDING = bytes(16)  # after a block, so that a wide read of its last field stays inside


def values_at(data: Block, kind: DTypeLike, places: NDArray[np.intp]) -> NDArray[Any]:
    count = len(data) - np.dtype(kind).itemsize + 1
    every_byte: NDArray[Any] = np.ndarray(count, kind, data, strides=1)
    return every_byte[places]


def bytes_at(
    data: Block, starts: NDArray[np.intp], sizes: NDArray[Any], empty: Flags | None
) -> pa.Array:
    # The block as an array, in which every other item is a value and the rest lie between.
    edges = np.empty(2 * len(sizes), np.int32)
    edges[::2], edges[1::2] = starts, starts + sizes
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    items = pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)
    return items.take(array(np.arange(0, len(edges), 2), empty))


def array(values: NDArray[Any], empty: Flags | None) -> pa.Array:
    """As `pa.array(values, mask=empty)`, without its pass over the mask."""
    present = None if empty is None else pa.py_buffer(np.packbits(~empty, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [present, pa.py_buffer(values)])
