"""The columns of other tables whose values a query's columns show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from core.model.sql_tables import MAX_PARSED

if TYPE_CHECKING:
    from sqlglot import exp
    from sqlglot.lineage import Node


class Origin(NamedTuple):
    table: str
    column: str


class _UntracedError(Exception):
    pass


def origins(query: str, tables: Mapping[str, Sequence[str]]) -> dict[str, set[Origin]] | None:
    """Trace each of the query's columns, given the tables' columns. All names are in lower case.

    Returns None if any column cannot be traced.
    """
    from sqlglot.lineage import lineage

    schema = {table: dict.fromkeys(columns, "unknown") for table, columns in tables.items()}
    # The warehouse's kind is not known here: see `sql_tables`.
    for dialect in ("duckdb", "postgres") if len(query) <= MAX_PARSED else ():
        try:
            nodes = lineage(None, query, schema, dialect=dialect, trim_selects=False)
            return {name.lower(): set(_origins(node)) for name, node in nodes.items()}
        except Exception:  # odd input also makes it fail in ways that it does not declare
            continue
    return None


def _origins(node: "Node") -> Iterator[Origin]:
    from sqlglot import exp

    value = node.expression.unalias()
    if isinstance(value, exp.Table):
        yield Origin(value.name.lower(), _column_name(node))
        return
    if isinstance(node.source, exp.SetOperation):
        yield from (origin for branch in node.downstream for origin in _origins(branch))
        return
    if any(map(_is_shown, value.find_all(exp.Star, exp.Columns, exp.TableColumn, exp.Placeholder))):
        raise _UntracedError
    uses = list(value.find_all(exp.Column))
    unshown = {use.name.lower() for use in uses} - {u.name.lower() for u in uses if _is_shown(u)}
    for child in node.downstream:
        if _column_name(child) not in unshown:
            yield from _origins(child)


def _column_name(node: "Node") -> str:
    return node.name.rpartition(".")[2].strip('"').lower()


def _is_shown(use: "exp.Expr") -> bool:
    """Whether its value reaches the result, and is not only compared, counted or sorted by."""
    from sqlglot import exp

    while use.parent and not isinstance(use.parent, exp.Select):
        is_window_key = isinstance(use.parent, exp.Window) and use.arg_key != "this"
        if is_window_key or isinstance(use.parent, exp.Predicate | exp.Count | exp.Ordered):
            return False
        use = use.parent
    return True
