"""Whether a driver's error may clear by itself, or needs a person.

A transient error may be over in seconds: a network fault, a restart or a busy server. Others, such
as a full disk, a lock or a timeout, take longer to clear and are left to recovery runs. Servers and
Windows translate their messages, so error codes are checked before words.
"""

import errno
import re
from typing import Any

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
_CODES: dict[str, dict[Any, str]] = {
    "mysql": _MYSQL_CODES,
    "mssql": _SQL_SERVER_CODES,
    "oracle": _ORACLE_CODES,
}

# A full disk, no memory, a lock, and a statement or transaction that has timed out.
_LASTING_SQLSTATES = ("53100", "53200", "55P03", "57014", "25P03", "25P04", "HYT0")
_LASTING_CODES: dict[str, dict[Any, str]] = {
    "mysql": {
        1021: "the disk is full",
        1114: "a table is full",
        1203: "the user has too many connections",
        1205: "the wait for a lock timed out",
        1213: "a deadlock",
        1226: "the user has used up a limit",
        1969: "the statement timed out, on MariaDB",
        3024: "the statement timed out",
    },
    "mssql": {
        1105: "a filegroup is full",
        1222: "the wait for a lock timed out",
        9002: "the log is full",
    },
}
_LASTING_WORDS = (
    r"no space left|disk is full|disk quota exceeded|not enough space on|timeout expired|timed out"
    r"|remaining connection slots|could not translate host name|failed to resolve host"
    r"|is the server running"
)

# A bad value, a refused sign-in, and an error that SQL raised itself. Their messages may quote
# users' text, and so any of the words above.
_MISTAKE_SQLSTATES = ("22", "23", "28", "42P", "42S", "426", "427", "45", "P0")
# A client that tries several addresses reports those that were down along with the one that refused
# the sign-in, so a refusal outranks the words above.
_REFUSED_WORDS = r"authentication failed|no password supplied|pg_hba\.conf"


def can_pass(error: Exception, url: URL) -> bool:
    """Whether trying again later may work."""
    cause = getattr(error, "orig", None) or error
    if is_transient(error, url) or _own_code(cause, url) in _LASTING_CODES.get(_kind(url), ()):
        return True
    # MySQL gives 42000 to bad SQL, and also to some of the codes above.
    if _needs_a_person(cause) or _sqlstate(cause) == "42000":
        return False
    is_listed = _sqlstate(cause).startswith(_LASTING_SQLSTATES)
    return is_listed or re.search(_LASTING_WORDS, str(cause), re.I) is not None


def is_transient(error: Exception, url: URL) -> bool:
    cause = getattr(error, "orig", None) or error
    return not _needs_a_person(cause) and (
        getattr(error, "connection_invalidated", False)
        or _has_transient_code(cause, url)
        or re.search(_WORDS, str(cause), re.I) is not None
        or _is_postgres_restarting(cause, url)
    )


def _has_transient_code(cause: Exception, url: URL) -> bool:
    if isinstance(cause, OSError):
        return isinstance(cause, ConnectionError | TimeoutError) or cause.errno in _SYSTEM_CODES
    is_listed = _own_code(cause, url) in _CODES.get(_kind(url), ())
    return is_listed or _sqlstate(cause).startswith(_SQLSTATES)


def _needs_a_person(cause: Exception) -> bool:
    is_refused = re.search(_REFUSED_WORDS, str(cause)) is not None
    return is_refused or _sqlstate(cause).startswith(_MISTAKE_SQLSTATES)


def _sqlstate(cause: Exception) -> str:
    return str(getattr(cause, "sqlstate", ""))


def _kind(url: URL) -> str:
    return url.get_backend_name().replace("mariadb", "mysql")


def _own_code(cause: Exception, url: URL) -> object:
    """The number or name that this kind of server gives the error."""
    first = cause.args[0] if cause.args else None
    if _kind(url) == "oracle":
        return getattr(first, "full_code", None)
    return getattr(cause, "native_error", first if isinstance(first, int) else None)


def _is_postgres_restarting(cause: Exception, url: URL) -> bool:
    """libpq gives no code for a refused connection, but it can ask the server for its state."""
    if getattr(cause, "pgconn", None) is None:  # psycopg sets it when connecting fails
        return False
    from psycopg import pq

    address = libpq.address(url, connect_timeout=2)
    return pq.PGconn.ping(address.encode()) == pq.Ping.REJECT
