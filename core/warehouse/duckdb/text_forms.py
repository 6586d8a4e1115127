"""Typed text in DuckDB, which reads JSON and UUIDs by itself, but not PostgreSQL's arrays.

An array is `{a,"b c",NULL}`. An element is quoted if it is empty, spells NULL, or has a brace,
comma, quote, backslash or white space. Inside quotes, a backslash escapes the next character.
"""

import re
from typing import TYPE_CHECKING

import duckdb

from core.model import typed_text
from core.sql import quoted
from core.warehouse.text_forms import TextForms

if TYPE_CHECKING:
    import pyarrow as pa

    from core.warehouse.base import Warehouse

_OWN_NAMES = {
    "JSONB": "JSON",
    "TEXT": "VARCHAR",
    "CHARACTER VARYING": "VARCHAR",
    "REAL": "FLOAT",
    "DOUBLE PRECISION": "DOUBLE",
    "TIMESTAMP WITHOUT TIME ZONE": "TIMESTAMP",
    "NUMERIC": "VARCHAR",  # no decimal holds every number of no declared size
}
_FLOATS = ("FLOAT[]", "DOUBLE[]")
_ELEMENT = r"""'(?s)"(?:[^"\\]|\\.)*"|[^,{}]+'"""
_UNQUOTED = r"""CASE WHEN e = 'NULL' THEN NULL WHEN NOT starts_with(e, '"') THEN e
    ELSE regexp_replace(e[2:-2], '(?s)\\(.)', '\1', 'g') END"""
_QUOTED = r"""CASE WHEN e IS NULL THEN 'NULL'
    WHEN regexp_matches(e, '^$|^(?i:null)$|[{},"\\ \t\n\r\v\f]')
    THEN '"' || regexp_replace(e, '["\\]', '\\\0', 'g') || '"' ELSE e END"""
_AS_POSTGRES_PRINTS = {
    "BOOLEAN[]": "left(e, 1)",
    "DECIMAL[]": r"replace(regexp_replace(e, '^\.', '0.'), '-.', '-0.')",
    **dict.fromkeys(
        _FLOATS,
        r"replace(replace(regexp_replace(e, '\.0$', ''), 'inf', 'Infinity'), 'nan', 'NaN')",
    ),
}
_BATCH = "_bynine_batch"


class DuckTextForms(TextForms):
    def __init__(self, warehouse: "Warehouse", connection: "duckdb.DuckDBPyConnection") -> None:
        super().__init__(warehouse)
        self._connection = connection

    def own_type(self, sql_type: str) -> str:
        name, array, _ = sql_type.upper().partition("[]")
        return _OWN_NAMES.get(name, name).replace("NUMERIC", "DECIMAL") + array

    def parsed(self, value: str, kind: str) -> str:
        """Text that does not parse becomes NULL, since DuckDB also converts deleted rows."""
        if kind.endswith("[]"):
            value = _each(f"regexp_extract_all({value}, {_ELEMENT})", _UNQUOTED)
        return f"TRY_CAST({value} AS {kind})"

    def printed(self, value: str, kind: str) -> str:
        if not kind.endswith("[]"):
            return f"CAST({value} AS VARCHAR)"
        texts = f"CAST({value} AS VARCHAR[])"
        if respelt := _AS_POSTGRES_PRINTS.get(re.sub(r"\(.*\)", "", kind)):
            texts = _each(texts, respelt)
        return f"('{{' || array_to_string({_each(texts, _QUOTED)}, ',') || '}}')"

    def is_lost(self, value: str, kind: str) -> str:
        """A condition that the text would not survive `parsed`."""
        parsed = self.parsed(value, kind)
        if not kind.endswith("[]"):
            return f"({value} IS NOT NULL AND {parsed} IS NULL)"
        # The array has several dimensions, or its indexes do not start at 1.
        is_odd = f"NOT starts_with({value}, '{{') OR starts_with({value}, '{{{{')"
        if kind == "VARCHAR[]":
            return f"({is_odd})"
        if kind in _FLOATS:  # an exponent may be spelt otherwise
            return (
                f"({is_odd} OR list_count({parsed}) < list_count({self.parsed(value, 'TEXT[]')}))"
            )
        return f"({self.printed(parsed, kind)} <> {value})"

    def all_parse(self, table: str, value: str, kind: str) -> bool:
        lost = f"{self._warehouse.name(table)} WHERE {self.is_lost(value, kind)}"
        return not self._warehouse.rows(f"SELECT 1 FROM {lost} LIMIT 1")

    def dependents(self, table: str, column: str) -> list[str]:
        """Find views and indexes whose SQL names the table and the column.

        DuckDB tracks no dependencies on columns, so this goes by their text.
        """
        found = self._warehouse.rows(
            "SELECT view_name, sql FROM duckdb_views() WHERE NOT internal "
            "UNION ALL SELECT index_name, sql || '*' FROM duckdb_indexes() ORDER BY 1"
        )
        return [
            name
            for name, sql in found
            if _has_word(sql, table) and ("*" in sql or _has_word(sql, column))
        ]

    def as_scanned(self, batch: "pa.RecordBatch") -> "pa.RecordBatch":
        import pyarrow as pa
        import pyarrow.compute as pc

        arrays = []
        for field, values in zip(batch.schema, batch, strict=True):
            kind = self.own_type(typed_text.type_of(field))
            if kind == "UUID":
                values = pc.ascii_lower(values)
            elif kind in _FLOATS:
                respelt = self.printed(self.parsed(quoted(_BATCH), kind), kind)
                with duckdb.cursor() as cursor:  # an in-memory database: ours may be busy or closed
                    rows = cursor.from_arrow(pa.table({_BATCH: values})).project(respelt)
                    values = rows.to_arrow_table()[0].combine_chunks()
            arrays.append(values)
        return pa.RecordBatch.from_arrays(arrays, schema=batch.schema)


def _each(values: str, expression: str) -> str:
    """Return SQL that applies the expression to each element `e` of a list."""
    return f"list_transform({values}, lambda e: {expression})"


def _has_word(sql: str, word: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", sql, re.I) is not None
