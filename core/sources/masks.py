"""Applying a dataset's `mask` as rows arrive, so that nothing downstream sees the values."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from hashlib import blake2b
from typing import Any

import pyarrow as pa

from core.sources.reader import Reader
from core.sources.values import DECIMALS, Column

_PADDED = ("bpchar", "char", "nchar")


def masked(reader: Reader, column: Column) -> Column:
    mask = reader.source.dataset.mask.get(column.name)
    if mask == "blank":  # the source is not even asked for it
        kind = pa.decimal128(38, 0) if column.is_unsized else column.type
        clear = Column(column.name, pa.string(), reader.literal(""))
        blank = replace(clear, type=kind, warehouse_type=column.warehouse_type)
        return replace(blank, stored=clear, clear=clear, mask=partial(_blank, kind))
    if mask == "hash":
        hashes = partial(hashed, reader.source.hash_key(), column.native.lower())
        stored = column.stored or column
        return Column(column.name, pa.string(), "", stored=stored, clear=column, mask=hashes)
    return column


def _blank(kind: pa.DataType, values: pa.Array) -> pa.Array:
    return pa.nulls(len(values), kind)


def hashed(key: bytes, native: str, values: pa.Array) -> pa.Array:
    """Hash each value. Stored and delivered data depend on the result, so never change it."""
    distinct, text = values.dictionary_encode(), _text_of(values.type, native)
    keyed, hashes = blake2b(key=key, digest_size=16), []
    for value in distinct.dictionary.to_pylist():
        digest = keyed.copy()
        digest.update(value if type(value) is bytes else text(value).encode())
        hashes.append(digest.hexdigest())
    return pa.array(hashes, pa.string()).take(distinct.indices)


def _text_of(kind: pa.DataType, native: str) -> Callable[[Any], str]:
    """Return a function that normalises values, so that 7, 7.00 and "7" hash alike and join."""
    if kind != pa.string():
        return _number if pa.types.is_decimal(kind) or pa.types.is_floating(kind) else str
    if native in DECIMALS:
        return lambda text: _without_zeros(text) if re.fullmatch(r"-?[\d.]+", text) else text
    if native in _PADDED:
        return lambda text: text.rstrip(" ")
    if native == "inet":  # add the prefix length, which is not printed for one address
        return lambda text: text if "/" in text else f"{text}/{128 if ':' in text else 32}"
    return str.lower if native == "uniqueidentifier" else str


def _number(value: Decimal | float) -> str:
    return _without_zeros(f"{Decimal(str(value)):f}")


def _without_zeros(number: str) -> str:
    return number.rstrip("0").rstrip(".") if "." in number else number
