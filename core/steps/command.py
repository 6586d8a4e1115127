"""A step that runs any program, telling it which window to work on."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from pathlib import Path

from core.errors import BynineError, InputError
from core.freshness.data_through import oldest
from core.model.steps import CommandStep
from core.steps import connect, program
from core.steps.context import Outcome, StepContext
from core.store.table_state import TableState
from core.timing.dates import parse_instant
from core.timing.windows import BEGINNING


def run(context: StepContext, step: CommandStep) -> Outcome:
    now = context.workspace.now()
    end = min(oldest(context.inputs_through) or now, now)
    start = _start(context, step, end)
    window = {"start": start.isoformat() if start else "", "end": end.isoformat()}
    arguments = [
        re.sub(r"\{(start|end)\}", lambda match: window[match[1]], each) for each in step.command
    ]
    variables = {
        "BYNINE_START": window["start"],
        "BYNINE_END": window["end"],
        "BYNINE_HOME": str(context.workspace.home),
        "BYNINE_RUN": str(context.run_id),
        "BYNINE_STEP": context.name,
    }
    with connect.released(context):
        program.run(context, arguments, Path(step.folder or context.workspace.home), variables)
    return Outcome(window_start=start, window_end=end)


def _start(context: StepContext, step: CommandStep, end: datetime) -> datetime | None:
    """None means everything."""
    with context.workspace.store.read() as session:
        last = session.get(TableState, context.name)
    start = last.window_end if last else None
    if step.since:
        with connect.warehouse(context) as warehouse:
            newest = _instant(warehouse.value(step.since))
        if newest and newest > context.workspace.now():
            context.log(
                f"`since` gave {newest.isoformat()}, which is in the future, so it is ignored."
            )
        else:
            start = newest
    if start and last and context.changed_since:  # rows that came late, or were mended
        start = min(start, context.changed_since)
    return min(start, end) if start and start > BEGINNING else None


def _instant(value: object) -> datetime | None:
    if value is None:
        return None
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime.combine(value, time(), UTC)
    if isinstance(value, str):
        with suppress(InputError):
            return parse_instant(value, "UTC")
    raise BynineError(f"`since` must give a date or a timestamp, but it gave '{value}'.")
