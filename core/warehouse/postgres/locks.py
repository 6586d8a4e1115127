"""Waiting for a lock in short attempts, since every later reader queues behind one that waits."""

import re
import time
from datetime import timedelta
from itertools import cycle
from typing import Any

import psycopg

from core.timing.durations import about
from core.warehouse.base import BusyError, WriterLease

ATTEMPT_SECONDS = 0.2
# Autovacuum gives way only to somebody who has waited a whole second.
_LATER_ATTEMPTS = (ATTEMPT_SECONDS, ATTEMPT_SECONDS, ATTEMPT_SECONDS, 1.2)
_LONGEST_ATTEMPT = 30
_LONGEST_PAUSE = 2
_MOST_SECONDS_WITH_READERS_WAITING = 2
_LOG_EVERY_SECONDS = 60
_MOST_NAMED = 3

# The sessions that hold a table named in the statement, writers first. `pg_blocking_pids` is no use
# once an attempt has ended. Their queries are left out, since those may hold secrets.
_HOLDERS = """
SELECT pid, usename, application_name, state, clock_timestamp() - xact_start, min(relname::text)
FROM pg_locks JOIN pg_class ON pg_class.oid = relation JOIN pg_stat_activity USING (pid)
WHERE granted AND pid <> pg_backend_pid() AND datname = current_database()
    AND relname::text = ANY (%s) AND relpersistence <> 't' AND relnamespace <> 11
GROUP BY pid, usename, application_name, state, xact_start
ORDER BY bool_or(mode <> 'AccessShareLock') DESC, xact_start LIMIT %s
"""
_ARE_READERS_WAITING = """
SELECT EXISTS (
    SELECT FROM pg_locks WHERE NOT granted AND mode = 'AccessShareLock'
    AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
)
"""


class LockTimeoutError(BusyError):
    """A statement gave up waiting for a lock."""


def setting(seconds: float, scope: str = "SESSION") -> str:
    return f"SET {scope} lock_timeout = {min(max(round(seconds * 1000), 1), 2**31 - 1)}"


class Wait:
    """One statement's wait, from its first failed attempt. `sql` names what it waits for."""

    def __init__(
        self, connection: psycopg.Connection[Any], lease: WriterLease, timeout: timedelta, sql: str
    ) -> None:
        self._connection, self._lease, self._timeout = connection, lease, timeout
        self._names = list(set(re.findall(r"\w+", sql.lower())))
        self._began = self._next_log = self._no_reader_at = time.monotonic()
        self._attempts, self._pause = cycle(_LATER_ATTEMPTS), 0.05

    def pause(self) -> None:
        """Sleep between two attempts. Raises LockTimeoutError if it is time to give up."""
        now = time.monotonic()
        if not self._connection.execute(_ARE_READERS_WAITING).fetchall()[0][0]:
            self._no_reader_at = now
        if now - self._no_reader_at > _MOST_SECONDS_WITH_READERS_WAITING:
            raise LockTimeoutError(
                f"Gave up waiting for {self._lock()}, since readers were queuing for a table that "
                "this step had altered. Nothing was changed."
            )
        if now - self._began >= self._timeout.total_seconds():
            raise LockTimeoutError(
                f"Waited {about(self._timeout)} for {self._lock()}. Nothing was changed. End that "
                "transaction and run again, or raise lock_timeout under [warehouse]."
            )
        if now >= self._next_log:
            self._lease.log(f"Waiting for {self._lock()}.")
            self._next_log = now + _LOG_EVERY_SECONDS
        until, self._pause = now + self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        while time.monotonic() < until:
            self._lease.check()
            time.sleep(0.05)

    def next_attempt(self, seconds_lost: float) -> float:
        """Return the next attempt's lock timeout, which is longer if a failure wastes much work."""
        return max(next(self._attempts), min(seconds_lost / 10, _LONGEST_ATTEMPT))

    def _lock(self) -> str:
        # Inside a transaction, the server would go on showing the sessions that it saw first.
        self._connection.execute("SELECT pg_stat_clear_snapshot()")
        holders = self._connection.execute(_HOLDERS, [self._names, _MOST_NAMED]).fetchall()
        if not holders:
            return "a lock that another session holds"
        named = " and ".join(_session(*holder[:-1]) for holder in holders)
        return f"a lock on {holders[0][-1]}, held by {named}"


def _session(
    pid: int, user: str | None, program: str | None, state: str | None, age: timedelta | None
) -> str:
    """Describe a session. Facts that our role may not see are left out."""
    facts = [user and f"user {user}", program, state, age and f"open for {about(age)}"]
    told = ", ".join(str(each) for each in facts if each)
    return f"process {pid} ({told})" if told else f"process {pid}"
