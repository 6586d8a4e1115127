"""In DuckDB, bynine marks a table that it made by ending its comment with `[bynine: NAME]`.

A table has no lasting id there. Its comment is kept by ALTER TABLE and by a backup, and goes when
the table is dropped.
"""

import re

import duckdb

from core.warehouse.marks import MARKS
from core.warehouse.sql import literal

_MARK = re.compile(r" ?\[bynine: ([^]]+)]")
_COMMENTS = """
SELECT lower(table_name), coalesce(comment, '') FROM duckdb_tables()
WHERE schema_name = 'main' AND database_name = current_database()
"""


def query(table: str | None = None) -> str:
    """SQL for the name and comment of one table, or of all."""
    return f"{_COMMENTS} AND lower(table_name) = {literal(table.lower())}" if table else _COMMENTS


def mark_in(comment: str) -> str:
    """The name in the comment's mark, or an empty text if it has none."""
    found = _MARK.search(comment)
    return found[1] if found else ""


def with_mark(comment: str, table: str) -> str:
    return f"{_MARK.sub('', comment)} [bynine: {table.lower()}]".lstrip()


def forget_lost_marks(database: duckdb.DuckDBPyConnection) -> None:
    """EXPORT DATABASE leaves out every comment, so after an import the tables are marked afresh.

    That is noticed by the comment of `_bynine_marks` itself.
    """
    [(_, comment)] = database.execute(query(MARKS)).fetchall()
    if not mark_in(comment):
        marked = literal(with_mark("", MARKS))
        database.execute(f"DELETE FROM {MARKS}; COMMENT ON TABLE {MARKS} IS {marked}")
