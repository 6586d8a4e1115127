"""Which stored tables a dataset reads, through any views, partitions and joins."""

from contextlib import closing

import psycopg
from sqlalchemy import URL

from core import libpq
from core.model.sources import Dataset
from core.sources.reader import CONNECT_SECONDS, subquery
from core.sources.registry import translate_errors

_NAMED = """
SELECT c.oid, c.oid::regclass::text, relkind = 'r' AND NOT relhassubclass
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE relkind IN ('r', 'm', 'p', 'v', 'f')
    AND (relname = %(name)s::text AND pg_table_is_visible(c.oid)
        OR nspname || '.' || relname = %(name)s)
ORDER BY relname = %(name)s DESC
"""
_LOCKED = "SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation IS NOT NULL"


def object_ids(url: URL, dataset: Dataset) -> set[int]:
    """Return the oids of the tables that the dataset reads.

    A missing table or a bad query gives an empty set, since the read itself explains the error
    better.
    """
    address = libpq.address(url, connect_timeout=CONNECT_SECONDS)
    with translate_errors(url), closing(libpq.Borrowed(address)) as borrowed:
        connection = borrowed.connection
        if dataset.table:
            found = connection.execute(_NAMED, {"name": dataset.table}).fetchone()
            if not found:
                return set()
            oid, relation, is_plain_table = found
            if is_plain_table:
                return {oid}
        else:
            relation = subquery(dataset)
        # Planning a query locks every table that it would read.
        connection.execute("BEGIN READ ONLY; SET LOCAL lock_timeout = '30s'")
        try:
            # The binary protocol takes one statement only, so a query cannot end the transaction.
            connection.execute(f"SELECT 1 FROM {relation} LIMIT 0", binary=True)
        except psycopg.ProgrammingError:
            return set()
        return {oid for (oid,) in connection.execute(_LOCKED)}
