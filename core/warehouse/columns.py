"""Adapting a table's columns to arriving rows, and those rows to it, with no value changed."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import BynineError
from core.model import typed_text
from core.sql import quoted
from core.text import listed
from core.warehouse.base import Warehouse
from core.warehouse.column_types import (
    arrow_type,
    common_type,
    declared_type,
    field_of,
    is_declared_as,
    sql_type,
    stored_type,
)


class ColumnError(BynineError):
    """A column, or a value in it, cannot be stored exactly."""


class ChangedTypeError(ColumnError):
    """No type holds both the values that a column has and those that arrive."""


def schema_of(warehouse: Warehouse, table: str) -> pa.Schema | None:
    columns = warehouse.columns(table)
    return pa.schema(field_of(name, kind) for name, kind in columns.items()) if columns else None


def schema_with_lists(warehouse: Warehouse, table: str) -> pa.Schema:
    """For a table of files, whose arrays arrive as lists. Empty if there is no such table."""
    return pa.schema({name: arrow_type(kind) for name, kind in warehouse.columns(table).items()})


def append(
    warehouse: Warehouse, table: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> int:
    """Inside a transaction, add rows by column name, making or widening the table as need be."""
    fitted = fitting_file(warehouse, table, schema)
    with reshaped(warehouse, table, fitted):
        return warehouse.insert(table, fitted, converted(batches, fitted), in_order=True)


@contextmanager
def reshaped(
    warehouse: Warehouse,
    table: str,
    schema: pa.Schema,
    dropped: Collection[str] = (),
    *,
    overwritten: bool = False,
) -> Iterator[None]:
    """Create or alter the table to have these columns.

    Fill it inside the block, since dependent views are recreated when the block ends. If every row
    is about to be `overwritten`, a column may take a type that its old values do not fit.
    """
    existing, alter = warehouse.columns(table), f"ALTER TABLE {warehouse.name(table)}"
    if not existing:
        declared = ", ".join(map(_declared, schema))
        warehouse.execute(f"CREATE TABLE {warehouse.name(table)} ({declared})")
        yield
        return
    retyped = [f for f in schema if f.name in existing and not is_declared_as(f, existing[f.name])]
    changing = [*(field.name for field in retyped), *dropped]
    with warehouse.altering(table, changing) if changing else nullcontext():
        for field in schema:
            if field.name not in existing:
                warehouse.execute(f"{alter} ADD COLUMN {_declared(field)}")
                warehouse.lease.log(f"Added the new column {field.name} to {table}.")
        if retyped and overwritten:
            warehouse.retype_overwritten(table, {f.name: declared_type(f) for f in retyped})
        for field in retyped:
            was, kind = existing[field.name].upper(), declared_type(field)
            if not overwritten:
                warehouse.retype(table, field.name, kind, _values(warehouse, field, existing))
            warehouse.lease.log(f"Changed column {field.name} of {table} from {was} to {kind}.")
        for name in dropped:
            warehouse.execute(f"{alter} DROP COLUMN {quoted(name)}")
        yield


def exact(warehouse: Warehouse, table: str, arriving: pa.Schema) -> pa.Schema:
    """Return the arriving columns with their own types, and the table's spelling of names."""
    by_name = {field.name.lower(): field for field in schema_of(warehouse, table) or ()}
    fields = []
    for field in storable(warehouse, arriving):
        old = by_name.get(field.name.lower(), field)
        is_text = old.type == field.type == pa.string()
        fields.append(
            _text_field(warehouse, table, old, field) if is_text else field.with_name(old.name)
        )
    return pa.schema(fields)


def fitting(
    warehouse: Warehouse, table: str, arriving: pa.Schema, empty: Collection[str] = ()
) -> pa.Schema:
    """Return the arriving columns with types that hold both the old and the new values.

    Names are spelt as in the table. Columns in `empty` bring only nulls, so their arriving types
    are ignored.
    """
    return _fitting(warehouse, table, schema_of(warehouse, table) or (), arriving, empty)


def fitting_file(
    warehouse: Warehouse, table: str, arriving: pa.Schema, ignoring: str = "FALSE"
) -> pa.Schema:
    """As `fitting`, for a file, whose arrays arrive as lists.

    Rows that meet the condition `ignoring` are about to be replaced, so their values need not fit.
    """
    return _fitting(warehouse, table, schema_with_lists(warehouse, table), arriving, (), ignoring)


def _fitting(
    warehouse: Warehouse,
    table: str,
    existing: Iterable[pa.Field],
    arriving: pa.Schema,
    empty: Collection[str],
    ignoring: str = "FALSE",
) -> pa.Schema:
    by_name = {field.name.lower(): field for field in existing}
    fields = []
    for field in storable(warehouse, arriving):
        old = by_name.get(field.name.lower(), field)
        if old.type == field.type == pa.string():
            fields.append(_text_field(warehouse, table, old, field))
        elif old.type == field.type or (field.name in empty and old.type != pa.null()):
            fields.append(old)
        else:
            kind = _holding_both(warehouse, table, old, field.type, ignoring)
            fields.append(field.with_name(old.name).with_type(kind))
    return pa.schema(fields)


def _text_field(warehouse: Warehouse, table: str, old: pa.Field, new: pa.Field) -> pa.Field:
    """Choose the type of a column whose old and new values both travel as text.

    It takes the new type if its old values parse as that, and nothing depends on it being text.
    Otherwise it is plain text, which holds both.
    """
    was, wanted, forms = typed_text.type_of(old), typed_text.type_of(new), warehouse.text_forms
    if wanted and wanted.upper() != was.upper():
        stays = f"Column {old.name} of {table} is text and not {wanted.upper()}"
        if not was and (dependents := forms.dependents(table, old.name)):
            warehouse.lease.log(f"{stays}, for the sake of {listed(dependents)}.")
            return old
        if not forms.all_parse(table, _as_text(warehouse, old), wanted):
            warehouse.lease.log(f"{stays}, which cannot hold all of its values.")
            return pa.field(old.name, pa.string())
    return new.with_name(old.name)


def _as_text(warehouse: Warehouse, field: pa.Field) -> str:
    kind, value = typed_text.type_of(field), quoted(field.name)
    return warehouse.text_forms.printed(value, kind) if kind else value


def _values(warehouse: Warehouse, field: pa.Field, existing: Mapping[str, str]) -> str:
    declared = existing.get(field.name, "")
    if is_declared_as(field, declared):
        return quoted(field.name)
    if (stored := field_of(field.name, declared)).type == field.type == pa.string():
        text, kind = _as_text(warehouse, stored), typed_text.type_of(field)
        return warehouse.text_forms.parsed(text, kind) if kind else text
    old = arrow_type(declared)
    common = common_type(old, field.type, warehouse.widest_decimal)
    has_values = common is not None or _is_number_in_text(old, field.type)
    return quoted(field.name) if has_values else "NULL"


def create_temporary(warehouse: Warehouse, table: str, schema: pa.Schema, like: str | None) -> None:
    """Create a staging table. If a user has narrowed a column in `like`, use that type too."""
    existing = warehouse.columns(like) if like else {}
    declared = [
        f"{quoted(field.name)} {existing[field.name]}"
        if is_declared_as(field, existing.get(field.name, ""))
        else _declared(field)
        for field in schema
    ]
    warehouse.execute(f"CREATE TEMP TABLE {quoted(table)} ({', '.join(declared)})")


def storable(warehouse: Warehouse, schema: pa.Schema) -> pa.Schema:
    fields: dict[str, pa.Field] = {}
    for field in schema:
        name, kind = field.name, stored_type(field.type, warehouse.widest_decimal)
        if kind is None:
            raise ColumnError(f"Column {name} is a {field.type}, which the warehouse cannot hold.")
        if not 0 < len(name.encode()) <= warehouse.longest_name:
            raise ColumnError(
                f"Column '{name}' needs a name of 1 to {warehouse.longest_name} bytes."
            )
        if name in warehouse.reserved_columns:
            raise ColumnError(
                f"PostgreSQL keeps the column name {name} for itself. Leave it out or rename it, "
                "as a dataset's `exclude` or `query` can."
            )
        if name.lower() in fields:
            raise ColumnError(f"Two columns are named {name}, letter case aside. Rename one.")
        own_type = warehouse.text_forms.own_type(typed_text.type_of(field))
        fields[name.lower()] = pa.field(name, kind, metadata=typed_text.metadata(own_type))
    return pa.schema(fields.values())


def converted(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        # SQL Server's UUIDs are in capitals. Lower them, so that text and UUID columns agree.
        given = (
            pc.ascii_lower(column) if typed_text.type_of(field) == "uuid" else column
            for column, field in zip(batch, batch.schema, strict=True)
        )
        arrays = [_exactly(column, field) for column, field in zip(given, schema, strict=True)]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _exactly(column: pa.Array, field: pa.Field) -> pa.Array:
    if column.type == field.type:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    try:
        return column.cast(field.type)  # Arrow refuses a cast that would lose anything
    except pa.ArrowException as error:
        raise ColumnError(f"Column {field.name} cannot be stored exactly: {error}") from error


def _holding_both(
    warehouse: Warehouse, table: str, old: pa.Field, new: pa.DataType, ignoring: str
) -> pa.DataType:
    if (kind := common_type(old.type, new, warehouse.widest_decimal)) is not None:
        return kind
    column = _as_text(warehouse, old)
    would_change = f"{column} IS NOT NULL"
    if _is_number_in_text(old.type, new):
        would_change = f"length(rtrim(split_part({column}, '.', 2), '0')) > {new.scale}"
    staying = f"SELECT 1 FROM {warehouse.name(table)} WHERE ({ignoring}) IS NOT TRUE"
    if warehouse.rows(f"{staying} AND {would_change} LIMIT 1"):
        raise ChangedTypeError(
            f"Column {old.name} is {warehouse.columns(table)[old.name].upper()} in {table}, "
            f"but now arrives as {sql_type(new)}. Nothing was changed."
        )
    return new


def _is_number_in_text(old: pa.DataType, new: pa.DataType) -> bool:
    return bool(old == pa.string() and pa.types.is_decimal(new))


def _declared(field: pa.Field) -> str:
    return f"{quoted(field.name)} {declared_type(field)}"
