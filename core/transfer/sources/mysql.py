"""MySQL and MariaDB: PyMySQL describes the dataset, and connectorx fetches it a page at a time.

connectorx holds a whole result in memory, so whatever cannot be paged by its primary key streams
through PyMySQL instead, which is slower.
"""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import InputError, unknown
from core.transfer.quoting import quoted
from core.transfer.sources.mysql_drivers import TYPE_NAMES, connect, fetch, kill, stream
from core.transfer.sources.reader import Lane, Reader, TableName, spellings, subquery
from core.transfer.sources.selection import Source
from core.transfer.sources.values import FIRST_SECOND, INSTANT, MICROS, Column, decimal_or_text

_BINARY_CHARSET = 63
_UNSIGNED = 32
# The server sends the narrowest integer that fits, and connectorx takes some for booleans.
_WIDE_ZERO = f"0 * {2**40}"
# Each page costs a connection, and leaves three idle threads behind for half a minute.
_PAGE_ROWS = 131_072
_PAGE_BYTES = 24 * 2**20
_LANES = 2
_TIMES = ("DATETIME", "TIMESTAMP")


class MysqlReader(Reader):
    def __init__(self, source: Source, closing: ExitStack) -> None:
        super().__init__(source, closing)
        self._control = connect(source.url)
        closing.callback(self._control.close)
        self._tag = f"/* bynine {uuid4().hex} */"
        self._is_encrypted = any(cipher for _, cipher in self._ask("SHOW STATUS LIKE 'Ssl_cipher'"))
        self._key: list[str] = []
        self._rows: int | None = None
        self._row_bytes = 0
        table = source.dataset.table
        self.relation = self._find(table) if table else subquery(source.dataset)
        with self._control.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {self.relation} LIMIT 0")
            # `description` leaves out the sign and the character set.
            self.columns = [self._column(field) for field in cursor._result.fields]
        if not set(self._key) <= {each.name for each in self.columns}:  # it is invisible
            self._key = []

    def _ask(self, sql: str, *values: object) -> list[Any]:
        with self._control.cursor() as cursor:
            cursor.execute(f"{self._tag} {sql}", values or None)
            return list(cursor.fetchall())

    def _find(self, name: str) -> str:
        if not self.source.url.database and "." not in name:
            raise InputError("The URL names no database. End it with /NAME.")
        for table in spellings(name):
            if found := self._describe("table_rows, avg_row_length", "tables", table):
                self._rows, self._row_bytes = found[0][0], found[0][1] or 0
                self._key = self._pageable_key(table)
                return f"{table.sql(self.quote)} src"
        raise unknown("table", name, [each for (each,) in self._ask("SHOW TABLES")])

    def _describe(self, what: str, view: str, table: TableName, more: str = "") -> list[Any]:
        where = f"table_schema = %s AND table_name = %s {more}"
        schema = table.schema or self.source.url.database
        return self._ask(
            f"SELECT {what} FROM information_schema.{view} WHERE {where}", schema, table.name
        )

    def _pageable_key(self, table: TableName) -> list[str]:
        """The primary key, if its columns compare with their values in the order that they sort."""
        primary = "AND index_name = 'PRIMARY' ORDER BY seq_in_index"
        key = self._describe("column_name, sub_part", "statistics", table, primary)
        types = dict(self._describe("column_name, data_type", "columns", table))
        ordered = ("int", "char", "binary", "date", "datetime", "timestamp")
        is_pageable = all(part is None and types[name].endswith(ordered) for name, part in key)
        return [name for name, _ in key] if is_pageable else []

    def _column(self, field: Any) -> Column:
        """connectorx is exact for signed integers, doubles, text and bytes, so all become those."""
        name, value, native = field.name, self.reference(field.name), TYPE_NAMES[field.type_code]
        is_unsigned = bool(field.flags & _UNSIGNED)
        # CAST would cut a value short at the server's largest packet, with only a warning.
        text = f"CONVERT({value} USING utf8mb4)"
        if (native == "LONGLONG" and is_unsigned) or (native == "BIT" and field.length > 63):
            return Column(name, pa.decimal128(20, 0), f"CAST({value} + 0 AS CHAR)", "integer")
        if native in ("LONG", "LONGLONG") and not is_unsigned:
            return Column(name, pa.int64(), value, "integer")
        if native in ("TINY", "SHORT", "INT24", "LONG", "YEAR", "BIT"):
            return Column(name, pa.int64(), f"CAST({value} AS SIGNED) + {_WIDE_ZERO}", "integer")
        if native in ("FLOAT", "DOUBLE"):
            # The server prints a FLOAT to six digits, but a DOUBLE in full.
            return Column(
                name, pa.float32() if native == "FLOAT" else pa.float64(), f"{value} + 0e0"
            )
        if native in ("DECIMAL", "NEWDECIMAL"):
            digits = field.length - (field.scale > 0) - (not is_unsigned)
            return Column(name, decimal_or_text(digits, field.scale), text, "decimal")
        if native in _TIMES:  # as text, since a zero date crashes connectorx
            return Column(name, INSTANT, text, native, naive=native == "DATETIME")
        if native in ("DATE", "NEWDATE"):
            return Column(name, pa.date32(), text, native)
        if field.charsetnr == _BINARY_CHARSET and native not in ("TIME", "JSON", "NULL"):
            return Column(name, pa.binary(), f"CONVERT({value} USING binary)")
        is_text = native in ("STRING", "VAR_STRING") or native.endswith("BLOB")
        return Column(name, pa.string(), value if is_text else text, native)

    def quote(self, name: str) -> str:
        return quoted(name, "`")

    def literal(self, value: str | datetime) -> str:
        """In hexadecimal, text means the same under every `sql_mode`."""
        if isinstance(value, datetime):
            return super().literal(value)
        return f"_utf8mb4 x'{value.encode().hex()}'"

    def exactly(self, text: str) -> str:
        return f"CAST(CONVERT({text} USING utf8mb4) AS BINARY)"

    def holds_one_of(self, column: Column, texts: Collection[str]) -> str:
        """Only ASCII fits every character set, and converting the column would hide its index."""
        if column.type == pa.string() and not all(map(str.isascii, texts)):
            column = replace(column, sql=f"CONVERT({column.sql} USING utf8mb4)")
        return super().holds_one_of(column, texts)

    def estimate(self) -> int | None:
        return self._rows or None

    def lanes(self, columns: Sequence[Column], where: str) -> list[Lane]:
        # connectorx would ignore other options in the URL, such as a certificate to verify.
        if not self.source.dataset.table or set(self.source.url.query) - {"charset", "ssl-mode"}:
            return [self._streamed(columns, where)]
        # Statistics can be stale, so the first page is a cautious one.
        size = _page_rows(4 * self._row_bytes or 4096)
        if where and self._key and self._is_within(size, where):
            return [self._whole(columns, where)]
        if not self._key:
            return [self._streamed(columns, where)]
        return [self._paged(columns, where, part, size) for part in self._key_ranges()]

    def _is_within(self, count: int, where: str) -> bool:
        return not self._ask(f"SELECT 1 FROM {self.relation} WHERE {where} LIMIT 1 OFFSET {count}")

    def _key_ranges(self) -> list[str]:
        if self.column(self._key[0]).native != "integer" or (self._rows or 0) < _PAGE_ROWS:
            return [""]
        name = self.reference(self._key[0])
        low, high = self._ask(f"SELECT min({name}), max({name}) FROM {self.relation}")[0]
        middle = ((low or 0) + (high or 0)) // 2
        return [f"{name} < {middle}", f"{name} >= {middle}"]

    def _whole(self, columns: Sequence[Column], where: str) -> Lane:
        for batch in self._fetch(columns, [where]).to_batches():
            yield batch.columns

    def _paged(self, columns: Sequence[Column], where: str, part: str, size: int) -> Lane:
        key = [self.column(name) for name in self._key]
        wanted = [*columns, *(each for each in key if each not in columns)]
        order, after = ", ".join(map(self.reference, self._key)), ""
        while True:
            page = self._fetch(wanted, [where, part, after], f"ORDER BY {order} LIMIT {size}")
            if is_full := page.num_rows == size:
                after = self._after([(each, page[wanted.index(each)][-1].as_py()) for each in key])
                size = _page_rows(page.nbytes // size)
            # Taken off one by one, so that a page is gone before the next is fetched.
            batches, page = page.to_batches(), None
            while batches:
                yield batches.pop(0).columns[: len(columns)]
            if not is_full:
                return

    def _after(self, last: list[tuple[Column, Any]]) -> str:
        """Spelt out, because MariaDB uses no index for `(a, b) > (1, 2)`."""
        (column, value), *rest = last
        if column.native == "integer":
            literal = str(int(value))
        else:
            literal = f"x'{value.hex()}'" if isinstance(value, bytes) else self.literal(value)
        name = self.reference(column.name)
        tie = f" OR {name} = {literal} AND {self._after(rest)}" if rest else ""
        return f"({name} > {literal}{tie})"

    def _fetch(
        self, columns: Sequence[Column], conditions: Sequence[str], end: str = ""
    ) -> pa.Table:
        """Times are quicker as numbers. If one is no real time, text lets the error quote it."""

        def rows(spelt: Sequence[Column]) -> pa.Table:
            sql = f"{self._tag} {self.select(spelt, *conditions)} {end}"
            return fetch(self.source.url, sql, is_encrypted=self._is_encrypted)

        times = [c for c in columns if c.native in _TIMES and c.name not in self._key]
        page = rows(
            [replace(c, sql=_micros(self.reference(c.name))) if c in times else c for c in columns]
        )
        lowest = (pc.min(page[columns.index(each)]).as_py() or 0 for each in times)
        return rows(columns) if min(lowest, default=0) < FIRST_SECOND * MICROS else page

    def _streamed(self, columns: Sequence[Column], where: str) -> Lane:
        return stream(self._control, f"{self._tag} {self.select(columns, where)}", columns)

    def interrupt(self) -> None:
        kill(self.source.url, self._tag)


def _micros(time: str) -> str:
    """Microseconds since 1970, or far too few for a zero date or a 30 February."""
    since = f"TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', {time})"
    is_past_month = f"DAY({time}) > 28 AND NOT IFNULL(DAY({time}) <= DAY(LAST_DAY({time})), 0)"
    return f"IFNULL(IF({is_past_month}, NULL, {since}), YEAR({time}) - {2**62})"


def _page_rows(row_bytes: int) -> int:
    return max(1, min(_PAGE_BYTES // max(row_bytes, 1), _PAGE_ROWS))
