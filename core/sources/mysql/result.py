"""A query's rows as the server sends them, in blocks. PyMySQL has no public way to get these."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pymysql.constants import COMMAND
from pymysql.protocol import EOFPacketWrapper, FieldDescriptorPacket

# Decoding passes over a block once for each column, so it should fit the processor's cache.
_BLOCK_BYTES = 2 * 2**20
_RECEIVE_BYTES = 2**18
HEADER_BYTES = 4  # a packet's header: three bytes of size, and a sequence number


class Block(NamedTuple):
    data: bytearray
    starts: list[int]  # where each row's packet begins


def execute(connection: Any, sql: str) -> list[Any]:
    """Start the query and return its fields. It is prepared, so that numbers come in binary."""
    connection._execute_command(COMMAND.COM_STMT_PREPARE, sql)
    _, statement = connection._read_packet().read_struct("<BI")
    while not connection._read_packet().is_eof_packet():
        pass
    connection._rfile.close()
    connection._rfile = connection._sock.makefile("rb", _RECEIVE_BYTES)
    connection._execute_command(COMMAND.COM_STMT_EXECUTE, struct.pack("<IBI", statement, 0, 1))
    count = connection._read_packet().read_length_encoded_integer()
    fields = [connection._read_packet(FieldDescriptorPacket) for _ in range(count)]
    connection._read_packet()
    return fields


def blocks(connection: Any, on_warning: Callable[[], None] = lambda: None) -> Iterator[Block]:
    """Yield every row of the query that was started, in blocks. Raises on a server error."""
    block = Block(bytearray(), [])
    while True:
        _take_whole_rows(connection, block)
        # PyMySQL reads the last packet to arrive: it may be cut short, be an error or be the end.
        packet = connection._read_packet()
        if packet.is_eof_packet():
            break
        block.starts.append(len(block.data))
        block.data.extend(bytes(HEADER_BYTES))
        block.data.extend(packet.get_all_data())
        if len(block.data) >= _BLOCK_BYTES:
            yield block
            block = Block(bytearray(), [])
    if EOFPacketWrapper(packet).warning_count:
        on_warning()
    if block.starts:
        yield block


def _take_whole_rows(connection: Any, block: Block) -> None:
    """Move the packets that have arrived into the block, except the last, which may be partial."""
    data, starts = block
    first = at = len(data)
    data += connection._rfile.peek()
    count, end, add = len(starts), len(data) - HEADER_BYTES, starts.append
    while at <= end:  # the one loop that runs for each row
        add(at)
        at += 4 + data[at] + 256 * data[at + 1] + 65_536 * data[at + 2]
    last = starts.pop() if len(starts) > count else first
    del data[last:]
    connection._rfile.read(last - first)
    connection._next_seq_id = (connection._next_seq_id + len(starts) - count) % 256
