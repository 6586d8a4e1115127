"""A files step's table, and the record of its files. Both change in one transaction."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from datetime import datetime

import pyarrow as pa

from core.files.columns import kind_of
from core.sql import quoted
from core.warehouse import columns, merge, ownership, removed
from core.warehouse.base import FILES, Warehouse
from core.warehouse.column_types import sql_type
from core.warehouse.sql import literal
from core.warehouse.target import Target

FILE_COLUMN = "_file"


@dataclass(frozen=True)
class FileRecord:
    file: str
    seen: str = ""  # the version last looked at
    problem: str | None = None  # why that version was set aside
    # The version whose rows the table holds, which may be an earlier one.
    digest: str | None = None
    file_time: datetime | None = None
    loaded_at: datetime | None = None


def records(warehouse: Warehouse, table: str) -> dict[str, FileRecord]:
    """Return each file's record. If the table was dropped, the records are cleared."""
    mine = f"FROM {warehouse.name(FILES)} WHERE table_name = {literal(table.lower())}"
    if warehouse.recorded_fence(table) is None and warehouse.columns(table):
        record = ownership.record_of(warehouse, table)
        with warehouse.transaction(table):  # it is taken over even if no file is new
            if record and record.is_replaced:  # the files' rows went with the earlier table
                warehouse.execute(f"DELETE {mine}")
    found = warehouse.rows(f"SELECT file, seen, problem, digest, file_time, loaded_at {mine}")
    known = {row[0]: FileRecord(*row) for row in found}
    if any(each.digest for each in known.values()) and not warehouse.columns(table):
        with warehouse.transaction(table):
            warehouse.execute(f"DELETE {mine}")
        return {}
    return known


def put(warehouse: Warehouse, table: str, record: FileRecord) -> None:
    """Inside a transaction, save a file's record."""
    key = (table.lower(), record.file)
    warehouse.execute(f"DELETE FROM {warehouse.name(FILES)} WHERE table_name = ? AND file = ?", key)
    warehouse.execute(
        f"INSERT INTO {warehouse.name(FILES)} VALUES (?, ?, ?, ?, ?, ?, ?)",
        (key[0], *astuple(record)),
    )


def stored_types(warehouse: Warehouse, table: str, file: str) -> dict[str, pa.DataType]:
    """Return the columns' types, leaving out text columns that no other file has filled.

    Those are still free to take any type.
    """
    found = {field.name: field.type for field in columns.schema_with_lists(warehouse, table)}
    others = "TRUE" if found.pop(FILE_COLUMN, None) is None else f"{FILE_COLUMN} <> {literal(file)}"
    if not (texts := [name for name, type in found.items() if type == pa.string()]):
        return found
    rows = f"SELECT 1 FROM {warehouse.name(table)} WHERE {others}"
    tests = ", ".join(f"({rows} AND {quoted(name)} IS NOT NULL LIMIT 1)" for name in texts)
    for name, has_value in zip(texts, warehouse.rows(f"SELECT {tests}")[0], strict=True):
        if not has_value:
            del found[name]
    return found


def has_rows(warehouse: Warehouse, table: str, file: str) -> bool:
    sql = f"SELECT 1 FROM {warehouse.name(table)} WHERE {FILE_COLUMN} = ? LIMIT 1"
    return bool(warehouse.rows(sql, [file]))


def count(warehouse: Warehouse, table: str, file: str | None = None) -> int:
    """The rows of one file, or of all."""
    which = "TRUE" if file is None else f"{FILE_COLUMN} = {literal(file)}"
    return int(warehouse.value(f"SELECT count(*) FROM {warehouse.name(table)} WHERE {which}"))


def replace(
    warehouse: Warehouse,
    table: str,
    file: str,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    now: datetime,
) -> tuple[int, int]:
    """Inside a transaction, replace a file's rows. Returns how many it has now, and had before."""
    its_rows, target = f"{FILE_COLUMN} = {literal(file)}", Target.keyed(table)
    before = count(warehouse, table, file)
    with removed.keeping_unmatched(warehouse, table, its_rows, now):
        if not warehouse.updates_in_place:
            warehouse.remove(target, its_rows)
            return append(warehouse, table, file, schema, batches), before
        fitted = columns.fitting_file(
            warehouse, table, _with_file_column(schema), ignoring=its_rows
        )
        for old in columns.schema_with_lists(warehouse, table):
            new = fitted.field(old.name) if old.name in fitted.names else old
            if old.type == pa.string() != new.type:  # the file's earlier text may not convert
                blank = f"SET {quoted(old.name)} = NULL"
                warehouse.execute(f"UPDATE {warehouse.name(table)} {blank} WHERE {its_rows}")
        with (
            merge.staged(warehouse, fitted, _marked(batches, file), like=table) as rows,
            columns.reshaped(warehouse, table, fitted),
        ):
            warehouse.match(target, merge.STAGE, f"t.{its_rows}")
    return rows, before


def retype(
    warehouse: Warehouse, table: str, stored: dict[str, pa.DataType], schema: pa.Schema
) -> None:
    """Inside a transaction, turn the `stored` columns whose kind differs into the schema's."""
    for field in schema:
        if field.name in stored and kind_of(stored[field.name]) != kind_of(field.type):
            with warehouse.altering(table, [field.name]):
                warehouse.retype(table, field.name, sql_type(field.type))
            warehouse.lease.log(f"Changed column {field.name} to {kind_of(field.type)}.")


def append(
    warehouse: Warehouse,
    table: str,
    file: str,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
) -> int:
    """Inside a transaction, add a file's rows, each marked with its name."""
    return columns.append(warehouse, table, _with_file_column(schema), _marked(batches, file))


def _with_file_column(schema: pa.Schema) -> pa.Schema:
    return schema.append(pa.field(FILE_COLUMN, pa.string()))


def _marked(batches: Iterable[pa.RecordBatch], file: str) -> Iterator[pa.RecordBatch]:
    return (batch.append_column(FILE_COLUMN, pa.repeat(file, len(batch))) for batch in batches)
