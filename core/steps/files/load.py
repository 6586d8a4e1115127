"""Loading one file into its table, and recording it, in one transaction."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from core.errors import BynineError, InputError
from core.files.reader import TypedFile, open_file
from core.model.steps import FilesStep
from core.steps import connect
from core.steps.checks import CheckResult, TableChecker
from core.steps.context import StepContext
from core.steps.files.inbox import InboxFile
from core.sync.guards import is_large_removal, large_removal
from core.text import counted
from core.warehouse import files
from core.warehouse.files import FileRecord
from core.warehouse.removed import prune


class StillWritingError(Exception):
    """The file is not whole yet, or changed while it was being read."""


def load(
    context: StepContext,
    step: FilesStep,
    file: InboxFile,
    content: Path,
    record: FileRecord,
    *,
    replacing: bool,
    rows_before: int,
    previous: str | None,
    since: datetime | None,
) -> tuple[int, list[CheckResult]]:
    """Load the file. Return its number of rows, and the results of the step's checks.

    `previous` is the file that this one follows or replaces, which `max_drop` compares it with. The
    windows of the steps that read the table are moved back to `since`.
    """
    table, now = context.name, context.workspace.now()
    with connect.warehouse(context) as warehouse:
        stored = files.stored_types(warehouse, table, file.name)

    def reported(source: TypedFile) -> Iterator[pa.RecordBatch]:
        done = rows_before
        for batch in source.batches:
            yield batch
            context.progress(done := done + len(batch), rows_before + source.rows)

    with open_file(content, step, stored, context.workspace.home, context.stop.check) as source:
        if stored and stored.keys().isdisjoint(source.schema.names):
            raise InputError(f"It has none of the table's columns, such as '{next(iter(stored))}'.")
        with connect.warehouse(context) as warehouse, warehouse.transaction(table):
            checker = TableChecker(context, warehouse, table, step.checks)
            if step.checks.max_drop is not None:
                checker.rows_before = files.count(warehouse, table, previous) if previous else 0
            files.retype(warehouse, table, stored, source.schema)
            arriving = (table, file.name, source.schema, reported(source))
            if replacing:
                rows, removed = files.replace(warehouse, *arriving, now)
            else:
                rows, removed = files.append(warehouse, *arriving), 0
            files.put(warehouse, table, record)
            if file.has_changed():
                raise StillWritingError
            if removed > rows and not context.allow_drop:
                lost = removed - rows
                if is_large_removal(before := files.count(warehouse, table) + lost, lost):
                    raise BynineError(large_removal(file.name, table, before, lost))
            results = checker.check(rows, of=file.name)
            prune(warehouse, table, now)
            context.note_change(table, since)
        context.note_change(table, since)
    notes = [f"They replace its {removed:,} earlier ones."] if replacing else []
    if absent := [name for name in stored if name not in source.schema.names]:
        notes.append(f"It lacks these columns, which are left empty: {', '.join(absent)}.")
    context.log(" ".join([f"Loaded {file.name}: {counted(rows, 'row')}.", *notes, *source.notes]))
    return rows, results
