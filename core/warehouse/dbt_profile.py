"""The warehouse as a dbt target."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from sqlalchemy import URL

from core import libpq
from core.warehouse import embedded_file
from core.warehouse.base import Warehouse

# dbt masks variables with this prefix in all that it writes.
PASSWORD_VARIABLE = "DBT_ENV_SECRET_BYNINE"

_THREADS = 4
_LIBPQ_OPTIONS = ("host", "sslmode", "sslcert", "sslkey", "sslrootcert")


def target(url: URL, connect: Callable[[], AbstractContextManager[Warehouse]]) -> dict[str, Any]:
    """Return the target for `profiles.yml`. Its password is read from PASSWORD_VARIABLE."""
    if file := embedded_file(url):
        return {
            "type": "duckdb",
            "path": str(file),
            "schema": "main",
            "threads": _THREADS,
            "settings": {"TimeZone": "UTC"},
            "retries": {"connect_attempts": 10},  # a command step may have the file just then
        }
    with connect() as warehouse:
        [(user, database)] = warehouse.rows("SELECT current_user, current_database()")
        shared = {"schema": warehouse.schema, "threads": _THREADS}
        if libpq.SCHEMA in url.query:  # only then, since PgBouncer refuses the option by default
            shared["search_path"] = warehouse.value("SHOW search_path")
    return {
        "type": "postgres",
        "host": url.host or "",
        "port": url.port or int(str(url.query.get("port", 5432))),
        "user": user,
        "password": f"{{{{ env_var('{PASSWORD_VARIABLE}', '') }}}}",
        "dbname": database,
        **{key: url.query[key] for key in _LIBPQ_OPTIONS if key in url.query},
        **shared,
    }
