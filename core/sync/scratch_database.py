"""A private DuckDB for comparisons, which spills to a folder in the workspace."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb

from core import pool
from core.errors import BynineError

_SETTINGS: dict[str, Any] = {
    "threads": "2",
    "memory_limit": "160MB",
    "python_enable_replacements": "false",
}
_SPILL_PREFIX = ".compare-"


class _Database:
    def __init__(self, home: Path) -> None:
        self._spill = home / f"{_SPILL_PREFIX}{uuid4().hex}"
        self.connection = duckdb.connect(config=_SETTINGS | {"temp_directory": str(self._spill)})

    def close(self) -> None:
        self.connection.close()
        _clear_spills(self._spill)


@contextmanager
def cursor(home: Path, check: Callable[[], None]) -> Iterator[duckdb.DuckDBPyConnection]:
    """What it makes is temporary, and goes with it. `check` raises if the step has to stop."""
    try:
        with _opened(home) as database, closing(database.cursor()) as own:
            yield own
    except duckdb.Error as error:
        check()
        raise BynineError(f"The source's rows could not be compared: {error}") from error


@contextmanager
def _opened(home: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Starting one takes longer than comparing a small table, so the next step may have it."""
    database = pool.take(key := (_Database, home)) or _Database(home)
    with ExitStack() as discarding:
        discarding.callback(database.close)
        yield database.connection
        discarding.pop_all()
        pool.keep(key, database)


def _clear_spills(own: Path) -> None:
    """Also those that a killed process left a day ago or more."""
    for folder in own.parent.glob(f"{_SPILL_PREFIX}*"):
        with suppress(OSError):
            if folder == own or time.time() - folder.stat().st_mtime > 86_400:
                shutil.rmtree(folder)
