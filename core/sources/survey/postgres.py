"""PostgreSQL's tables, from a few queries of its catalogue however many there are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from sqlalchemy import URL

from core.errors import unknown
from core.model.graph import reachable
from core.sources import dialects
from core.sources.reader import TableName
from core.sources.survey.model import Catalogue, ForeignKey, Kind, SourceTable
from core.sql import quoted

_TABLES = """
    SELECT c.oid, nspname, relname, pg_table_is_visible(c.oid), relkind::text, reltuples,
        row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
        AND nspname NOT IN ('pg_catalog', 'information_schema')
    ORDER BY 4 DESC, 2, 3"""
# Since PostgreSQL 18, a column that is NOT NULL ... NOT VALID may hold NULLs from before.
_COLUMNS = """
    SELECT attrelid, attnum, attname,
        attnotnull AND (attrelid, attnum) NOT IN (
            SELECT conrelid, conkey[1] FROM pg_constraint WHERE contype = 'n' AND NOT convalidated
        ),
        coalesce(nullif(typbasetype, 0), atttypid)::regtype::text,
        has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attnum > 0 AND NOT attisdropped AND attrelid >= 16384 ORDER BY 1, 2"""
_INDEXES = """
    SELECT indrelid, (indkey::int2[])[0:indnkeyatts - 1], indisunique FROM pg_index
    WHERE indisvalid AND indpred IS NULL ORDER BY indisprimary DESC, indnkeyatts, indexrelid"""
_FOREIGN_KEYS = """
    SELECT conrelid, conkey, confrelid, confkey FROM pg_constraint
    WHERE contype = 'f' ORDER BY conkey, oid"""
_KINDS = {
    "timestamp with time zone": Kind.INSTANT,
    "timestamp without time zone": Kind.NAIVE_TIME,
    "date": Kind.DATE,
    **dict.fromkeys(("integer", "bigint"), Kind.INTEGER),
}
# TimescaleDB's own tables, and the children in which it keeps a hypertable's rows.
_TIMESCALE = re.compile(r"_?timescaledb_\w+\..*|.*\._hyper_\d+_\d+_chunk")


class PostgresCatalogue(Catalogue):
    create_index = "CREATE INDEX CONCURRENTLY"  # which does not block writers

    def __init__(self, url: URL, closing: ExitStack) -> None:
        self._connection = dialects.connect(url, closing)

    def quote(self, name: str) -> str:
        return dialects.quoted_for(self._connection.dialect, name)

    def names(self) -> list[str]:
        found, _, _ = _named(self._ask(_TABLES))
        return [each.name for each in found.values() if each.qualified and not _is_timescales(each)]

    def tables(self) -> list[SourceTable]:
        return [each for each in self._described() if not _is_timescales(each)]

    def table(self, name: str) -> SourceTable:
        found = self._described()
        spelt = {each.qualified: each for each in found} | {each.name: each for each in found}
        if name not in spelt:
            raise unknown("table", name, self.names())
        return spelt[name]

    def _ask(self, sql: str) -> Sequence[Any]:
        options = {"no_parameters": True}
        return self._connection.exec_driver_sql(sql, execution_options=options).all()

    def _described(self) -> list[SourceTable]:
        found, spelt, partitioned = _named(self._ask(_TABLES))
        names = _add_columns(found, self._ask(_COLUMNS))
        for oid, numbers, is_unique in self._ask(_INDEXES):
            if oid in found:
                found[oid].add_index([names.get((oid, n)) for n in numbers], is_unique=is_unique)
        for oid, numbers, other, referred in self._ask(_FOREIGN_KEYS):
            if oid in found and other in found:
                own = tuple(names[oid, n] for n in numbers)
                theirs = tuple(names[other, n] for n in referred)
                found[oid].foreign_keys.append(ForeignKey(own, found[other].name, theirs))
        links = self._ask("SELECT inhrelid, inhparent FROM pg_inherits")
        _add_inheritance(found, [each for each in links if each[0] in found], spelt, partitioned)
        return list(found.values())


def _is_timescales(table: SourceTable) -> bool:
    return _TIMESCALE.fullmatch(table.qualified) is not None


def _named(rows: Sequence[Any]) -> tuple[dict[int, SourceTable], dict[int, str], set[int]]:
    """Return the tables by oid, their qualified SQL names by oid, and the partitioned oids."""
    found, spelt, partitioned, taken = {}, {}, set(), set()
    for oid, schema, name, is_visible, kind, count, is_filtered in rows:
        qualified, sql = f"{schema}.{name}", TableName(schema, name).sql(quoted)
        table = SourceTable(
            name if is_visible else qualified,
            qualified,
            TableName(None if is_visible else schema, name),
            is_view=kind in "vmf",
            is_filtered=is_filtered,
            rows=int(count) if count > 0 else None,
        )
        if table.name in taken:  # clashes with a table that has a dot in its own name
            table.name, table.qualified, table.own_rows = sql, "", f"SELECT * FROM {sql}"
        taken.add(table.name)
        found[oid], spelt[oid] = table, sql
        if kind == "p":
            partitioned.add(oid)
    return found, spelt, partitioned


def _add_columns(found: dict[int, SourceTable], rows: Sequence[Any]) -> dict[tuple[int, int], str]:
    """Add the columns to their tables. Return their names, by table oid and column number."""
    names = {}
    for oid, number, name, is_required, declared, is_readable in rows:
        if table := found.get(oid):
            names[oid, number] = name
            table.add_column(name, _KINDS.get(declared, Kind.OTHER), is_required=is_required)
            if not is_readable:
                table.unreadable.append(name)
    return names


def _add_inheritance(
    found: dict[int, SourceTable],
    links: Sequence[Any],
    spelt: dict[int, str],
    partitioned: set[int],
) -> None:
    """Record partitions and inheritance.

    Reading a parent gives its children's rows too, but only the parent's columns.
    """
    children, parents = defaultdict(list), defaultdict(list)
    for child, parent in links:
        children[str(parent)].append(str(child))
        parents[child].append(parent)
    for oid in map(int, list(children)):
        table = found[oid]
        below = sorted(int(each) for each in reachable(children[str(oid)], children))
        for each in below:
            found[each].part_of.append(table.name)
        is_partitioned = oid in partitioned or all(_is_timescales(found[each]) for each in below)
        if not is_partitioned and any(
            len(parents[each]) > 1 or len(found[each].kinds) > len(table.kinds) for each in below
        ):
            table.has_extended_children = True
            table.own_rows = f"SELECT * FROM ONLY {spelt[oid]}"
            continue
        if not is_partitioned:  # its unique indexes do not reach its children
            table.unique = []
        leaves = [found[each] for each in below if not children.get(str(each))]
        own_rows = 0 if is_partitioned else table.rows or 0
        table.rows = own_rows + sum(each.rows or 0 for each in leaves) or None
        # Before PostgreSQL 11, only the partitions could have foreign keys.
        theirs = (key for each in below for key in found[each].foreign_keys)
        table.foreign_keys = list(dict.fromkeys([*table.foreign_keys, *theirs]))
