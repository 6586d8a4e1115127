"""The tables of any database that SQLAlchemy can reflect."""

import warnings
from contextlib import ExitStack, suppress
from typing import Any

from sqlalchemy import URL, inspect, types
from sqlalchemy.exc import SAWarning, SQLAlchemyError

from core.errors import InputError
from core.sources import dialects
from core.sources.survey.model import Catalogue, ForeignKey, Kind, SourceTable

_SYSTEM_SCHEMAS = {"information_schema", "sys", "guest"}
_MYSQL = ("mysql", "mariadb")  # on which a schema is another database


class ReflectedCatalogue(Catalogue):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._inspector = inspect(dialects.connect(url, closing))
        self._dialect = self._inspector.dialect
        if self._dialect.name == "postgresql":
            self.create_index = "CREATE INDEX CONCURRENTLY"

    def quote(self, name: str) -> str:
        return dialects.quoted_for(self._dialect, name)

    def names(self) -> list[str]:
        inspector = self._inspector
        if (listed := dialects.listed_tables(inspector)) is not None:
            return listed
        found = self._names_in(None)
        for schema in [] if self._dialect.name in _MYSQL else inspector.get_schema_names():
            if schema.lower() not in _SYSTEM_SCHEMAS and schema != inspector.default_schema_name:
                found += [f"{schema}.{name}" for name in self._names_in(schema)]
        return found

    def tables(self) -> list[SourceTable]:
        found = [SourceTable(name) for name in self.names()]
        for table in found:
            with suppress(SQLAlchemyError, InputError):
                self._describe(table)
        return found

    def table(self, name: str) -> SourceTable:
        self._describe(table := SourceTable(name))
        return table

    def _names_in(self, schema: str | None) -> list[str]:
        inspector = self._inspector
        names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        if self._dialect.name == "postgresql":
            names += inspector.get_materialized_view_names(schema)
        return sorted(names)

    def _describe(self, table: SourceTable) -> None:
        inspector = self._inspector
        table.is_view = table.name in inspector.get_view_names()  # known even if it is broken
        table.place = dialects.find_table(inspector, table.name)
        schema, name = table.place.schema, table.place.name
        table.qualified = f"{schema or inspector.default_schema_name}.{name}"
        table.is_view = name in inspector.get_view_names(schema)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SAWarning)  # of types and indexes that it does not know
            for column in inspector.get_columns(name, schema):
                kind = self._kind(column["type"])
                table.add_column(column["name"], kind, is_required=not column["nullable"])
            if not table.is_view:
                self._add_keys(table, name, schema)

    def _kind(self, declared: types.TypeEngine[Any]) -> Kind:
        if isinstance(declared, types.DateTime):
            is_mysqls_instant = self._dialect.name in _MYSQL and isinstance(
                declared, types.TIMESTAMP
            )
            return Kind.INSTANT if declared.timezone or is_mysqls_instant else Kind.NAIVE_TIME
        if isinstance(declared, types.Date):
            return Kind.DATE
        return Kind.INTEGER if isinstance(declared, types.Integer) else Kind.OTHER

    def _add_keys(self, table: SourceTable, name: str, schema: str | None) -> None:
        inspector = self._inspector
        primary = inspector.get_pk_constraint(name, schema)["constrained_columns"]
        table.add_index(primary, is_unique=True)
        table.required.update(primary)
        indexes = inspector.get_indexes(name, schema)
        for index in sorted(indexes, key=lambda each: len(each["column_names"])):
            if not any(option.endswith("_where") for option in index.get("dialect_options", ())):
                table.add_index(index["column_names"], is_unique=index["unique"])
        for key in inspector.get_foreign_keys(name, schema):
            other = key["referred_schema"]
            prefix = "" if other in (None, inspector.default_schema_name) else f"{other}."
            own, referred = tuple(key["constrained_columns"]), tuple(key["referred_columns"])
            table.foreign_keys.append(ForeignKey(own, prefix + key["referred_table"], referred))
