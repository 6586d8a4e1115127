"""A spreadsheet's cells as text, in spellings that cannot be misread."""

import io
import zipfile
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, reduce
from itertools import islice
from typing import IO, BinaryIO
from xml.parsers import expat

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from core.errors import InputError, unknown
from core.files import archives
from core.files.header import HEAD_ROWS, Row, column_key, filled_rows

# A sheet is read whole, empty cells too, and running out of memory would end the process.
MAX_UNPACKED_BYTES = 1000 * 2**20
MAX_CELLS = 50_000_000
# Beyond a few million cells, at least one in twenty must be filled.
ANY_DENSITY_CELLS, MAX_CELLS_PER_VALUE = 5_000_000, 20

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def is_workbook(file: BinaryIO) -> bool:
    """Judged by content, since many a `.xls` export is really text."""
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start in (archives.ZIP, _OLD_EXCEL)


def sheets(file: BinaryIO, name: str | None = None) -> list[CalamineSheet]:
    """The named sheet, or every visible one that holds anything."""
    try:
        if file.read(4) == archives.ZIP:
            _check_size(file)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        if name is None:
            names = [
                each.name
                for each in book.sheets_metadata
                if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
            ]
        elif not (names := [each for each in book.sheet_names if each.lower() == name.lower()]):
            raise unknown("sheet", name, book.sheet_names)
        found = [book.get_sheet_by_name(each, load_merged_cells=False) for each in names]
    except PasswordError:
        raise InputError("The workbook has a password. Save it without one.") from None
    except (CalamineError, expat.ExpatError, *archives.DAMAGE) as error:
        raise InputError(f"The workbook is damaged or incomplete ({error}).") from None
    if not (filled := [sheet for sheet in found if sheet.height]):
        raise InputError("The file is empty.")
    return filled


def best_sheet(found: list[CalamineSheet], known: Collection[str]) -> CalamineSheet:
    """The first of the sheets that name most of the `known` columns."""

    def score(sheet: CalamineSheet) -> int:
        head = islice(rows(sheet), HEAD_ROWS)
        return len({column_key(cell) for row in head for cell in row.cells} & set(known))

    return max(found, key=score)


def rows(sheet: CalamineSheet, decimal: str = ".") -> Iterator[Row]:
    records = sheet.iter_rows(preserve_errors=True)
    return filled_rows([_text(cell, decimal) for cell in record] for record in records)


def _check_size(file: BinaryIO) -> None:
    archive = zipfile.ZipFile(file)
    size = sum(part.file_size for part in archive.infolist())
    archives.check_size(size, file.seek(0, io.SEEK_END), MAX_UNPACKED_BYTES)
    cells = values = 0
    for part in archive.infolist():
        if "worksheets/" in part.filename.lower() and part.filename.lower().endswith(".xml"):
            with archives.open_part(archive, part) as sheet:
                width, height, filled = _extent(sheet)
            cells, values = cells + width * height, values + filled
            limit = min(MAX_CELLS, max(ANY_DENSITY_CELLS, MAX_CELLS_PER_VALUE * values))
            if cells > limit:
                raise InputError(
                    f"A sheet reaches to cell {_letters(width)}{height}, past the limit of "
                    f"{limit:,} cells. Delete any stray cells, or save it as CSV."
                )


def _extent(sheet: IO[bytes]) -> tuple[int, int, int]:
    """The last column and row with a value, and how many values. A sheet's own word may be old."""
    width = height = filled = column = row = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal width, height, filled, column, row
        tag = tag.rpartition(":")[2]
        if tag == "c":
            letters = (place := attributes.get("r", "")).rstrip("0123456789")
            column = _column(letters) if letters else column + 1
            row = int(place[len(letters) :][:12] or row)
        elif tag in ("v", "is"):
            width, height, filled = max(width, column), max(height, row), filled + 1
        elif tag == "row":
            given = attributes.get("r", "")[:12]
            column, row = 0, int(given) if given.isdecimal() else row + 1

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(sheet)
    return width, height, filled


@lru_cache(maxsize=2**14)
def _column(letters: str) -> int:
    return reduce(lambda total, letter: 26 * total + ord(letter) % 32, letters[:8], 0)


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""


def _text(cell: object, decimal: str) -> str:
    match cell:
        case str():
            return cell
        case float() if cell.is_integer():
            return str(int(cell))
        case float():
            # Spreadsheets keep 15 digits; any more are noise from binary fractions.
            return f"{Decimal(f'{cell:.15g}'):f}".replace(".", decimal)
        case bool():
            return str(cell).lower()
        case datetime():
            return cell.isoformat(" ")
        case timedelta():
            minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
            sign = "-" if cell.days < 0 else ""
            return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return cell.value
    return str(cell)
