"""Reading a database's catalogue, for both the mirror and the dataset form."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from sqlalchemy import URL

from core.sources.reader import has_native_reader
from core.sources.registry import open_snapshot, translate_errors
from core.sources.survey import mssql, postgres, reflected, sqlite
from core.sources.survey.model import Catalogue, ForeignKey, SourceTable, Survey

__all__ = [
    "ForeignKey",
    "SourceTable",
    "Survey",
    "describe",
    "missing_indexes",
    "survey",
    "table_names",
]


def survey(url: URL) -> Survey:
    """Every table with its columns, key and foreign keys."""
    with _catalogue(url) as catalogue:
        found = [each for each in catalogue.tables() if not each.name.startswith("_bynine")]
    zone = None
    if any(table.naive for table in found):
        with translate_errors(url), ExitStack() as closing:
            zone = open_snapshot(url, closing).server_zone()
    return Survey({each.name: each for each in found}, zone)


def table_names(url: URL) -> list[str]:
    """Tables and views, named as a dataset names them."""
    with _catalogue(url) as catalogue:
        return catalogue.names()


def describe(url: URL, name: str) -> SourceTable:
    """One table or view, by any name that a dataset may give it."""
    with _catalogue(url) as catalogue:
        return catalogue.table(name)


def missing_indexes(url: URL, name: str, columns: Iterable[str]) -> list[str]:
    """Return a CREATE INDEX for each column that no index starts with. A view gets none."""
    with _catalogue(url) as catalogue:
        table = catalogue.table(name)
        if table.is_view:
            return []
        return [catalogue.index_statement(table, c) for c in columns if c not in table.indexed]


@contextmanager
def _catalogue(url: URL) -> Iterator[Catalogue]:
    backend = url.get_backend_name()
    with translate_errors(url), ExitStack() as closing:
        if backend == "sqlite":
            yield sqlite.SqliteCatalogue(url, closing)
        elif not has_native_reader(url):
            yield reflected.ReflectedCatalogue(url, closing)
        elif backend == "postgresql":
            yield postgres.PostgresCatalogue(url, closing)
        elif backend == "mssql":
            yield mssql.MssqlCatalogue(url, closing)
        else:
            from core.sources.survey.mysql import MysqlCatalogue  # its driver is optional

            yield MysqlCatalogue(url, closing)
