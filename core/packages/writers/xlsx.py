"""package.xlsx, for people, with a sheet for each dataset. Text is never a formula or a link."""

import math
import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from core.packages.tables import (
    SERIAL_OF_1970,
    CannotHoldError,
    PackageTable,
    as_text,
    check_columns,
)

MAX_ROWS = 1_048_575  # below the heading
_MAX_COLUMNS = 16_384
_MAX_CHARACTERS = 32_767
_MAX_SHEET_NAME = 31
_EXCEL_DIGITS = 15
# Excel takes 1900 for a leap year, so programs disagree about dates before March 1900.
_SERIALS = range(61, 2_958_466)

Cell = str | float | bool | None


class _Unrounded(float):
    """XlsxWriter prints 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return repr(self)


def check(dataset: str, schema: pa.Schema, rows: int) -> None:
    check_columns("xlsx", dataset, schema, _MAX_COLUMNS)
    if rows > MAX_ROWS:
        raise CannotHoldError("xlsx", dataset, f"a slice has over {MAX_ROWS:,} rows, a full sheet")


def write(folder: Path, tables: Sequence[PackageTable]) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        try:
            with Workbook(folder / "package.xlsx", options) as book:
                for table in tables:
                    _fill(book, table)
        except FileCreateError as error:
            raise OSError(f"package.xlsx could not be written: {error}") from error


def _fill(book: Workbook, table: PackageTable) -> None:
    sheet = book.add_worksheet(_sheet_name(book, table.name))
    heading = book.add_format({"bold": True, "bottom": 1})
    as_date = book.add_format({"num_format": "yyyy-mm-dd"})
    styles = [as_date if pa.types.is_date32(field.type) else None for field in table.schema]
    for place, (name, width) in enumerate(zip(table.schema.names, _widths(table), strict=True)):
        sheet.set_column(place, place, width)
        sheet.write_string(0, place, name, heading)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.rows, len(table.schema) - 1)

    row = 0
    for batch in table.batches():
        columns = [_cells(table, name, batch[name]) for name in table.schema.names]
        for cells in zip(*columns, strict=True):
            row += 1
            for place, cell in enumerate(cells):
                if isinstance(cell, str):
                    sheet.write_string(row, place, cell)
                elif isinstance(cell, bool):
                    sheet.write_boolean(row, place, cell)
                elif cell is not None:
                    sheet.write_number(row, place, cell, styles[place])


def _sheet_name(book: Workbook, dataset: str) -> str:
    taken = {"history", *(sheet.name.lower() for sheet in book.worksheets())}  # Excel's own
    endings = (f"~{number}" if number > 1 else "" for number in count(1))
    names = (dataset[: _MAX_SHEET_NAME - len(ending)] + ending for ending in endings)
    return next(name for name in names if name.lower() not in taken)


def _widths(table: PackageTable) -> list[int]:
    """Wide enough for the heading with its filter button, and for the first rows."""
    widths = [len(name) + 4 for name in table.schema.names]
    if (first := next(table.scan(), None)) is not None:
        longest = (pc.max(pc.utf8_length(as_text(c))).as_py() or 0 for c in first[:200].columns)
        widths = [max(width, most + 2) for width, most in zip(widths, longest, strict=True)]
    return [min(width, 60) for width in widths]


def _cells(table: PackageTable, name: str, column: pa.Array) -> list[Cell]:
    """Excel's own type where it holds the value exactly, and text where it does not."""
    kind = column.type
    if pa.types.is_boolean(kind):
        return list(column.to_pylist())
    texts = as_text(column).to_pylist()
    if pa.types.is_floating(kind):
        return [
            text and (_Unrounded(text) if math.isfinite(float(text)) else text) for text in texts
        ]
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return [text and (float(text) if _is_short(text) else text) for text in texts]
    if pa.types.is_date32(kind):
        serials = pc.add(column.cast(pa.int32()), SERIAL_OF_1970).to_pylist()
        return [
            n if text and n in _SERIALS else text for n, text in zip(serials, texts, strict=True)
        ]
    for text in texts:
        if text and len(text) * 2 > _MAX_CHARACTERS < len(text.encode("utf-16-le")) // 2:
            what = f"column '{name}' has a value of over {_MAX_CHARACTERS:,} characters"
            raise CannotHoldError("xlsx", table.name, what)
    return list(texts)


def _is_short(number: str) -> bool:
    if len(number) <= _EXCEL_DIGITS:
        return True
    digits = (number.rstrip("0") if "." in number else number).replace(".", "").lstrip("-0")
    return len(digits) <= _EXCEL_DIGITS
