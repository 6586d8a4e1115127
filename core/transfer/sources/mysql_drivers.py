"""PyMySQL and connectorx, set up alike: read-only, in UTC, and encrypted where the server can."""

import ctypes
import platform
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa
from sqlalchemy import URL

from core.transfer.sources import rows
from core.transfer.sources.engines import with_pymysql_tls
from core.transfer.sources.reader import CONNECT_SECONDS, Lane, missing_driver
from core.transfer.sources.values import Column

try:
    import connectorx
    import pymysql
    from pymysql.constants import FIELD_TYPE
except ImportError:
    raise missing_driver("mysql") from None

# connectorx reserves megabytes for each column of each page. Left to choose, glibc soon takes them
# from heaps that never shrink, which doubles our memory; mapped blocks are handed back at once.
_M_MMAP_THRESHOLD = -3
if platform.libc_ver()[0] == "glibc":
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**18)

_ALIASES = ("CHAR", "INTERVAL")
TYPE_NAMES = {code: n for n, code in vars(FIELD_TYPE).items() if n.isupper() and n not in _ALIASES}

_SESSION = [
    # A server gives up on a reader that pauses for a minute, as ours does behind a slow writer.
    "SET NAMES utf8mb4, time_zone = '+00:00', sql_select_limit = DEFAULT, net_write_timeout = 3600",
    "SET SESSION TRANSACTION READ ONLY",
]


class _Connection(pymysql.Connection):  # type: ignore[misc]
    def _create_ssl_ctx(self, options: Any) -> Any:
        """With no options PyMySQL verifies nothing, yet spends 25 ms loading every certificate."""
        if options:
            return super()._create_ssl_ctx(options)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def connect(url: URL) -> Any:
    options = url.translate_connect_args(username="user")
    if url.query:
        from sqlalchemy.dialects.mysql.pymysql import MySQLDialect_pymysql

        options = dict(
            MySQLDialect_pymysql(dbapi=pymysql).create_connect_args(with_pymysql_tls(url))[1]
        )
    # PyMySQL would encode it as Latin-1, unlike the server's own client.
    options["password"] = options.get("password", "").encode()
    connection = _Connection(
        **{"connect_timeout": CONNECT_SECONDS, **options, "charset": "utf8mb4", "autocommit": True}
    )
    with connection.cursor() as cursor:
        for statement in _SESSION:
            cursor.execute(statement)
    return connection


def fetch(url: URL, sql: str, *, is_encrypted: bool) -> pa.Table:
    """A whole result at once, on a connection of its own."""
    options = {"ssl-mode": "REQUIRED"} if is_encrypted else {}
    address = url.set(drivername="mysql", host=url.host or "localhost", query=options)
    try:
        return connectorx.read_sql(
            address.render_as_string(hide_password=False),
            sql,
            return_type="arrow",
            pre_execution_query=_SESSION,
        )
    except BaseException as error:  # its panics are no `Exception`
        raise RuntimeError(str(error)) from None


def stream(connection: Any, sql: str, columns: Sequence[Column]) -> Lane:
    cursor = connection.cursor(pymysql.cursors.SSCursor)
    cursor.execute(sql)
    try:
        yield from rows.fetched(cursor.fetchmany, columns)
    finally:
        rows.abandon(cursor)


def kill(url: URL, tag: str) -> None:
    """End our own sessions: those whose statement starts with `tag`."""
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute("SHOW PROCESSLIST")
        for process in cursor.fetchall():
            if (process[7] or "").startswith(tag):
                with suppress(pymysql.Error):  # it has just ended
                    cursor.execute(f"KILL CONNECTION {process[0]}")
