"""A small file, read whole."""

import io
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from core.errors import InputError
from core.files import archives, delimited, json_lines, workbook
from core.files.encoding import declared
from core.files.header import Row, column_key, fitted, split_at_header

MAX_BYTES = 50 * 2**20


@dataclass(frozen=True)
class TextTable:
    """Every cell is trimmed text. A workbook's dates are ISO, and its whole numbers have no .0."""

    header: tuple[str, ...]
    rows: list[Row]  # each as wide as the header

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.header]


def read(
    file: Path | bytes,
    *,
    known: Collection[str] = (),
    max_rows: int = 1_000_000,
    encoding: str | None = None,
) -> TextTable:
    """Read CSV, JSON Lines or XLSX. `known` column names help to find the header and the sheet."""
    content = io.BytesIO(_content(file))
    if archives.is_packed(content):
        content = io.BytesIO(b"".join(archives.unpacked(content, MAX_BYTES)))
    keys = {column_key(name) for name in known}
    return _table(content, keys, max_rows, encoding)


def _table(content: BinaryIO, keys: set[str], max_rows: int, encoding: str | None) -> TextTable:
    if workbook.is_workbook(content):
        header, below = split_at_header(
            workbook.rows(workbook.best_sheet(workbook.sheets(content), keys)), keys
        )
    elif json_lines.is_json(content, encoding := declared(content, encoding)):
        header, below = json_lines.table(content, encoding)
    else:
        rows = delimited.rows(content, delimited.dialect_of(content, encoding))
        header, below = split_at_header(rows, keys)
    body = [fitted(row, len(header.cells)) for row in islice(below, max_rows + 1)]
    if len(body) > max_rows:
        raise InputError(f"The file has more rows than the limit of {max_rows:,}.")
    return TextTable(header.cells, body)


def _content(file: Path | bytes) -> bytes:
    if isinstance(file, Path):
        try:
            with file.open("rb") as opened:
                file = opened.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    if len(file) > MAX_BYTES:
        raise InputError(f"The file is over the limit of {MAX_BYTES // 2**20} MB.")
    return file
