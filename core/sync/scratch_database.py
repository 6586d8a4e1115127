"""A private DuckDB for comparisons, which spills to a folder in the workspace."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from core import pool, scratch
from core.errors import BynineError

_SETTINGS: dict[str, Any] = {
    "threads": "2",
    "memory_limit": "160MB",
    "python_enable_replacements": "false",
}


class _Database:
    def __init__(self, home: Path) -> None:
        with ExitStack() as stack:
            spill = stack.enter_context(scratch.folder_in(home, "compare")) / "spill"
            connection = duckdb.connect(config=_SETTINGS | {"temp_directory": str(spill)})
            self.connection = stack.enter_context(closing(connection))
            self.close = stack.pop_all().close


@contextmanager
def cursor(home: Path, check: Callable[[], None]) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a cursor whose temporary tables end with it. `check` raises if the step must stop."""
    try:
        with _opened(home) as database, closing(database.cursor()) as own:
            yield own
    except duckdb.Error as error:
        check()
        raise BynineError(f"The source's rows could not be compared: {error}") from error


@contextmanager
def _opened(home: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Take a pooled database, since starting one takes longer than comparing a small table."""
    database = pool.take(key := (_Database, home)) or _Database(home)
    with ExitStack() as discarding:
        discarding.callback(database.close)
        yield database.connection
        discarding.pop_all()
        pool.keep(key, database)
