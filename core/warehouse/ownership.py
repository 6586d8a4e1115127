"""`_bynine_tables`: which workspace owns each table, and what was last committed to it.

A workspace writes only the tables that it made. The record is in the warehouse, so that every
workspace that shares one sees it, and it changes in the same transaction as the table.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

from core.errors import BynineError
from core.warehouse import marks
from core.warehouse.marks import MARKS, MarkState
from core.warehouse.sql import literal, one_of

if TYPE_CHECKING:
    from core.warehouse.base import Warehouse

TABLES = "_bynine_tables"
COLUMNS = (
    "name TEXT PRIMARY KEY, kind TEXT NOT NULL, owner TEXT, owner_home TEXT, "
    "fence BIGINT NOT NULL, last_run BIGINT, data_through TIMESTAMPTZ, sql_runs TEXT"
)
_RECORD_COLUMNS = "name, kind, owner, owner_home, fence"
# What bynine 0.1 kept in its place, with no owners.
OLD_FENCES, _OLD_LAST_RUNS = "_bynine_fences", "_bynine_last_runs"

# A `sql` or dbt step has a row of kind `sql`, for its fence, but bynine makes no table for it.
# Each of dbt's models has a row of kind `dbt`.
Kind = Literal["table", "sql", "dbt"]


class NotOwnedError(BynineError):
    """The table is not this workspace's to write."""


@dataclass(frozen=True)
class Owner:
    """A workspace, as the warehouse knows it."""

    id: str = ""
    home: str = ""  # its machine and folder, for people to recognise it by
    is_upgraded: bool = False  # from bynine 0.1, so the tables with no owner are its own
    # These two tell it from its copies: see `core.store.instance`. An empty one matches any.
    branch: str = ""
    began: str = ""  # digits of a fixed width, so that they compare as text

    @property
    def text(self) -> str:
        """Its value in the `owner` column."""
        return f"{self.id}/{self.branch}/{self.began}".rstrip("/")

    def inherits_from(self, owner: str) -> bool:
        """Whether that `owner` is this workspace, as it is now or before a move or a restore."""
        id, branch, began = f"{owner}//".split("/")[:3]
        is_same_branch = not (self.branch and began) or branch == self.branch
        return id == self.id and is_same_branch and (not self.began or began <= self.began)


class Record(NamedTuple):
    kind: Kind
    owner: str | None
    owner_home: str | None
    fence: int
    mark: MarkState

    def belongs_to(self, owner: Owner) -> bool:
        return owner.is_upgraded if self.owner is None else owner.inherits_from(self.owner)

    def has_id_of(self, owner: Owner) -> bool:
        """Whether it was written by this workspace, or by any copy of it."""
        return self.owner is not None and Owner(owner.id).inherits_from(self.owner)

    @property
    def is_replaced(self) -> bool:
        """Whether somebody has put a table of their own in the place of the recorded one."""
        return self.kind == "table" and self.mark is MarkState.REPLACED


def records(warehouse: "Warehouse") -> dict[str, Record]:
    """Return the record of each table. It only reads, and also understands the old layout."""
    tables, unmarked = warehouse.tables(), []
    if OLD_FENCES in tables:
        unmarked += warehouse.rows(_old_records(warehouse.name(OLD_FENCES), warehouse.schema))
    if TABLES in tables and MARKS not in tables:  # as after a restore that left it out
        unmarked += warehouse.rows(f"SELECT {_RECORD_COLUMNS} FROM {warehouse.name(TABLES)}")
    found = {
        name: Record(kind, owner, home, fence, MarkState.UNMARKED)
        for name, kind, owner, home, fence in unmarked
    }
    if {TABLES, MARKS} <= tables:
        found |= _read(warehouse, None)
    return found


def record_of(warehouse: "Warehouse", table: str) -> Record | None:
    return _read(warehouse, table).get(table.lower())


def _read(warehouse: "Warehouse", table: str | None) -> dict[str, Record]:
    """The record of one table, or of all."""
    rows = warehouse.with_present_marks(
        f"SELECT {_RECORD_COLUMNS}, mark "
        f"FROM {warehouse.name(TABLES)} LEFT JOIN {warehouse.name(MARKS)} USING (name) "
        f"WHERE {_is(table) if table else 'TRUE'}"
    )
    return {
        name: Record(kind, owner, home, fence, marks.state(recorded, present))
        for name, kind, owner, home, fence, recorded, present in rows
    }


def is_own(record: Record | None, owner: Owner, kind: Kind = "table") -> bool:
    if record is None or not record.belongs_to(owner):
        return False
    return kind == "sql" or (kind == record.kind and not record.is_replaced)


def refuse_others(
    warehouse: "Warehouse", table: str, record: Record | None, kind: Kind = "table"
) -> None:
    """Raise unless the name is this workspace's, is free, or may be taken over."""
    lease = warehouse.lease
    if is_own(record, lease.owner, kind):
        return
    other = record if record and not record.belongs_to(lease.owner) else None
    if not (other or kind == "table"):
        return
    exists = bool(warehouse.columns(table))
    if not (exists or (other and other.kind == "sql")):
        return
    name = f"{warehouse.schema}.{table.lower()}"
    own_place = "a [warehouse] schema" if warehouse.has_schemas else "a warehouse file"
    remedies = f"Rename the step, or give this workspace {own_place} of its own."
    if exists and kind == "table" and warehouse.is_view(table):
        raise NotOwnedError(f"{name} is a view, which bynine never replaces. {remedies}")
    if lease.take_over:
        return
    if record and record.is_replaced:
        whose = f"Somebody has {warehouse.how_a_mark_is_lost.format(table=name)}"
    elif other is None:
        whose = f"The warehouse has a table {name} that this workspace did not make"
    else:
        what = f"The table {name}" if other.kind != "sql" else f"The sql step {name}"
        who = "copy of this workspace" if other.has_id_of(lease.owner) else "workspace"
        whose = f"{what} belongs to another {who} ({other.owner_home or 'not upgraded yet'})"
    raise NotOwnedError(
        f"{whose}, so it is left as it is. {remedies} To let this workspace replace it from now "
        "on, run with --take-over."
    )


def claim(warehouse: "Warehouse", table: str, record: Record | None, kind: Kind) -> None:
    """Inside the transaction that writes the table, record this workspace, fence and run."""
    lease, tables = warehouse.lease, warehouse.name(TABLES)
    refuse_others(warehouse, table, record, kind)
    values = {
        "owner": literal(lease.owner.text),
        "owner_home": literal(lease.owner.home),
        "fence": str(lease.fence),
        "last_run": "NULL" if lease.run is None else str(lease.run),
    }
    if record is None or record.owner is None or not is_own(record, lease.owner, kind):
        values["kind"] = literal(kind)
    if not is_own(record, lease.owner, kind):
        values |= {"data_through": "NULL", "sql_runs": "NULL"}
        if lease.take_over and kind == "table" and warehouse.columns(table):
            lease.log(f"This workspace takes over {warehouse.schema}.{table.lower()}.")
    if record is None:
        row = ", ".join([literal(table.lower()), *values.values()])
        warehouse.execute(f"INSERT INTO {tables} (name, {', '.join(values)}) VALUES ({row})")
    else:
        changes = ", ".join(f"{column} = {value}" for column, value in values.items())
        warehouse.execute(f"UPDATE {tables} SET {changes} WHERE {_is(table)}")


@contextmanager
def keeping_marks(warehouse: "Warehouse", sql: str) -> Iterator[None]:
    """Around a `sql` step's statements. Our tables stay ours if the step makes them again."""
    words, owner = set(re.findall(r"\w+", sql.lower())), warehouse.lease.owner
    if not words & {"create", "drop", "rename", "comment"}:
        yield
        return
    named = warehouse.rows(
        f"SELECT name FROM {warehouse.name(MARKS)} WHERE {one_of('name', words)}"
    )
    own = [name for (name,) in named if is_own(record_of(warehouse, name), owner)]
    yield
    for name in own:
        if (record := record_of(warehouse, name)) and record.is_replaced:
            marks.renew(warehouse, name)


def note_sql_run(warehouse: "Warehouse", step: str, job: str, run: str) -> bool:
    """Inside a `sql` step's transaction. Returns False if this run has committed it already.

    Each job has a line, since another job may run the step before an interrupted run resumes.
    """
    tables = warehouse.name(TABLES)
    lines = (warehouse.value(f"SELECT sql_runs FROM {tables} WHERE {_is(step)}") or "").splitlines()
    if f"{job} {run}" in lines:
        return False
    kept = [line for line in lines if not line.startswith(f"{job} ")]
    noted = literal("\n".join([*kept, f"{job} {run}"]))
    warehouse.execute(f"UPDATE {tables} SET sql_runs = {noted} WHERE {_is(step)}")
    return True


def upgrade_statements(name: Callable[[str], str], schema: str) -> str:
    """Move bynine 0.1's records into `_bynine_tables`. `name` gives a table's name in SQL."""
    tables, fences, last_runs = map(name, (TABLES, OLD_FENCES, _OLD_LAST_RUNS))
    return f"""
        CREATE TABLE IF NOT EXISTS {last_runs} (step TEXT, job TEXT, run TEXT);
        INSERT INTO {tables} (name, kind, owner, owner_home, fence, sql_runs)
        SELECT old.*, (
            SELECT string_agg(job || ' ' || run, chr(10)) FROM {last_runs}
            WHERE lower(step) = old.name
        )
        FROM ({_old_records(fences, schema)}) AS old
        WHERE old.name NOT IN (SELECT name FROM {tables});
        DROP TABLE {fences};
        DROP TABLE {last_runs}
    """


def set_data_through(warehouse: "Warehouse", through: Mapping[str, datetime | None]) -> None:
    """Publish the tables' data-through for reports. Only this workspace's rows change."""
    wanted = {name.lower(): at for name, at in through.items()}
    present = warehouse.rows(f"SELECT name, owner, data_through FROM {warehouse.name(TABLES)}")
    # Parsing a value for every table would cost more than a small step does.
    behind = {name: owner for name, owner, at in present if owner and wanted.get(name, at) != at}
    own = [each for each in set(behind.values()) if warehouse.lease.owner.inherits_from(each)]
    if not own:
        return
    rows = ", ".join(
        f"({literal(name)}, {literal(at) if (at := wanted[name]) else 'CAST(NULL AS TIMESTAMPTZ)'})"
        for name in behind
    )
    warehouse.execute(
        f"UPDATE {warehouse.name(TABLES)} AS t SET data_through = s.through "
        f"FROM (VALUES {rows}) AS s (name, through) WHERE t.name = s.name "
        f"AND {one_of('t.owner', own)}"
    )


def _old_records(fences: str, schema: str) -> str:
    """Return a query for bynine 0.1's records. A history had none, so it gets its table's."""
    return f"""
        SELECT name, 'table' AS kind, CAST(NULL AS TEXT) AS owner,
            CAST(NULL AS TEXT) AS owner_home, max(fence) AS fence
        FROM (
            SELECT table_name AS name, fence FROM {fences}
            UNION ALL
            SELECT f.table_name || '_history', fence FROM {fences} AS f
            JOIN information_schema.columns AS c
                ON left(c.table_name, 63) = left(f.table_name || '_history', 63)
            WHERE c.table_schema = {literal(schema)} AND c.column_name = '_valid_from'
        ) AS written GROUP BY name
    """


def _is(table: str) -> str:
    return f"name = {literal(table.lower())}"
