"""One read-only transaction. No setting outlives it, so a pooler may share the connection."""

from contextlib import ExitStack, closing
from datetime import datetime
from typing import Any

from psycopg.rows import dict_row
from sqlalchemy import URL

from core import libpq
from core.sources import dialects, replicas
from core.sources.postgres.reader import PostgresReader
from core.sources.reader import CONNECT_SECONDS, Reader, Snapshot
from core.sources.selection import Source

_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_LOCKED = "SELECT relation FROM pg_locks WHERE pid = pg_backend_pid()"
# A child of another table is a partition, also in TimescaleDB and from before PostgreSQL 10.
_TABLES = """
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text
        ELSE nspname || '.' || relname END AS name
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relpersistence <> 't'
        AND nspname NOT IN ('pg_catalog', 'information_schema')
        AND has_schema_privilege(n.oid, 'USAGE')
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)"""
_BLOCKERS = """
    SELECT pid, usename, application_name FROM pg_stat_activity
    WHERE pid = ANY(pg_blocking_pids(%s)) ORDER BY pid LIMIT 3"""


class PostgresSnapshot(Snapshot):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._address = libpq.address(url, connect_timeout=CONNECT_SECONDS, keepalives_idle=60)
        self._borrowed = libpq.Borrowed(self._address)
        closing.callback(self._borrowed.close)
        self._connection = self._borrowed.connection
        self._subscribed: dict[int, datetime | None] = {}
        self._locked: set[int] = set()
        if self._borrowed.is_replica:
            self.replica = replicas.of_postgres(self._ask)
        elif self._borrowed.is_subscriber:
            self.replica, self._subscribed = replicas.of_subscriber(self._ask)
        # Set the name in the transaction: a pooler would pass one given at connect to its next
        # client.
        name = {} if "application_name" in url.query else {"application_name": "bynine"}
        settings = [*libpq.settings(**name), *dialects.POSTGRES_WHOLE_READ]
        began = [_BEGIN, *settings, "SELECT pg_backend_pid()"]
        [(self._pid,)] = libpq.last_rows(self._connection, began)

    def _ask(self, sql: str) -> list[dict[str, Any]]:
        return self._connection.cursor(row_factory=dict_row).execute(sql).fetchall()

    def reader(self, source: Source) -> Reader:
        if source.filtered:
            self._connection.execute(dialects.POSTGRES_FILTERED_READ)
        reader = PostgresReader(source, self._connection)
        if self._subscribed:  # describing the dataset has locked every table that it reads
            self._locked = {row["relation"] for row in self._ask(_LOCKED)}
        return reader

    def replayed_through(self) -> datetime | None:
        """With logical replication, count only the lag of the tables that were read."""
        if not self._subscribed:
            return super().replayed_through()
        return min(filter(None, map(self._subscribed.get, self._locked)), default=None)

    def hidden_lag(self) -> str:
        if self._subscribed and self._locked.isdisjoint(self._subscribed):
            return ""
        return super().hidden_lag()

    def table_names(self) -> list[str]:
        return [row["name"] for row in self._ask(_TABLES)]

    def server_zone(self) -> str | None:
        found = self._connection.execute("; ".join(dialects.POSTGRES_ZONE_UNLESS_UTC))
        return next((zone for (zone,) in found.set_result(1)), None)

    def waiting_for(self) -> str:
        with closing(libpq.Borrowed(self._address)) as other:
            found = other.connection.execute(_BLOCKERS, [self._pid]).fetchall()
        named = [f"{pid} ({', '.join(filter(None, who))})" for pid, *who in found]
        return f"a lock held by process {' and '.join(named)}" if named else ""

    def interrupt(self) -> None:
        self._borrowed.cancel(CONNECT_SECONDS)
