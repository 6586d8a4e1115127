"""Reading a dataset as Arrow batches: read-only, exact, and in bounded memory."""

from core.sources.reader import UnreadableColumnsError
from core.sources.selection import (
    Selection,
    Source,
    cursor_times,
    either_case,
    has_time_cursor,
    slice_ids,
)
from core.sources.session import Session, connect, connect_to, read
from core.sources.stream import Stream
from core.sources.values import INSTANT
from core.sources.waiting import ReadInterruptedError

__all__ = [
    "INSTANT",
    "ReadInterruptedError",
    "Selection",
    "Session",
    "Source",
    "Stream",
    "UnreadableColumnsError",
    "connect",
    "connect_to",
    "cursor_times",
    "either_case",
    "has_time_cursor",
    "read",
    "slice_ids",
]
