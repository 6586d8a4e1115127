"""package.mdb, a Jet 4 database for Microsoft Access, with a table for each dataset."""

import re
from collections.abc import Sequence
from pathlib import Path

import msaccessdb
import pyarrow as pa
import pyarrow.compute as pc
from pyopenvba.access import AccessDatabase, ColumnSpec
from pyopenvba.access import Table as AccessTable
from pyopenvba.access._alloc import remove_from_map
from pyopenvba.access._pages import read_usage_map_ref
from pyopenvba.access_read import AccessError

from core.model.column_types import types_entry
from core.packages.tables import (
    SERIAL_OF_1970,
    CannotHoldError,
    PackageTable,
    as_doubles,
    as_text,
    check_columns,
)

_MAX_COLUMNS = 255
_MAX_DIGITS = 28
_MAX_TEXT = 255
_MAX_MEMOS = 24  # their page maps share one page
_ROW_BYTES = 4000  # a row must fit a page, but for its memos
_ROWS_SHARING_MEMO_PAGES = 64
# Access allows 2 GB, but the file is built in memory, at about three times its size.
_MAX_BYTES = 500 * 10**6
_PAGE_BYTES = 4096
_NAME = re.compile(r"[^ .!`\[\]\x00-\x1f][^.!`\[\]\x00-\x1f]{0,63}")
_SERIALS = range(-657_434, 2_958_466)  # the years 100 to 9999
# The bytes of this character are Jet's mark for compressed text, so alone it is an empty text.
_MARK = "\ufeff"


def check(dataset: str, schema: pa.Schema, rows: int) -> None:
    check_columns("mdb", dataset, schema, _MAX_COLUMNS)
    if dataset.lower().startswith("msys"):
        raise CannotHoldError("mdb", dataset, "names that start with MSys are reserved")
    for name in schema.names:
        if not _NAME.fullmatch(name):
            rule = "up to 64 characters, no leading space and none of . ! ` [ ]"
            raise CannotHoldError("mdb", dataset, f"column '{name}' needs a name with {rule}")


def write(folder: Path, tables: Sequence[PackageTable]) -> None:
    path = folder / "package.mdb"
    msaccessdb.create(str(path))
    database = AccessDatabase(path)
    for table in tables:
        try:
            _fill(database, table)
        except AccessError as error:
            raise CannotHoldError("mdb", table.name, str(error)) from error
    database.save()


def _fill(database: AccessDatabase, table: PackageTable) -> None:
    specs, names = _specs(table), table.schema.names
    target = database.create_table(table.name, specs)
    for batch in table.batches():
        columns = [_values(table, spec, batch[spec.name]) for spec in specs]
        for values in zip(*columns, strict=True):
            target.insert_row(dict(zip(names, values, strict=True)))
            if target.row_count % _ROWS_SHARING_MEMO_PAGES == 0:
                _close_memo_pages(database, target)
        _check_size(table, database.store.page_count * _PAGE_BYTES)


def _check_size(table: PackageTable, size: int) -> None:
    if size > _MAX_BYTES:
        raise CannotHoldError("mdb", table.name, f"the file would pass {_MAX_BYTES // 10**6} MB")


def _close_memo_pages(database: AccessDatabase, target: AccessTable) -> None:
    """Each new memo reads every page that still has room, which would take quadratic time."""
    for _, with_room in target.definition.column_usage_maps.values():
        for page in read_usage_map_ref(database.store, with_room).pages():
            remove_from_map(database.store, with_room, page)


def _specs(table: PackageTable) -> list[ColumnSpec]:
    """The narrowest type that holds each column exactly. This reads the rows once."""
    sizes, total = dict.fromkeys(table.schema.names, 0), 0
    for batch in table.scan():
        _check_size(table, total := total + batch.nbytes)
        sizes = {name: max(size, _size(batch[name])) for name, size in sizes.items()}
    typed = {f.name: spec for f in table.schema if (spec := _typed(f, sizes[f.name]))}
    texts = sorted((name for name in sizes if name not in typed), key=lambda name: -sizes[name])
    if sum(sizes[name] > _MAX_TEXT for name in texts) > _MAX_MEMOS:
        what = f"more than {_MAX_MEMOS} columns have texts of over {_MAX_TEXT} bytes"
        raise CannotHoldError("mdb", table.name, what)
    widest_row = 20 * len(sizes) + 2 * sum(sizes[name] for name in texts)
    for place, name in enumerate(texts):
        is_memo = place < _MAX_MEMOS and (sizes[name] > _MAX_TEXT or widest_row > _ROW_BYTES)
        widest_row -= 2 * sizes[name] if is_memo else 0
        typed[name] = ColumnSpec(name, "memo" if is_memo else "text", allow_zero_length=True)
    return [typed[name] for name in sizes]


def _size(column: pa.Array) -> int:
    """The largest magnitude of an integer column, or the longest text of any other."""
    if pa.types.is_integer(column.type):
        return max(abs(edge or 0) for edge in pc.min_max(column).as_py().values())
    return pc.max(pc.binary_length(as_text(column))).as_py() or 0


def _typed(field: pa.Field, size: int) -> ColumnSpec | None:
    name, kind = field.name, field.type
    if pa.types.is_boolean(kind):  # Yes/No has no null
        return ColumnSpec(name, "byte")
    if pa.types.is_integer(kind):
        return ColumnSpec(name, "long") if size < 2**31 else ColumnSpec(name, "decimal", (20, 0))
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= _MAX_DIGITS:
        return ColumnSpec(name, "decimal", (kind.precision, kind.scale))
    if pa.types.is_floating(kind):
        return ColumnSpec(name, "double")
    return ColumnSpec(name, "datetime") if pa.types.is_date32(kind) else None


def _values(table: PackageTable, spec: ColumnSpec, column: pa.Array) -> list[object]:
    def refuse(what: str, remedy: str = "text") -> CannotHoldError:
        what = f"column '{spec.name}' has {what}, which needs {types_entry(spec.name, remedy)}"
        return CannotHoldError("mdb", table.name, what)

    if spec.type == "datetime":
        serials = pc.add(column.cast(pa.int32()), SERIAL_OF_1970)
        if any(n not in _SERIALS for n in serials.drop_null().to_pylist()):
            raise refuse("a date outside the years 100 to 9999")
        return list(serials.cast(pa.float64()).to_pylist())
    if spec.type == "double" and pc.any(pc.invert(pc.is_finite(column))).as_py():
        raise refuse("a NaN or an infinity")
    if spec.type == "double":
        return list(as_doubles(column).to_pylist())
    if spec.type not in ("text", "memo"):
        return list(column.to_pylist())
    texts = as_text(column)
    if pc.any(pc.starts_with(texts, _MARK)).as_py():
        raise refuse("a value that starts with a byte order mark", "binary")
    # pyopenvba refuses a memo of no bytes.
    return [_MARK if text == "" and spec.type == "memo" else text for text in texts.to_pylist()]
