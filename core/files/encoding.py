"""Decoding a file into lines of text. The encoding is the one given or UTF-8, never a guess."""

import codecs
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from core.errors import InputError
from core.model.fields import known_encoding

MAX_LINE = 16_000_000

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class EncodingError(InputError):
    """The bytes are not text in the encoding. A caller that takes an encoding says how."""


def declared(file: BinaryIO, given: str | None) -> str:
    """Return the encoding that the file's byte-order mark names, else `given`, else UTF-8."""
    given = known_encoding(given or "utf-8")
    file.seek(0)
    start = file.read(4)
    marked = (name for mark, name in _MARKS.items() if start.startswith(mark))
    encoding = codecs.lookup(next(marked, given)).name
    # UTF-16 with no mark would pass for UTF-8 that is full of NULs.
    if b"\0" in start and not encoding.startswith(("utf-16", "utf-32")):
        raise EncodingError(
            f"The file is not text in {_shown(encoding)}, nor a workbook, Parquet, gzip or zip. "
            "If it is text, save it as UTF-8."
        )
    return encoding


def lines(file: BinaryIO, encoding: str) -> Iterator[str]:
    """Yield every line from the start of the file, with its line ending."""
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, newline="")
    try:
        while line := text.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise InputError(f"A line is over the limit of {MAX_LINE:,} characters.")
            yield line
    except UnicodeError as error:
        if not isinstance(error, UnicodeDecodeError):
            raise InputError(f"The file is not {encoding.upper()} text: {error}.") from None
        raise EncodingError(
            f"The file is not {_shown(encoding)} text{_where(error)}. Save it as UTF-8."
        ) from None
    finally:
        with suppress(ValueError):  # the caller may have closed the file already
            text.detach()


def _shown(encoding: str) -> str:
    return encoding.removesuffix("-sig").upper()


def _where(error: UnicodeDecodeError) -> str:
    """Quote the text around the first bad byte, so that the user can find it."""
    before = error.object[max(error.start - 20, 0) : error.start]
    after = error.object[error.end : error.end + 20]
    text = before.rpartition(b"\n")[2] + b"?" + after.partition(b"\n")[0]
    shown = text.decode("ascii", "replace").replace("\ufffd", "?").strip()
    return f", near '{shown}'" if shown.isprintable() else ""
