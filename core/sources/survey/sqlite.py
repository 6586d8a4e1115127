"""A SQLite file's tables."""

import re
from collections import defaultdict
from contextlib import ExitStack, suppress

from adbc_driver_manager import Error as AdbcError
from sqlalchemy import URL

from core.sources.sqlite_file import Database
from core.sources.survey.model import Catalogue, ForeignKey, Kind, SourceTable
from core.sql import quoted

# The first match wins. A file has no clock of its own, so its times never need a zone.
_KINDS = [("DATETIME|TIMESTAMP", Kind.INSTANT), ("^DATE$", Kind.DATE), ("INT", Kind.INTEGER)]


class SqliteCatalogue(Catalogue):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._database = Database(url, closing)

    def quote(self, name: str) -> str:
        return quoted(name)

    def names(self) -> list[str]:
        return sorted(self._database.tables())

    def tables(self) -> list[SourceTable]:
        listed = self._database.rows(
            "SELECT name, type FROM pragma_table_list WHERE schema = 'main' AND type <> 'shadow' "
            r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"
        )
        found = {name.lower(): SourceTable(name, is_view=kind != "table") for name, kind in listed}
        for table in found.values():
            with suppress(AdbcError, OSError):  # a broken view
                _add_columns(self._database, table)
        for table in found.values():
            _add_foreign_keys(self._database, table, found)
        return list(found.values())

    def table(self, name: str) -> SourceTable:
        table = SourceTable(name, is_view=self._database.kind_of(name) not in ("table", "keyed"))
        _add_columns(self._database, table)
        return table


def _add_columns(database: Database, table: SourceTable) -> None:
    name, literal = quoted(table.name), quoted(table.name, "'")
    columns = database.rows(
        f'SELECT name, type, "notnull", pk FROM pragma_table_xinfo({literal}) WHERE hidden <> 1'
    )
    for column, declared, is_required, _ in columns:
        kind = next((k for pattern, k in _KINDS if re.search(pattern, declared, re.I)), Kind.OTHER)
        table.add_column(column, kind, is_required=is_required)
    primary = [each for _, each in sorted((pk, each) for each, *_, pk in columns if pk)]
    # Even a primary key may hold NULL here.
    is_null = " OR ".join(f"{quoted(each)} IS NULL" for each in primary)
    if primary and not database.rows(f"SELECT 1 FROM {name} WHERE {is_null} LIMIT 1"):
        table.required.update(primary)
    table.add_index(primary, is_unique=True)
    indexes = [
        ([each for *_, each in database.rows(f"PRAGMA index_info({quoted(index)})")], is_unique)
        for _, index, is_unique, _, is_partial in database.rows(f"PRAGMA index_list({name})")
        if not is_partial
    ]
    for names, is_unique in sorted(indexes, key=lambda each: len(each[0])):
        table.add_index(names, is_unique=is_unique)


def _add_foreign_keys(
    database: Database, table: SourceTable, found: dict[str, SourceTable]
) -> None:
    literal, parts = quoted(table.name, "'"), defaultdict(list)
    for number, other, own, referred in database.rows(
        f"""SELECT id, "table", "from", coalesce("to", '') FROM pragma_foreign_key_list({literal})
        ORDER BY id DESC, seq"""
    ):
        parts[number, other.lower()].append((own, referred.lower()))
    for (_, other), pairs in parts.items():
        if parent := found.get(other):
            spelt = {each.lower(): each for each in parent.columns}
            named = tuple(spelt.get(referred, "") for _, referred in pairs)
            columns = tuple(own for own, _ in pairs)
            key = ForeignKey(columns, parent.name, named if all(named) else parent.key)
            table.foreign_keys.append(key)
