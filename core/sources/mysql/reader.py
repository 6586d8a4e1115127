"""The MySQL reader: describing a dataset's columns, and reading them in one statement."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from difflib import get_close_matches
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pymysql import OperationalError
from pymysql.constants import ER, FIELD_TYPE, FLAG
from pymysql.cursors import DictCursor
from sqlalchemy import URL

from core.errors import InputError, unknown
from core.sources import replicas
from core.sources.dialects import MYSQL_SNAPSHOT, MYSQL_ZONE_UNLESS_UTC
from core.sources.mysql import decoding, result, versions
from core.sources.mysql.session import connect, kill, processes
from core.sources.reader import (
    FilteredError,
    Partition,
    Reader,
    Snapshot,
    UnreadableColumnsError,
    spellings,
    subquery,
)
from core.sources.selection import Source
from core.sources.values import INSTANT, Column, decimal_or_text
from core.sources.versions import RowVersions
from core.sql import quoted

_BINARY_CHARSET = 63
_ALIASES = ("CHAR", "INTERVAL")
_TYPE_NAMES = {code: n for n, code in vars(FIELD_TYPE).items() if n.isupper() and n not in _ALIASES}
# Warnings that a result is incomplete: by group_concat_max_len, max_allowed_packet, and MariaDB's
# max_recursive_iterations or LIMIT ROWS EXAMINED.
_CUT_SHORT = (1260, 1301, 1931)
_VECTOR = 242  # which PyMySQL does not know


class MysqlSnapshot(Snapshot):
    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._url, self._connection = url, connect(url)
        closing.callback(self._connection.close)
        self._tag = f"/* bynine {uuid4().hex} */"
        self.replica = replicas.of_mysql(self._ask)
        for statement in MYSQL_SNAPSHOT:
            self._connection.query(statement)

    def reader(self, source: Source) -> Reader:
        return MysqlReader(source, self._connection, self._tag)

    def table_names(self) -> list[str]:
        found = self._ask(
            "SELECT table_name AS name FROM information_schema.tables "
            "WHERE table_schema = database() AND table_type NOT IN ('VIEW', 'SEQUENCE')"
        )
        return [row["name"] for row in found]

    def interrupt(self) -> None:
        kill(self._url, self._tag)

    def server_zone(self) -> str | None:
        return next((row["zone"] for row in self._ask(MYSQL_ZONE_UNLESS_UTC)), None)

    def waiting_for(self) -> str:
        states = [each[6] or "" for each in processes(self._url, self._tag)]
        locks = (each for each in states if each.startswith("Waiting for") and "lock" in each)
        return next(locks, "").replace("Waiting for", "a")

    def _ask(self, sql: str) -> list[dict[str, Any]]:
        with self._connection.cursor(DictCursor) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())


class MysqlReader(Reader):
    bytes_literal = "x'{}'"
    text_sql = "CONVERT({} USING utf8mb4)"
    integer_sql = "CAST({} AS SIGNED)"

    def __init__(self, source: Source, connection: Any, tag: str) -> None:
        super().__init__(source)
        self._connection, self._tag = connection, tag
        self._rows: int | None = None
        self._table: tuple[str | None, str] | None = None  # its schema and name
        self._warehouse_types: dict[str, str] = {}
        table = source.dataset.table
        self.relation, names = self._find(table) if table else (subquery(source.dataset), {})
        listed = self._listed(names) if names else "*"
        with self._connection.cursor() as cursor:
            cursor.execute(f"{tag} SELECT {listed or 1} FROM {self.relation} LIMIT 0")
            # `description` leaves out the sign and the character set.
            self.columns = [self._column(field) for field in cursor._result.fields if listed]

    def _ask(self, sql: str, *values: object) -> list[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(f"{self._tag} {sql}", values or None)
            return list(cursor.fetchall())

    def _find(self, name: str) -> tuple[str, dict[str, str]]:
        """Return the table as SQL, and the user's privileges on each column.

        Invisible columns are included, though `SELECT *` leaves them out.
        """
        if not self.source.url.database and "." not in name:
            raise InputError("The URL names no database. End it with /NAME.")
        where = "WHERE table_schema = %s AND table_name = %s"
        rows = f"SELECT table_rows FROM information_schema.tables {where}"
        described = (
            "SELECT column_name, privileges, data_type FROM information_schema.columns "
            f"{where} ORDER BY ordinal_position"
        )
        for table in spellings(name):
            schema = table.schema or self.source.url.database
            if found := self._ask(rows, schema, table.name):
                self._rows, self._table = found[0][0], (schema, table.name)
                relation, columns = table.sql(self.quote), self._ask(described, schema, table.name)
                self._warehouse_types = self._mariadb_types(relation, columns)
                return f"{relation} src", {name: rights for name, rights, _ in columns}
        raise unknown("table", name, [each for (each,) in self._ask("SHOW TABLES")])

    def _mariadb_types(self, table: str, columns: Sequence[Any]) -> dict[str, str]:
        """Find MariaDB's UUID columns, which it sends as text, and its JSON columns.

        A JSON column there is a LONGTEXT with a `json_valid` check.
        """
        found = {name: "uuid" for name, _, kind in columns if kind == "uuid"}
        if texts := [name for name, _, kind in columns if kind == "longtext"]:
            # Unlike the catalogue's list of checks, this needs no right but SELECT on the table.
            with suppress(OperationalError):
                definition = self._ask(f"SHOW CREATE TABLE {table}")[0][1].replace('"', "`")
                checked = [n for n in texts if f"CHECK (json_valid({self.quote(n)}))" in definition]
                found |= dict.fromkeys(checked, "json")
        return found

    def _listed(self, rights: dict[str, str]) -> str:
        """Return the select list, or raise if the user's privileges may be hiding columns.

        MySQL does not list a column that the user may not read, so it looks like a missing one.
        """
        dataset, names = self.source.dataset, self.taken(list(rights))
        excluded = dataset.excluded_names
        hidden = [name for name in excluded if name not in rights]
        if dataset.columns is None and (hidden or not excluded) and self._is_restricted():
            readable = [name for name in names if "select" in rights[name]]
            # An excluded name that is close to a readable column's may be a typo for that one.
            lower = [name.lower() for name in names]
            is_doubtful = any(get_close_matches(n.lower(), lower, cutoff=0.8) for n in hidden)
            if readable and (is_doubtful or not hidden):
                raise UnreadableColumnsError(dataset.table or "", readable, is_doubtful)
            self.names += hidden
        named = [name for name in dataset.named_columns if name not in self.names]
        if named:
            self.check_missing(named)
        return ", ".join(map(self.quote, names))

    def check_missing(self, names: Sequence[str]) -> None:
        if self.source.dataset.table and self._is_restricted():
            table, columns = self.source.dataset.table, ", ".join(names)
            raise InputError(
                f"The connection's user may read only some columns of '{table}', and is shown no "
                f"column '{names[0]}'. Grant it SELECT ({columns}) on the table. If the column is "
                "gone or is not wanted, take it out of the dataset's `columns`, or `exclude` it."
            )

    def _is_restricted(self) -> bool:
        try:
            self._ask(f"SELECT * FROM {self.relation} LIMIT 0")
        except OperationalError as error:
            if error.args[0] not in (ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR):
                raise
            return True
        return False

    def _column(self, field: Any) -> Column:
        """Map a field to a column. Anything but a number, a date or bytes is read as text."""
        name, value = field.name, self.reference(field.name)
        if field.type_code == _VECTOR:  # its text would keep only six digits of each float
            return Column(name, pa.binary(), value, "VECTOR")
        native = _TYPE_NAMES.get(field.type_code, "")
        is_unsigned = bool(field.flags & FLAG.UNSIGNED)
        # CAST would cut a value short at the server's largest packet, with only a warning.
        text = self.text_sql.format(value)
        if native in ("TINY", "SHORT", "INT24", "LONG", "LONGLONG", "YEAR", "BIT"):
            is_huge = field.length > 63 if native == "BIT" else native == "LONGLONG" and is_unsigned
            whole = f"CAST({value} AS UNSIGNED)" if native == "BIT" else value
            return Column(name, pa.decimal128(20, 0) if is_huge else pa.int64(), whole, "integer")
        if native in ("FLOAT", "DOUBLE"):
            return Column(name, pa.float32() if native == "FLOAT" else pa.float64(), value)
        if native in ("DECIMAL", "NEWDECIMAL"):
            digits = field.length - (field.scale > 0) - (not is_unsigned)
            kind = decimal_or_text(digits, field.scale)
            return Column(name, kind, text if kind == pa.string() else value, "decimal")
        if native in ("DATETIME", "TIMESTAMP"):
            return Column(name, INSTANT, value, native, naive=native == "DATETIME")
        if native in ("DATE", "NEWDATE"):
            return Column(name, pa.date32(), value, native)
        if field.charsetnr == _BINARY_CHARSET and native not in ("TIME", "JSON", "NULL"):
            return Column(name, pa.binary(), f"CONVERT({value} USING binary)")
        is_text = native in ("STRING", "VAR_STRING") or native.endswith("BLOB")
        kept = "json" if native == "JSON" else self._warehouse_types.get(name, "")
        return Column(name, pa.string(), value if is_text else text, native, warehouse_type=kept)

    def quote(self, name: str) -> str:
        return quoted(name, "`")

    def literal(self, value: str | datetime) -> str:
        """Write text in hexadecimal, which means the same under every `sql_mode`."""
        if isinstance(value, datetime):
            return super().literal(value)
        return f"_utf8mb4 x'{value.encode().hex()}'"

    def exactly(self, text: str) -> str:
        return f"CAST(CONVERT({text} USING utf8mb4) AS BINARY)"

    def holds_one_of(self, column: Column, texts: Collection[str]) -> str:
        """Convert the column only for non-ASCII values, since a conversion prevents index use."""
        if column.type == pa.string() and not all(map(str.isascii, texts)):
            column = replace(column, sql=f"CONVERT({column.sql} USING utf8mb4)")
        return super().holds_one_of(column, texts)

    def row_versions(self) -> RowVersions | None:
        declared = self._ask(versions.BASIS, *self._table, *self._table) if self._table else []
        return versions.row_versions(self, repr(declared)) if declared else None

    def estimate(self) -> int | None:
        return self._rows or None

    def partitions(self, columns: Sequence[Column], where: str) -> list[Partition]:
        return [self._partition(columns, where)]

    def first_rows(self, columns: Sequence[Column], where: str, count: int) -> list[Partition]:
        return [self._partition(columns, where, f" LIMIT {count}")]

    def _partition(self, columns: Sequence[Column], where: str, limit: str = "") -> Partition:
        query = f"{self._tag} {self.select(columns, where)}{limit}"
        fields = result.execute(self._connection, query)
        for block in result.blocks(self._connection, self._check_warnings):
            yield decoding.columns_of(block, fields, columns)

    def _check_warnings(self) -> None:
        """Raise if a server limit cut the result short, which MySQL reports only as a warning."""
        for _, code, text in self._ask("SHOW WARNINGS"):
            if code in _CUT_SHORT and not self.source.filtered:
                raise FilteredError(
                    f"The server cut the result short ({text})", "Raise the server's limit"
                )
