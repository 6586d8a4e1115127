"""What a catch-up needs from the step that runs it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from core.model.sources import Dataset
from core.warehouse.spool import Spool, spool

if TYPE_CHECKING:
    import duckdb


@dataclass
class SyncContext:
    """Use it inside `with context.cleanup`, which frees its temporary files and connections."""

    name: str  # the dataset's
    dataset: Dataset
    source_address: str
    scratch_folder: Path
    package_folder: Path
    fence: int
    verify_days: int
    log: Callable[[str], None]
    progress: Callable[[int, int | None], None]
    check: Callable[[], None]  # raises if the step should stop
    interrupting: Callable[[Callable[[], object]], AbstractContextManager[None]]
    allow_drop: bool = False
    allow_empty: bool = False
    # Converts source rows to what the destination would return for them, where it reformats values.
    as_stored: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda rows: rows
    cleanup: ExitStack = field(default_factory=ExitStack)
    _database: "duckdb.DuckDBPyConnection | None" = field(default=None, init=False)

    def spool(self, schema: pa.Schema) -> Spool:
        return self.cleanup.enter_context(spool(self.scratch_folder, schema))

    @property
    def database(self) -> "duckdb.DuckDBPyConnection":
        """A private DuckDB, opened on first use, so that an unchanged table does not pay for it."""
        if self._database is None:
            from core.sync import scratch_database

            opened = scratch_database.cursor(self.scratch_folder, self.check)
            self._database = self.cleanup.enter_context(opened)
            self.cleanup.enter_context(self.interrupting(self._database.interrupt))
        return self._database
