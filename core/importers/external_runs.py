"""Reading another scheduler's past runs from a file that it exported."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from core import files
from core.errors import InputError
from core.model.external_runs import ExternalRun
from core.timing.dates import NoOffsetError, day_orders, in_order, parse_instant

MAX_RUNS = 100_000

_HEADINGS = {
    "job": "job job_name dag_id dag",
    "started": "started started_at start start_date start_time",
    "finished": "finished finished_at finish ended ended_at end end_date end_time finish_time",
    "through": "through data_through",
    "status": "status state result outcome run_status",
    "failed": "failed",
}
_COLUMN_OF = {name: column for column, names in _HEADINGS.items() for name in names.split()}
_INSTANTS = ("started", "finished", "through")

# By column and word, whether the run failed. None means that it has not ended, or never began.
_FAILED: dict[str, dict[str, bool | None]] = {
    "status": {
        **dict.fromkeys(("succeeded", "success", "successful", "ok", "completed"), False),
        **dict.fromkeys(("failed", "failure", "error", "crashed", "cancelled", "canceled"), True),
        **dict.fromkeys(("running", "queued", "skipped"), None),
    },
    "failed": {
        **dict.fromkeys(("false", "no", "0", ""), False),
        **dict.fromkeys(("true", "yes", "1"), True),
    },
}


class RunImport(NamedTuple):
    runs: list[ExternalRun]
    unfinished: int
    ignored_columns: list[str]


def read(
    file: Path | bytes, check: Callable[[ExternalRun], None], job: str | None, zone: str | None
) -> RunImport:
    """Read the file's runs, or raise an InputError that lists every problem by row.

    `job` and `zone` are used where the file gives no job name or no UTC offset.
    """
    table = files.read(file, known=_COLUMN_OF, max_rows=MAX_RUNS)
    columns = _columns(table, job)
    _check_for_missed_status(table, columns)
    instants = [column for column in _INSTANTS if column in columns]
    orders = day_orders(row.cells[columns[column]] for row in table.rows for column in instants)
    unfinished = 0
    seen: dict[tuple[str, datetime], tuple[int, ExternalRun]] = {}
    problems: list[str] = []
    for number, cells in table.rows:
        try:
            given = {column: cells[index] for column, index in columns.items()}
            if len(orders) == 1:
                given |= {column: in_order(given[column], orders[0]) for column in instants}
            run = _run(given, job, zone)
            if run is None:
                unfinished += 1
                continue
            check(run)
            first, same = seen.setdefault((run.job, run.started), (number, run))
            if same != run:
                raise InputError(f"Row {first} has the same job and start, but differs.")
        except InputError as error:
            problems.extend(f"Row {number}: {problem}" for problem in error.problems)
    if problems:
        raise InputError(*problems)
    if not table.rows:
        raise InputError("The file has a header, but no runs under it.")
    runs = sorted((run for _, run in seen.values()), key=lambda run: run.started)
    ignored = [name for index, name in enumerate(table.header) if index not in columns.values()]
    return RunImport(runs, unfinished, ignored)


def _columns(table: files.TextTable, job: str | None) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, key in enumerate(table.keys):
        if key in _COLUMN_OF and (first := columns.setdefault(_COLUMN_OF[key], index)) != index:
            raise InputError(
                f"The columns '{table.header[first]}' and '{table.header[index]}' mean the same. "
                "Remove one."
            )
    needed = ["started", "finished"] if job else ["started", "finished", "job"]
    if absent := [column for column in needed if column not in columns]:
        raise InputError(
            f"The file has no column named {' or '.join(map(repr, absent))}. It needs job, started "
            "and finished, and may have through and status."
        )
    return columns


def _check_for_missed_status(table: files.TextTable, columns: Mapping[str, int]) -> None:
    """Refuse a file whose outcomes seem to be under a heading that we do not recognise.

    With no status column, every run counts as a success, which would hide its failures.
    """
    if _FAILED.keys() & columns.keys():
        return
    for index, (name, key) in enumerate(zip(table.header, table.keys, strict=True)):
        is_status = re.search("success|succeed|fail|error|exit|status", key) or any(
            _FAILED["status"].get(row.cells[index].lower()) for row in table.rows
        )
        if is_status and index not in columns.values():
            raise InputError(
                f"The column '{name}' seems to say how runs ended. Give a column named status, "
                "with succeeded or failed in each row, or remove that one."
            )


def _run(cells: Mapping[str, str], job: str | None, zone: str | None) -> ExternalRun | None:
    problems: list[str] = []
    endings: set[bool | None] = set()
    for column in _FAILED.keys() & cells.keys():
        words = _FAILED[column]
        if cells[column].lower() not in words:
            examples = "succeeded or failed" if column == "status" else "true or false"
            problems.append(f"{column}: '{cells[column]}' is not clear. Write {examples}.")
        endings.add(words.get(cells[column].lower(), True))
    if None in endings:
        return None
    instants = {}
    for column in _INSTANTS:
        try:
            if cells.get(column):
                instants[column] = parse_instant(cells[column], zone)
            elif column != "through":
                problems.append(f"{column}: It is empty.")
        except InputError as error:
            hint = " Or give the file's zone." if isinstance(error, NoOffsetError) else ""
            problems.append(f"{column}: {error}{hint}")
    if not (name := job or cells["job"]):
        problems.append("job: It is empty.")
    elif job and cells.get("job", job) not in (job, ""):
        problems.append(f"job: It is '{cells['job']}', but the file is for '{job}'.")
    if problems:
        raise InputError(*problems)
    started, finished = instants["started"], instants["finished"]
    return ExternalRun(name, started, finished, instants.get("through"), True in endings)
