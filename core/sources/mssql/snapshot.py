"""One transaction on SQL Server: a snapshot if the database allows that, else read committed."""

from contextlib import ExitStack

from sqlalchemy import URL

from core.sources.dialects import UNNAMED_ZONE
from core.sources.mssql import catalog, options
from core.sources.mssql.connection import Connection
from core.sources.mssql.reader import MssqlReader
from core.sources.reader import Reader, Snapshot
from core.sources.replicas import Replica
from core.sources.selection import Source

_FACTS = """
    SELECT snapshot_isolation_state, is_read_committed_snapshot_on, @@SPID,
        CAST(DATABASEPROPERTYEX(name, 'Updateability') AS varchar(20)),
        DATEPART(TZOFFSET, SYSDATETIMEOFFSET()),
        CASE WHEN CAST(SERVERPROPERTY('EngineEdition') AS int) IN (5, 8) THEN 15
            ELSE @@MICROSOFTVERSION / 16777216 END
    FROM sys.databases WHERE name = DB_NAME()"""
_ALLOWED = 1
_NAMES_ITS_ZONE = 15  # SQL Server 2019. Azure SQL does too, though it calls itself version 12


class MssqlSnapshot(Snapshot):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        wants_snapshot = options.wants_snapshot(url)
        self._url, self._connection = url, Connection(url, closing)
        (facts,) = self._connection.ask(_FACTS)
        state, has_row_versions, self._session, access, self._offset, self._version = facts
        self.is_isolated = wants_snapshot and state == _ALLOWED
        self.can_miss_rows = not (self.is_isolated or (wants_snapshot and has_row_versions))
        if self.is_isolated:
            self._connection.set("SET TRANSACTION ISOLATION LEVEL SNAPSHOT")
        elif self.can_miss_rows:
            # So that a deadlock ends our read, and never the application's write.
            self._connection.set("SET DEADLOCK_PRIORITY LOW")
        if access == "READ_ONLY":
            self.replica = Replica(
                unseen="It is read-only, so it may be a replica, whose lag bynine cannot see.",
                is_lag_hidden=True,
            )

    def reader(self, source: Source) -> Reader:
        return MssqlReader(source, self._connection, takes_locks=self.can_miss_rows)

    def table_names(self) -> list[str]:
        return catalog.tables(self._connection)

    def interrupt(self) -> None:
        self._connection.cancel()

    def server_zone(self) -> str | None:
        if self._version >= _NAMES_ITS_ZONE:
            name: str = self._connection.ask("SELECT CURRENT_TIMEZONE()")[0][0]
            return None if name.startswith("(UTC)") else name
        hours, minutes = divmod(abs(self._offset), 60)
        return f"{UNNAMED_ZONE}{'-' if self._offset < 0 else '+'}{hours:02}:{minutes:02}"

    def waiting_for(self) -> str:
        """Name the blocking session. A user without VIEW SERVER STATE cannot see it."""
        with ExitStack() as closing:
            ((blocker,),) = Connection(self._url, closing).ask(
                "SELECT MAX(blocked) FROM sys.sysprocesses "
                f"WHERE spid = {self._session} AND blocked <> spid"
            )
        return f"a lock held by session {blocker}" if blocker else ""
