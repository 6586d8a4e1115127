"""PostgreSQL's tables, from a few queries of its catalogue however many there are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from core.model.graph import reachable
from core.sources.reader import TableName
from core.sources.survey import triggers
from core.sources.survey.model import ForeignKey, Table, best_key
from core.sql import quoted

_TABLES = """
    SELECT c.oid, nspname, relname, pg_table_is_visible(c.oid), relkind::text, reltuples,
        row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
        AND nspname NOT IN ('pg_catalog', 'information_schema')
    ORDER BY 4 DESC, 2, 3"""
_COLUMNS = """
    SELECT attrelid, attnum, attname, attnotnull,
        coalesce(nullif(typbasetype, 0), atttypid)::regtype::text,
        has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attnum > 0 AND NOT attisdropped AND attrelid >= 16384 ORDER BY 1, 2"""
_UNIQUE = """
    SELECT indrelid, (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index
    WHERE indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    ORDER BY indisprimary DESC, indnkeyatts, indexrelid"""
_FOREIGN_KEYS = """
    SELECT conrelid, conkey, confrelid, confkey FROM pg_constraint
    WHERE contype = 'f' ORDER BY conkey, oid"""
# Enabled, before each row's update, and whichever columns it sets.
_TRIGGERS = """
    SELECT tgrelid, proname, prosrc, tgargs, pg_get_triggerdef(t.oid)
    FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgtype & 19 = 19 AND tgenabled IN ('O', 'A') AND tgattr = ''"""
_SOME_ROWS = re.compile(r" WHEN (?!\(+(old|new)\.\* IS DISTINCT FROM (?!\1)(old|new)\.\*\)+ EXEC)")


def tables(connection: Connection) -> list[Table]:
    def ask(sql: str) -> Sequence[Any]:
        return connection.exec_driver_sql(sql, execution_options={"no_parameters": True}).all()

    found, spelt, partitioned = _named(ask(_TABLES))
    names = _add_columns(found, ask(_COLUMNS))
    for oid, numbers in ask(_UNIQUE):
        if (table := found.get(oid)) and not table.key:
            usable = table.required.intersection(table.readable)
            table.key = best_key([[names[oid, n] for n in numbers]], usable)
    for oid, numbers, other, referred in ask(_FOREIGN_KEYS):
        if oid in found and other in found:
            own, theirs = (names[oid, n] for n in numbers), (names[other, n] for n in referred)
            found[oid].foreign_keys.append(ForeignKey(tuple(own), found[other].name, tuple(theirs)))
    for oid, function, body, arguments, definition in ask(_TRIGGERS):
        if (table := found.get(oid)) and not _SOME_ROWS.search(definition):
            given = bytes(arguments).decode(errors="replace").split("\0")
            is_stock = function == "moddatetime"
            table.tracked += [each for each in table.times if is_stock and each == given[0]]
            table.tracked += triggers.assigned(body, table.times)
    links = [
        each for each in ask("SELECT inhrelid, inhparent FROM pg_inherits") if each[0] in found
    ]
    _add_inheritance(found, links, spelt, partitioned)
    return list(found.values())


def _named(rows: Sequence[Any]) -> tuple[dict[int, Table], dict[int, str], set[int]]:
    found, spelt, partitioned, taken = {}, {}, set(), set()
    for oid, schema, name, is_visible, kind, count, is_filtered in rows:
        qualified, sql = f"{schema}.{name}", TableName(schema, name).sql(quoted)
        table = Table(name if is_visible else qualified, qualified, is_view=kind in "vmf")
        if table.name in taken:  # a table with a dot in its name has this one's spelling
            table.name, table.qualified, table.own_rows = sql, "", f"SELECT * FROM {sql}"
        taken.add(table.name)
        table.is_filtered = is_filtered
        table.rows = int(count) if count > 0 else None
        found[oid], spelt[oid] = table, sql
        if kind == "p":
            partitioned.add(oid)
    return found, spelt, partitioned


def _add_columns(found: dict[int, Table], rows: Sequence[Any]) -> dict[tuple[int, int], str]:
    names = {}
    for oid, number, name, is_required, kind, is_readable in rows:
        if table := found.get(oid):
            names[oid, number] = name
            table.columns.append(name)
            table.unreadable += [] if is_readable else [name]
            table.required.update([name] * is_required)
            table.times += [name] * bool(re.fullmatch(r"timestamp with(out)? time zone", kind))
            table.naive += [name] * (kind == "timestamp without time zone")
    return names


def _add_inheritance(
    found: dict[int, Table], links: Sequence[Any], spelt: dict[int, str], partitioned: set[int]
) -> None:
    """Reading a parent gives its children's rows too, but only the columns that it has."""
    children, parents = defaultdict(list), defaultdict(list)
    for child, parent in links:
        children[str(parent)].append(str(child))
        parents[child].append(parent)
    for oid in map(int, list(children)):
        table = found[oid]
        below = [int(each) for each in reachable(children[str(oid)], children)]
        if oid not in partitioned and any(
            len(parents[each]) > 1 or len(found[each].columns) > len(table.columns)
            for each in below
        ):
            table.has_extended_children = True
            table.own_rows = f"SELECT * FROM ONLY {spelt[oid]}"
        elif oid not in partitioned:  # its key and triggers do not reach its children
            table.key, table.tracked = (), []
        for each in below:
            found[each].part_of.append(table.name)
        if not table.has_extended_children:
            leaves = [found[each] for each in below if not children.get(str(each))]
            own = 0 if oid in partitioned else table.rows or 0
            table.rows = own + sum(each.rows or 0 for each in leaves) or None
            stamped = (c for c in table.tracked if all(c in each.tracked for each in leaves))
            table.tracked = list(stamped)
