"""Whether a driver's error may pass by itself: the network, a restart or a busy server.

Servers and Windows translate their messages, so codes are asked first.
"""

import errno
import re

from sqlalchemy import URL

from core import libpq

# A lost connection, a conflict with a replica's replay, too many connections, and a shutdown.
_SQLSTATES = ("08S01", "08006", "40001", "40P01", "53300", "57P0")
_SYSTEM_CODES = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH)
_MYSQL_CODES = {
    1040: "too many connections",
    1053: "the server is shutting down",
    1412: "the table's definition has changed",
    1927: "the connection was killed",
    2003: "the server cannot be reached",
    2006: "the server has gone away",
    2013: "the connection was lost",
}
_SQL_SERVER_CODES = {
    258: "the server did not answer",
    1205: "chosen as a deadlock's victim",
    10054: "the connection was reset",
    10060: "the connection timed out",
    10061: "the connection was refused",
    40613: "the database is not available",
}
_ORACLE_CODES = {
    "ORA-01033": "starting up or shutting down",
    "ORA-01089": "shutting down",
    "ORA-03113": "the connection was lost",
    "DPY-4011": "the connection was closed",
}
# For errors with no code. Most are the drivers' own, which are not translated.
_WORDS = (
    r"connection (refused|reset|timed out|timeout|is closed|is lost|was killed|has been closed)"
    r"|closed the connection|lost connection|server has gone away|broken pipe|unexpected eof"
    r"|eof detected|could not (send|receive) data|network is unreachable|no route to host"
    r"|temporary failure in name|actively refused|communication link failure|can't connect to"
    r"|is (starting up|shutting down|in recovery mode)|too many (clients|connections)"
    r"|database is locked|table definition has changed"
    r"|tcp provider|login timeout expired|deadlock victim|is not currently available"
)


def is_transient(error: Exception, url: URL) -> bool:
    cause = getattr(error, "orig", None) or error
    return (
        getattr(error, "connection_invalidated", False)
        or _has_transient_code(cause, url)
        or re.search(_WORDS, str(cause), re.I) is not None
        or _is_postgres_restarting(cause, url)
    )


def _has_transient_code(cause: Exception, url: URL) -> bool:
    if isinstance(cause, OSError):
        return isinstance(cause, ConnectionError | TimeoutError) or cause.errno in _SYSTEM_CODES
    if str(getattr(cause, "sqlstate", "")).startswith(_SQLSTATES):
        return True
    first = cause.args[0] if cause.args else None
    number = first if isinstance(first, int) else None
    match url.get_backend_name():
        case "mysql" | "mariadb":
            return number in _MYSQL_CODES
        case "mssql":
            return getattr(cause, "native_error", number) in _SQL_SERVER_CODES
        case "oracle":
            return getattr(first, "full_code", None) in _ORACLE_CODES
    return False


def _is_postgres_restarting(cause: Exception, url: URL) -> bool:
    """libpq gives no code for a refused connection, but it can ask the server for its state."""
    if getattr(cause, "pgconn", None) is None:  # psycopg sets it when connecting fails
        return False
    from psycopg import pq

    address = libpq.address(url, connect_timeout=2)
    return pq.PGconn.ping(address.encode()) == pq.Ping.REJECT
