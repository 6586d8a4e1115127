"""MySQL's tables, from a few queries of `information_schema` however many there are."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pymysql import MySQLError
from pymysql.constants import ER
from sqlalchemy import URL

from core.errors import InputError, unknown
from core.sources.mysql.session import connect
from core.sources.reader import TableName, spellings
from core.sources.survey.model import Catalogue, ForeignKey, Kind, SourceTable
from core.sql import quoted

# In each query, {} stands for the condition that picks the tables.
_TABLES = "SELECT table_name, table_type, table_rows FROM information_schema.tables WHERE {}"
_COLUMNS = """
    SELECT table_name, column_name, data_type, is_nullable, privileges
    FROM information_schema.columns WHERE {} ORDER BY ordinal_position"""
_INDEXES = """
    SELECT table_name, index_name, non_unique, column_name
    FROM information_schema.statistics WHERE {} ORDER BY seq_in_index"""
_FOREIGN_KEYS = """
    SELECT table_name, constraint_name, referenced_table_name, column_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE {} AND referenced_table_schema = table_schema
    ORDER BY constraint_name, ordinal_position"""
_WITH_ROWS = ("BASE TABLE", "SYSTEM VERSIONED")  # not a view, nor a sequence
_KINDS = {
    "timestamp": Kind.INSTANT,
    "datetime": Kind.NAIVE_TIME,
    "date": Kind.DATE,
    **dict.fromkeys(("int", "bigint"), Kind.INTEGER),
}


class MysqlCatalogue(Catalogue):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._database, self._connection = url.database, connect(url)
        closing.callback(self._connection.close)

    def quote(self, name: str) -> str:
        return quoted(name, "`")

    def names(self) -> list[str]:
        return sorted(row[0] for row in self._ask(_TABLES, self._own_database()))

    def tables(self) -> list[SourceTable]:
        database = self._own_database()
        found = self._described(database)
        pairs = defaultdict(list)
        for name, constraint, other, own, referred in self._ask(_FOREIGN_KEYS, database):
            pairs[name, constraint, other].append((own, referred))
        for (name, _, other), columns in pairs.items():
            if name in found:
                own, referred = zip(*columns, strict=True)
                found[name].foreign_keys.append(ForeignKey(own, other, referred))
        return list(found.values())

    def table(self, name: str) -> SourceTable:
        for place in spellings(name):
            if database := place.schema or self._database:
                for table in self._described(database, place.name).values():
                    table.place = place
                    return table
        raise unknown("table", name, self.names())

    def _own_database(self) -> str:
        if not self._database:
            raise InputError("The URL names no database. Write it as mysql://user@host/DATABASE.")
        return self._database

    def _ask(self, sql: str, database: str, table: str | None = None) -> Sequence[Any]:
        condition = "table_schema = %(database)s" + (" AND table_name = %(table)s" if table else "")
        with self._connection.cursor() as cursor:
            cursor.execute(sql.format(condition), {"database": database, "table": table})
            return list(cursor.fetchall())

    def _described(self, database: str, only: str | None = None) -> dict[str, SourceTable]:
        found = {
            name: SourceTable(
                name, f"{database}.{name}", is_view=kind not in _WITH_ROWS, rows=rows or None
            )
            for name, kind, rows in sorted(self._ask(_TABLES, database, only))
        }
        for name, column, declared, is_nullable, rights in self._ask(_COLUMNS, database, only):
            if table := found.get(name):
                kind = _KINDS.get(declared, Kind.OTHER)
                table.add_column(column, kind, is_required=is_nullable == "NO")
                if "select" not in rights:
                    table.unreadable.append(column)
        indexes = defaultdict(list)
        for name, index, is_not_unique, column in self._ask(_INDEXES, database, only):
            indexes[name, index, not int(is_not_unique)].append(column)
        likeliest_first = sorted(indexes, key=lambda i: (i[1] != "PRIMARY", len(indexes[i]), i))
        for name, index, is_unique in likeliest_first:
            if name in found:
                found[name].add_index(indexes[name, index, is_unique], is_unique=is_unique)
        for name, table in found.items():
            can_read_some = len(table.unreadable) < len(table.kinds)
            table.hides_columns = can_read_some and self._is_restricted(TableName(database, name))
        return found

    def _is_restricted(self, table: TableName) -> bool:
        """Whether the user may read only some columns. The catalogue does not list the others."""
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(f"SELECT * FROM {table.sql(self.quote)} LIMIT 0")
        except MySQLError as error:
            return error.args[0] in (ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR)
        return False
