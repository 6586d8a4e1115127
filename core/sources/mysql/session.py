"""A MySQL connection that is read-only, in UTC, and encrypted if the server supports it."""

import ssl
from contextlib import closing, suppress
from typing import Any

import pymysql
from sqlalchemy import URL

from core.sources.dialects import MYSQL_WHOLE_READ, with_pymysql_tls
from core.sources.reader import CONNECT_SECONDS

_SESSION = [
    # A server gives up on a reader that pauses for a minute, as ours does behind a slow writer.
    "SET NAMES utf8mb4, time_zone = '+00:00', net_write_timeout = 3600",
    MYSQL_WHOLE_READ,
    "SET SESSION TRANSACTION READ ONLY",
]


class _Connection(pymysql.Connection):  # type: ignore[misc]
    def _create_ssl_ctx(self, options: Any) -> Any:
        """Skip loading CA certificates (25 ms) when PyMySQL would verify nothing anyway."""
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


def processes(url: URL, tag: str) -> list[Any]:
    """List the server's sessions whose statement starts with `tag`, which are ours."""
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute("SHOW PROCESSLIST")
        return [each for each in cursor.fetchall() if (each[7] or "").startswith(tag)]


def kill(url: URL, tag: str) -> None:
    for process in processes(url, tag):
        with closing(connect(url)) as connection, suppress(pymysql.Error):  # it has just ended
            connection.query(f"KILL CONNECTION {process[0]}")
