"""Comparing every column of a table with its source, which finds what no cursor shows."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from core.model.requests import ExtractKind, ExtractRequest, VerifyRequest
from core.sources import Selection
from core.steps import connect
from core.steps.context import Outcome, StepContext
from core.steps.extract import read, source_identity
from core.steps.extract.request import tables_of
from core.steps.extract.to_warehouse import Load
from core.steps.extract.windows import ExtractWindows
from core.store import key_values
from core.text import counted
from core.timing.windows import BEGINNING, Window
from core.warehouse import columns, compare, merge, watermarks
from core.warehouse.compare import Difference
from core.warehouse.keys import check_keys
from core.warehouse.spool import Spool
from core.warehouse.target import Target

MAX_LISTED = 1000
_EVERY_ROW = Window(BEGINNING, datetime.max.replace(tzinfo=UTC))
_COUNTS = ("missing", "changed", "extra")


def run(context: StepContext, request: VerifyRequest) -> Outcome:
    """Finding differences is not a failure: they are in the outcome's details."""
    return (_daily if request.reload else _all_rows)(context, request)


def _all_rows(context: StepContext, request: VerifyRequest) -> Outcome:
    name, found = request.dataset, {}
    tables, dataset = tables_of(context.definitions, name), context.definitions.datasets[name]
    whole = ExtractWindows(read_at=context.workspace.now())
    if request.repair:
        source_identity.follow(context, name)
    with read.spooled(context, dataset, whole) as rows:
        check_keys(dataset, rows)
        for table in tables:
            load = _load(context, request, table, ExtractKind.FULL)
            found[table] = _compare(load, rows)
            context.log(_summary(table, found[table]))
            if request.repair:
                load.run_with(rows, whole)
    return Outcome(rows.rows, None, whole.read_at, details=_details(found))


def _daily(context: StepContext, request: VerifyRequest) -> Outcome:
    """A catch-up mends what keys and cursors show. Then the day's share is compared whole."""
    name, now, rows = request.dataset, context.workspace.now(), 0
    dataset = context.definitions.datasets[name]
    found: dict[str, list[Difference]] = {}
    for table in tables_of(context.definitions, name):
        load = _load(context, request, table, ExtractKind.CATCH_UP)
        read_from = load.run(repeated=False, always_reconcile=True).window_start
        window, position = _share(context, load.target, request.days or 1, read_from)
        found[table] = []
        if window:
            start = None if window.start == BEGINNING else window.start
            end = None if window == _EVERY_ROW else window.end
            with read.spooled(context, dataset, Selection(start=start, end=end)) as some:
                found[table] = _compare(load, some, mend=window)
                rows += some.rows
            if found[table]:
                context.note_change(table, window.start)
            context.log(
                _summary(table, found[table], f"the {counted(some.rows, 'row')} of today's share")
            )
        with context.workspace.store.write() as session:
            key_values.put(session, f"verifying {table}", position)
    warnings = tuple(filter(None, (_report(*each) for each in found.items())))
    return Outcome(rows, None, now, details=_details(found), warnings=warnings)


def _report(table: str, mended: Sequence[Difference]) -> str | None:
    """It stays on the admins' home page until they dismiss it."""
    if not (count := _totals(mended)["changed"]):
        return None
    return (
        f"{table}: {counted(count, 'row')} differed from the source with no change of cursor, "
        "which catch-ups cannot see. The daily verification has reloaded them. If it recurs, "
        "choose a cursor that every update sets, or none."
    )


def _share(
    context: StepContext, target: Target, days: int, read_from: datetime | None
) -> tuple[Window | None, str]:
    """The cursors to compare today, and the position to store once that is done.

    Rows from `read_from` on have just been read. A row that changes leaves for the far end, so
    working upwards from the oldest passes every row within `verify_days`.
    """
    if read_from is None:
        return None, "{}"
    with context.workspace.store.read() as session:
        stored = json.loads(key_values.get(session, f"verifying {target.table}") or "{}")
    cycle = context.definitions.settings.verify_days
    start = datetime.fromisoformat(stored["start"]) if stored else BEGINNING
    left, last = min(stored.get("days_left", cycle), cycle), None
    with connect.warehouse(context) as warehouse:
        if watermarks.has_counter(warehouse, target):  # with no dates to share out, all in one day
            position = json.dumps({"start": start.isoformat(), "days_left": left - days})
            return (None, position) if days < left else (_EVERY_ROW, "{}")
        if days < left:
            last = watermarks.at_share(warehouse, target, days / left, start, read_from)
    if last is None or last >= read_from:
        return Window(start, max(start, read_from)), "{}"
    end = last + timedelta(microseconds=1)
    return Window(start, end), json.dumps({"start": end.isoformat(), "days_left": left - days})


def _load(context: StepContext, verify: VerifyRequest, table: str, kind: ExtractKind) -> Load:
    allowed = verify.model_dump(include={"allow_empty", "allow_drop"})
    request = ExtractRequest(datasets=(verify.dataset,), kind=kind, load=True, **allowed)
    return Load(context, verify.dataset, table, request)


def _compare(load: Load, rows: Spool, mend: Window | None = None) -> list[Difference]:
    """With `mend`, the rows are that window's, and take the place of those that differ."""
    target = load.target
    with (
        connect.warehouse(load.context) as warehouse,
        warehouse.transaction(target.table) if mend else nullcontext(),
    ):
        try:
            schema = columns.fitting(warehouse, target.table, rows.schema, rows.empty_columns)
        except columns.ChangedTypeError:  # every value of that column differs
            if mend:  # since the catch-up, and only a full load may retype it
                raise
            schema = columns.exact(warehouse, target.table, rows.schema)
        target = target.with_column_case(schema.names)
        with (
            merge.staged(warehouse, schema, rows),
            compare.compared(warehouse, target, schema, mend) as differences,
        ):
            if not mend:
                return differences
            # A row that the window has lost was changed or deleted since the catch-up.
            mended = [
                replace(each, extra=0) for each in differences if each.missing or each.changed
            ]
            if mended:
                load.context.note_change(target.table, mend.start)
                compare.keep_unequal_in_stage(warehouse, target)
                judge = load.judge(warehouse)
                with columns.reshaped(warehouse, target.table, schema):
                    merge.upsert_stage(warehouse, target, schema)
                judge.judge()
            return mended


def _totals(differences: Sequence[Difference]) -> dict[str, int]:
    return {count: sum(getattr(each, count) for each in differences) for count in _COUNTS}


def _summary(table: str, differences: Sequence[Difference], what: str = "every row") -> str:
    counts = [f"{count:,} {name}" for name, count in _totals(differences).items() if count]
    return f"{table}: compared every column of {what}. {', '.join(counts) or 'None differ'}."


def _details(found: dict[str, list[Difference]]) -> dict[str, Any]:
    every = [(table, each) for table, differences in found.items() for each in differences]
    listed = [
        {"table": table} | asdict(each) | {"day": each.day and each.day.isoformat()}
        for table, each in every[:MAX_LISTED]
    ]
    totals = _totals([each for _, each in every])
    return {**totals, "differences": listed, "unlisted": len(every) - len(listed)}
