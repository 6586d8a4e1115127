"""The writer of each format, imported only when it is used."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import InputError
from core.model.sources import Format

if TYPE_CHECKING:
    import pyarrow as pa

    from core.packages.tables import PackageTable


@dataclass(frozen=True)
class Writer:
    # Refuses a dataset by its name, its schema, and the rows of its largest slice so far.
    check: Callable[[str, "pa.Schema", int], None]
    write: Callable[[Path, Sequence["PackageTable"]], None]
    batch_rows: int
    threads: int


def check_installed(format: Format) -> None:
    if format is Format.MDB and not (find_spec("msaccessdb") and find_spec("pyopenvba")):
        raise InputError('Access packages need an extra: pip install "bynine[access]".')


def writer_of(format: Format) -> Writer:
    check_installed(format)
    module = import_module(f"core.packages.writers.{format}")
    if format in (Format.PARQUET, Format.CSV):
        return Writer(module.check, module.write, 1_000_000, min(os.cpu_count() or 1, 4))
    if format is Format.SQLITE:
        return Writer(module.check, module.write, 50_000, min(os.cpu_count() or 1, 4))
    # The others make a Python object of every value, which is large and holds the GIL.
    return Writer(module.check, module.write, 5000, 1)
