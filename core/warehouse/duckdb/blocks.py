"""Whether a DuckDB file has all of its blocks, judged without reading any table.

A file starts with a page that names the format. Two header pages follow, of which the one with the
higher checkpoint number is in force, and then the blocks. DuckDB cuts unused blocks off the end
after it has written the header, so a sound file is often shorter than its header says. The blocks
that it lacks are then all on its list of free blocks.
"""

import struct
from pathlib import Path
from typing import BinaryIO

import duckdb

_PAGE_BYTES = 4096
_HEADER_BYTES = 3 * _PAGE_BYTES
_FORMAT_NAME = slice(8, 12)
# The checkpoint's number, a pointer to the free list, the number of blocks, and a block's size.
_HEADER = struct.Struct("<8x Q 8x Q Q Q")
_DEFAULT_BLOCK_BYTES = 262_144  # older files do not say

_NUMBER_BYTES = 8
_NO_POINTER = 2**64 - 1
_PARTS_OF_A_BLOCK = 64
_BLOCK_ID_BITS = 56  # a pointer has a block's id in its low bits, and a part's number above them


def is_cut_short(path: Path) -> bool:
    """Whether the file lacks DuckDB's headers, or a block that is in use.

    Do not call it while this process has the file open: closing a second handle frees its lock.
    """
    try:
        with path.open("rb") as file:
            return _is_cut_short(file, path.stat().st_size)
    except OSError:
        return False


def bytes_in_use(database: duckdb.DuckDBPyConnection) -> int:
    """The length that an open database takes its file to have, with the free blocks."""
    with database.cursor() as connection:
        query = (
            "SELECT total_blocks * block_size FROM pragma_database_size() "
            "WHERE database_name = current_database()"
        )
        [(block_bytes,)] = connection.execute(query).fetchall()
    return _HEADER_BYTES + int(block_bytes)


def _is_cut_short(file: BinaryIO, size: int) -> bool:
    start = file.read(_HEADER_BYTES)
    if len(start) < _HEADER_BYTES or start[_FORMAT_NAME] != b"DUCK":
        return True
    headers = (_HEADER.unpack_from(start, page * _PAGE_BYTES) for page in (1, 2))
    _, free_list, count, block_bytes = max(headers)
    block_bytes = block_bytes or _DEFAULT_BLOCK_BYTES
    missing = range((size - _HEADER_BYTES) // block_bytes, count)
    if not missing:
        return False
    try:
        free = _free_blocks(file, free_list, block_bytes)
    except (struct.error, ValueError, OverflowError):  # the list itself is cut off or overwritten
        return True
    return not all(block in free for block in missing)


def _free_blocks(file: BinaryIO, pointer: int, block_bytes: int) -> set[int]:
    """The list is a count and then the blocks' ids, written across a chain of parts of blocks.

    A block starts with its checksum, and each part with a pointer to the next part.
    """
    numbers_in_a_part = (block_bytes - _NUMBER_BYTES) // _PARTS_OF_A_BLOCK // _NUMBER_BYTES
    part = struct.Struct(f"<{numbers_in_a_part}Q")
    numbers: list[int] = []
    seen = {_NO_POINTER}
    while pointer not in seen:
        seen.add(pointer)
        place, block = divmod(pointer, 2**_BLOCK_ID_BITS)
        file.seek(_HEADER_BYTES + block * block_bytes + _NUMBER_BYTES + place * part.size)
        pointer, *contents = part.unpack(file.read(part.size))
        numbers += contents
    count, *ids = numbers
    return set(ids[:count])
