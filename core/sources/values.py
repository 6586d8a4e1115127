"""Converting a driver's values to each column's type, either exactly or by a logged rule."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import BynineError
from core.model import typed_text
from core.model.column_types import types_entry
from core.sources import times
from core.sources.times import INSTANT, MICROS, ZERO_DATE, Note

__all__ = ["INSTANT", "MICROS", "ZERO_DATE", "Column", "InexactError", "arrived", "decimal_or_text"]

DECIMALS = ("numeric", "decimal", "number")  # as sources name them

_FALSE, _TRUE = ("0", "f", "false", "n", "no"), ("1", "t", "true", "y", "yes")
_NOT_CONVERTED = (ValueError, pa.ArrowException)


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType  # the type that callers get
    sql: str  # the expression that reads it
    native: str = ""  # the source's name for its type
    naive: bool = False  # its times are on the connection's clock
    stored: "Column | None" = None  # what the reader is asked for, if that is another type
    encoding: str = ""  # the encoding of text that is not UTF-8
    is_epoch: bool = False
    is_date: bool = False  # a date cursor, which arrives as the time of its midnight
    clear: "Column | None" = None  # the column before its mask is applied
    mask: Callable[[pa.Array], pa.Array] | None = None
    is_padded: bool = False  # a char(n), which arrives without its trailing spaces
    warehouse_type: str = ""  # PostgreSQL's type name, if the text is JSON, a UUID or an array

    @property
    def field(self) -> pa.Field:
        return pa.field(self.name, self.type, metadata=typed_text.metadata(self.warehouse_type))

    @property
    def is_unsized(self) -> bool:
        """A decimal that is read as text until it has been measured."""
        return bool(self.type == pa.string()) and self.native.lower() in DECIMALS


class InexactError(BynineError):
    def __init__(self, column: str, problem: str, remedy: str = "text") -> None:
        super().__init__(
            f"Column '{column}' cannot be read exactly: {problem}. Correct it at the source, or "
            f"give the dataset {types_entry(column, remedy)}."
        )
        self.column, self.problem, self.remedy = column, problem, remedy


def decimal_or_text(precision: int | None, scale: int | None) -> pa.DataType:
    """A decimal with no size, or one past 38 digits, is read as text and sized by its values."""
    if precision and scale is not None and 0 <= scale <= precision <= 38:
        return pa.decimal128(precision, scale)
    return pa.string()


def _refuse(rule: str) -> None:
    raise ValueError(rule)


def arrived(raw: pa.Array, column: Column, zone: str, note: Note = _refuse) -> pa.Array:
    """Convert raw values to the column's type.

    `note` is told of each rule that changes a value. Without it, such a value is an error.
    """
    if column.clear and column.mask:
        return column.mask(arrived(raw, column.clear, zone, note))
    with suppress(*_NOT_CONVERTED):
        return _converted(raw, column, zone, note)
    raise _inexact(_first_bad_value(raw, lambda part: _converted(part, column, zone, note)), column)


def _first_bad_value(raw: pa.Array, convert: Callable[[pa.Array], object]) -> pa.Array:
    while len(raw) > 1:
        first, rest = raw[: len(raw) // 2], raw[len(raw) // 2 :]
        try:
            convert(first)
            raw = rest
        except _NOT_CONVERTED:
            raw = first
    return raw


def _inexact(bad_value: pa.Array, column: Column) -> InexactError:
    name = column.name
    if pa.types.is_time(bad_value.type):
        return InexactError(name, "it holds 24:00")
    if pa.types.is_temporal(bad_value.type):
        more = ", or one with a time of day" if column.type == pa.date32() else ""
        return InexactError(name, f"it holds a date outside the years 1 to 9999{more}")
    if column.encoding:
        return InexactError(name, f"it holds bytes that are not {column.encoding} text", "binary")
    if column.type == pa.string():
        problem = "it holds bytes that are not UTF-8 text, so name their encoding"
        return InexactError(name, problem, "text(cp1252)")
    if pa.types.is_string(bad_value.type):
        shown = bad_value.view(pa.binary())[0].as_py().decode(errors="replace")
    else:
        shown = str(bad_value[0].as_py())
    kind = "a date and time, to the microsecond" if column.type == INSTANT else str(column.type)
    if pa.types.is_decimal(column.type):
        kind = f"decimal({column.type.precision},{column.type.scale})"
        kind += '; "float" would hold it roughly'
    return InexactError(name, f"'{shown[:60]}' does not fit its type ({kind})")


def _converted(raw: pa.Array, column: Column, zone: str, note: Note) -> pa.Array:
    if column.is_epoch:
        return times.epochs(raw, note)
    if column.type == pa.date32() or column.is_date:
        stored = column.stored
        is_instant = stored is not None and stored.type == INSTANT and not stored.naive
        days = times.dates(raw, zone if is_instant else "UTC", note)
        return times.instants(days, zone, note) if column.is_date else days
    if column.type == INSTANT:
        return times.instants(raw, zone if column.naive else "UTC", note)
    if column.encoding:
        given = raw.view(pa.binary()).to_pylist()
        return pa.array([each and each.decode(column.encoding) for each in given], pa.string())
    if column.type == pa.bool_() and raw.type != pa.bool_():
        return _booleans(raw)
    if raw.type == pa.string() and (
        pa.types.is_decimal(column.type) or pa.types.is_integer(column.type)
    ):
        return _numbers(raw, column.type)
    values = raw.cast(column.type)
    if column.type == pa.string() or pa.types.is_time(column.type):
        values.validate(full=True)
    return pc.ascii_rtrim(values, " ") if column.is_padded else values


def _booleans(raw: pa.Array) -> pa.Array:
    if pa.types.is_integer(raw.type):
        found = pc.min_max(raw).as_py()
        if {found["min"], found["max"]} <= {0, 1, None}:
            return raw.cast(pa.bool_())
    places = pc.index_in(pc.ascii_lower(raw.cast(pa.string())), pa.array([*_FALSE, *_TRUE]))
    if places.null_count > raw.null_count:
        raise ValueError("A value is neither true nor false.")
    return pc.greater_equal(places, len(_FALSE))


def _numbers(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse numbers. Arrow overflows silently past 38 digits, so long ones are checked first."""
    longest = pc.max(pc.binary_length(text)).as_py() or 0
    if longest > 38 or (pa.types.is_integer(kind) and b"." in bytes(text.buffers()[2] or b"")):
        text = pc.replace_substring_regex(text, r"^([^.]*)\.0*$|(\.\d*[1-9])0+$", r"\1\2")
    if pa.types.is_integer(kind):
        return text.cast(kind)
    if longest + kind.scale <= 38:
        return text.cast(kind)
    if (pc.max(pc.binary_length(text)).as_py() or 0) > 41:  # with a sign, a zero and a point
        raise ValueError("A decimal has too many digits.")
    values = text.cast(pa.decimal256(76, kind.scale))
    return values.cast(kind)
