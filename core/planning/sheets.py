"""A table as a sheet of an XLSX report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xlsxwriter import Workbook


class Column(NamedTuple):
    width: int
    number_format: str | None = None


def add_sheet(
    book: Workbook, name: str, columns: Mapping[str, Column], rows: Iterable[Sequence[object]]
) -> None:
    sheet = book.add_worksheet(name)
    styles = [
        c.number_format and book.add_format({"num_format": c.number_format})
        for c in columns.values()
    ]
    for place, column in enumerate(columns.values()):
        sheet.set_column(place, place, column.width)
    sheet.write_row(0, 0, columns, book.add_format({"bold": True, "bottom": 1}))
    last = 0
    for last, row in enumerate(rows, 1):
        for place, value in enumerate(row):
            # Plain `write` would make a formula or a link of a name that looks like one.
            write = sheet.write_string if isinstance(value, str) else sheet.write
            write(last, place, value, styles[place])
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, last, len(columns) - 1)
