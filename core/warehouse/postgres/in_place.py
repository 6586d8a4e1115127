"""Writing staged rows into a table in place, and leaving the rows that are equal alone.

Deleting a row to insert it again would fire `ON DELETE CASCADE` in a user's table, and would leave
a dead row for each one that did not change. In every statement `t` is the table and `s` the stage.
"""

from collections.abc import Collection, Sequence

from core.sql import quoted
from core.warehouse.base import TEMPORARY, Warehouse, WarehouseError
from core.warehouse.sql import literal, name_list
from core.warehouse.target import Target

_UNMATCHED = f"{TEMPORARY}unmatched"

_REFERENCED_KEY = """
SELECT ARRAY(
    SELECT attname::text FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)
)
FROM pg_constraint JOIN pg_index ON indexrelid = conindid
WHERE contype = 'f' AND confrelid = to_regclass({table})
ORDER BY indisprimary DESC, conname LIMIT 1
"""
_WITHOUT_DEFAULT = """
SELECT attname FROM pg_attribute
WHERE attrelid = to_regclass({table}) AND attnum > 0 AND NOT atthasdef AND attidentity = ''
"""


def referenced_key(warehouse: Warehouse, table: str) -> list[str]:
    """Return the columns that a foreign key refers to. Of several keys, prefer the primary."""
    name = literal(warehouse.name(table))
    return list(warehouse.value(_REFERENCED_KEY.format(table=name)) or ())


def upsert(
    warehouse: Warehouse, target: Target, stage: str, scope: str = "TRUE", leaves: str = "FALSE"
) -> None:
    """Update the rows that differ from a staged one with their key, and insert the new ones.

    Rows that meet `leaves` are deleted in the same statement. Foreign keys are checked at its end,
    so one row may come to refer to another that arrives, and cease to refer to one that leaves.
    """
    table, staged = warehouse.name(target.table), warehouse.name(stage)
    values, names = _values(warehouse, target.table, stage), name_list(warehouse.columns(stage))
    same_row = f"{target.same_row('t', 's')} AND {scope}"
    pairs = f"{table} AS t JOIN {staged} AS s ON {same_row}"
    has_repeats = warehouse.value(
        # The planner overlooks that a scan turns every row's slice into text, and so picks one
        # where the index is twice as fast.
        "SET LOCAL cpu_tuple_cost = 0.05; "
        f"WITH deleted AS (DELETE FROM {table} AS t WHERE {leaves} RETURNING 1), "
        f"updated AS (UPDATE {table} AS t SET {_assignments(values)} FROM {staged} AS s "
        f"WHERE {same_row} AND {_differs(values)} RETURNING 1), "
        f"inserted AS (INSERT INTO {table} ({names}) SELECT {names} FROM {staged} AS s "
        f"WHERE NOT EXISTS (SELECT FROM {table} AS t WHERE {same_row}) "
        # Indexes take rows twice as fast in order.
        f"ORDER BY {name_list(target.key)} RETURNING 1) "
        f"SELECT (SELECT count(*) FROM {pairs}) > (SELECT count(*) FROM {staged}) - counts[3] "
        # Counting in this order lets a row take a unique value that another has given up.
        "FROM (SELECT ARRAY[(SELECT count(*) FROM deleted), (SELECT count(*) FROM updated), "
        "(SELECT count(*) FROM inserted)]) AS done (counts)"
    )
    if has_repeats:  # the table had another key, or somebody inserted a row twice
        warehouse.execute(
            f"DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM ("
            "SELECT t.tableoid, t.ctid, row_number() OVER (PARTITION BY s.ctid) AS copy "
            f"FROM {pairs}) AS copies WHERE copy > 1)"
        )


def match(warehouse: Warehouse, target: Target, stage: str, scope: str = "TRUE") -> None:
    """Make the table's rows that meet `scope` equal to the staged ones."""
    referenced = referenced_key(warehouse, target.table)
    if not set(referenced) <= warehouse.columns(stage).keys():
        referenced = []  # a default fills it, so no staged row can be recognised by it
    if not target.key:
        if not referenced:
            _match_whole_rows(warehouse, target.table, stage, scope)
            return
        _refuse_repeats(warehouse, target.table, stage, referenced)
        target = Target.keyed(target.table, referenced)
    leaves = (
        f"{scope} AND NOT EXISTS "
        f"(SELECT FROM {warehouse.name(stage)} AS s WHERE {target.same_row('t', 's')})"
    )
    _follow_moves(warehouse, target, leaves, stage, referenced)
    upsert(warehouse, target, stage, scope, leaves)


def rewrite(warehouse: Warehouse, table: str, stage: str, masked: Collection[str]) -> None:
    """Write every row of a referenced table afresh, from a stage in which columns are masked."""
    key = referenced_key(warehouse, table)
    for column in set(key).intersection(masked):
        raise WarehouseError(
            f"A foreign key refers to column {column} of {table}, so it cannot be masked. "
            "Nothing was changed. Drop that constraint first."
        )
    match(warehouse, Target.keyed(table), stage)
    # A row keeps the values of a dropped column until it is next written.
    warehouse.execute(f"UPDATE {warehouse.name(table)} SET {quoted(key[0])} = {quoted(key[0])}")


def remove(
    warehouse: Warehouse, target: Target, condition: str, stage: str, referenced: Sequence[str]
) -> None:
    """Delete the rows that meet the condition, but update those that only change key or slice."""
    _follow_moves(warehouse, target, condition, stage, referenced)
    warehouse.execute(f"DELETE FROM {warehouse.name(target.table)} AS t WHERE {condition}")


def _follow_moves(
    warehouse: Warehouse, target: Target, condition: str, stage: str, referenced: Sequence[str]
) -> None:
    """Update in place the rows whose key or slice changes, so that references to them hold.

    To a foreign key, an arriving row with the same `referenced` values is the same row.
    """
    table = warehouse.name(target.table)
    if referenced and set(referenced) != set(target.identity_columns):
        values = _values(warehouse, target.table, stage)
        if set(referenced) <= values.keys():
            same = " AND ".join(f"t.{quoted(name)} = {values[name]}" for name in referenced)
            warehouse.execute(
                f"UPDATE {table} AS t SET {_assignments(values)} FROM {warehouse.name(stage)} AS s "
                f"WHERE {same} AND ({condition}) AND NOT EXISTS "
                f"(SELECT FROM {table} AS other WHERE {target.same_row('other', 's')})"
            )


def _match_whole_rows(warehouse: Warehouse, table: str, stage: str, scope: str) -> None:
    """Make a table with no key equal to the stage, pairing up identical rows one to one."""
    name, staged = warehouse.name(table), warehouse.name(stage)
    unmatched, values = warehouse.name(_UNMATCHED), _values(warehouse, table, stage)
    names = name_list(warehouse.columns(stage))

    def copies(alias: str, expressions: Sequence[str], rows: str) -> str:
        """Each row's place, a 128-bit hash of it, and which copy it is."""
        row = f"ROW({', '.join(expressions)})"
        text = f'CAST({row} AS TEXT) COLLATE "C"'
        return f"""(
            SELECT *, row_number() OVER (PARTITION BY high, low) AS copy FROM (
                SELECT part, place, hashtextextended(text, 0), hashtextextended(text, 1)
                FROM (SELECT {alias}.tableoid, {alias}.ctid, {text} FROM {rows} OFFSET 0)
                    AS texts (part, place, text)
            ) AS hashes (part, place, high, low)
        )"""

    held = copies("t", [f"t.{quoted(each)}" for each in values], f"{name} AS t WHERE {scope}")
    arriving = copies("s", list(values.values()), f"{staged} AS s")
    count = warehouse.execute(
        f"CREATE TEMP TABLE {unmatched} AS "
        "SELECT held.part, held.place AS leaves, arriving.place AS arrives "
        f"FROM {held} AS held FULL JOIN {arriving} AS arriving USING (high, low, copy) "
        "WHERE held.place IS NULL OR arriving.place IS NULL"
    )
    if count:
        warehouse.analyze(_UNMATCHED)
        warehouse.execute(
            f"DELETE FROM {name} AS t USING {unmatched} AS u "
            "WHERE t.ctid = u.leaves AND t.tableoid = u.part; "
            f"INSERT INTO {name} ({names}) SELECT {names} FROM {staged} AS s "
            f"WHERE s.ctid IN (SELECT arrives FROM {unmatched}) ORDER BY s.ctid"
        )
    warehouse.execute(f"DROP TABLE {unmatched}")


def _refuse_repeats(warehouse: Warehouse, table: str, stage: str, key: Sequence[str]) -> None:
    """Refuse repeated keys in the stage, since an UPDATE would silently drop all but one."""
    names, has_all = name_list(key), " AND ".join(f"{quoted(each)} IS NOT NULL" for each in key)
    if warehouse.rows(
        f"SELECT 1 FROM {warehouse.name(stage)} WHERE {has_all} "
        f"GROUP BY {names} HAVING count(*) > 1 LIMIT 1"
    ):
        raise WarehouseError(
            f"A foreign key refers to ({', '.join(key)}) of {table}, but several of the new rows "
            "have the same value there. Nothing was changed."
        )


def _values(warehouse: Warehouse, table: str, stage: str) -> dict[str, str]:
    """Return the SQL value for each column. One that the stage lacks is NULL, or left alone.

    It is left alone if it has a default.
    """
    staged, types = warehouse.columns(stage), warehouse.columns(table)
    values = {name: f"s.{quoted(name)}" for name in staged}
    if types.keys() - staged.keys():
        plain = warehouse.rows(_WITHOUT_DEFAULT.format(table=literal(warehouse.name(table))))
        lacking = (name for (name,) in plain if name in types and name not in staged)
        values |= {name: f"CAST(NULL AS {types[name]})" for name in lacking}
    return values


def _assignments(values: dict[str, str]) -> str:
    return ", ".join(f"{quoted(name)} = {value}" for name, value in values.items())


def _differs(values: dict[str, str]) -> str:
    """Compare rows by their stored bytes, since json has no `=`, and 1.0 = 1.00."""
    held = ", ".join(f"t.{quoted(name)}" for name in values)
    return f"record_image_ne(ROW({held}), ROW({', '.join(values.values())}))"
