"""Reading a dataset as Arrow batches: read-only, exact, and in bounded memory."""

from core.transfer.sources.selection import Selection, Source, slice_ids
from core.transfer.sources.stream import ReadInterruptedError, Stream, read
from core.transfer.sources.values import INSTANT

__all__ = [
    "INSTANT",
    "ReadInterruptedError",
    "Selection",
    "Source",
    "Stream",
    "read",
    "slice_ids",
]
