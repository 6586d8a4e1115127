"""One writer for each table, by an advisory lock that a later fence may take from an earlier."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from zlib import crc32

import psycopg

from core.warehouse.base import FencedError, Warehouse
from core.warehouse.postgres.session import Session
from core.warehouse.sql import literal

LOCK_CLASS = 0x62796E39

# A writer's application name is "bynine FENCE OWNER_MARK".
_OWN_WRITER = f"""
SELECT pid, CAST(split_part(application_name, ' ', 2) AS BIGINT)
FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND classid = {LOCK_CLASS} AND objid = {{key}}
    AND datname = current_database() AND application_name ~ '^bynine [0-9]+ '
    AND split_part(application_name, ' ', 3) = {{owner_mark}}
"""


@contextmanager
def holding(warehouse: Warehouse, session: Session, table: str, fence: int) -> Iterator[None]:
    """Take the table's lock. End this workspace's older writer, and wait for any other."""
    key, wait = crc32(f"{warehouse.schema}.{table}".encode()) >> 1, None
    while not warehouse.value(f"SELECT pg_try_advisory_lock({LOCK_CLASS}, {key})"):
        own_writer = _OWN_WRITER.format(key=key, owner_mark=literal(session.owner_mark))
        for pid, their_fence in warehouse.rows(own_writer):
            if their_fence > fence:
                raise FencedError(table)
            if their_fence < fence:
                warehouse.lease.confirm()
                warehouse.execute(f"SELECT pg_terminate_backend({pid})")
        wait = wait or session.wait_for(table)
        with session.errors():
            wait.pause()
    try:
        yield
    finally:
        with suppress(psycopg.Error):  # the lock ends with the connection in any case
            session.connection.execute(f"SELECT pg_advisory_unlock({LOCK_CLASS}, {key})")
