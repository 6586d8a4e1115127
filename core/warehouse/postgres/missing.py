"""Telling a PostgreSQL database that is gone from one that is out of reach."""

import re

import psycopg
from sqlalchemy import URL

from core import libpq


def database_is_gone(url: URL, refusal: psycopg.Error) -> bool:
    """Whether the connection failed because the database does not exist.

    libpq gives no code for a refused connection, and the server may translate its message.
    """
    if re.search('database ".*" does not exist', str(refusal)):
        return True
    # Any translation names the database. Other refusals are not worth a second sign-in.
    if not url.database or url.database not in str(refusal):
        return False
    try:
        address = libpq.address(url.set(database="postgres"), connect_timeout=10)
        with psycopg.connect(address) as server:
            found = server.execute("SELECT 1 FROM pg_database WHERE datname = %s", [url.database])
            return found.fetchone() is None
    except psycopg.Error:
        return False
