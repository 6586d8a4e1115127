"""JSON Lines as rows of text: an object on each line, and a column for each key."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, BinaryIO
from unicodedata import normalize

from core.errors import InputError
from core.files.encoding import lines
from core.files.header import MAX_COLUMNS, Row, named_columns

MAX_DEPTH = 100

_START = re.compile(r'(\[\s*)?\{\s*("|\}|$)|\[$')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class _Number(str):
    """A JSON number, kept as the text that the file has, since a float would round it."""

    __slots__ = ()


def is_json(file: BinaryIO, encoding: str) -> bool:
    return bool(_START.match(next(filter(None, map(str.strip, lines(file, encoding))), "")))


def table(file: BinaryIO, encoding: str, decimal: str = ".") -> tuple[Row, Iterator[Row]]:
    """Return the header and the rows. The file is read twice, since any line may add a key."""
    keys: dict[str, Any] = {}
    for number, record in _records(
        file, encoding, json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
    ):
        keys |= record
        if len(keys) > MAX_COLUMNS:
            raise InputError(f"By line {number} there are over {MAX_COLUMNS:,} keys, the limit.")
    if not keys:
        raise InputError("The file is empty.")
    exact = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)
    rows = (
        Row(number, cells)
        for number, record in _records(file, encoding, exact)
        if any(cells := tuple([_cell(value, decimal) for value in map(record.get, keys)]))
    )
    return named_columns(Row(1, tuple(normalize("NFC", key) or "?" for key in keys))), rows


def _records(
    file: BinaryIO, encoding: str, decoder: json.JSONDecoder
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines(file, encoding), 1):
        if line.isspace():
            continue
        try:
            record = decoder.decode(line)
            if not isinstance(record, dict):
                raise ValueError("it is a list, or a single value")
            if line.count("[") + line.count("{") > MAX_DEPTH and _depth(record) > MAX_DEPTH:
                raise RecursionError  # as the decoder does, at a depth that varies with Python
            if _SURROGATE.search(line):
                _json(record).encode()  # raises UnicodeEncodeError for an unpaired surrogate
        except RecursionError:
            raise InputError(
                f"Line {number} is nested too deeply. The limit is {MAX_DEPTH} levels."
            ) from None
        except ValueError as error:
            cause = getattr(error, "msg", str(error)[:80])
            if isinstance(error, UnicodeEncodeError):
                cause = "a bad \\u"
            raise InputError(
                f"Line {number} is not one JSON object, as each line of JSON Lines must be: "
                f"{cause}."
            ) from None
        yield number, record


def _depth(record: dict[str, Any]) -> int:
    """Return how deeply objects and lists are nested, counting the record itself."""
    depth = 0
    level: list[Any] = [record]
    while level:
        depth += 1
        values = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for value in chain.from_iterable(values) if isinstance(value, dict | list)]
    return depth


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key {key!r} twice")
    return record


def _cell(value: object, decimal: str) -> str:
    if type(value) is str:
        return normalize("NFC", value.strip())
    if type(value) is _Number:
        if ("e" in value or "E" in value) and re.search(r"[eE][-+]?\d{1,3}$", value):
            value = f"{Decimal(value):f}"
        return value.replace(".", decimal)
    return "" if value is None else _json(value)


def _json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{_json(key)}:{_json(each)}" for key, each in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_json(each) for each in value]) + "]"
    return value if type(value) is _Number else json.dumps(value, ensure_ascii=False)
