"""The window of cursor values that a command, `sql` or dbt step has to work on."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from core.errors import BynineError, InputError
from core.freshness.data_through import oldest
from core.model.problems import ProblemKind
from core.steps import connect
from core.steps.context import StepContext
from core.store import problems
from core.store.table_state import TableState
from core.timing.dates import parse_instant
from core.timing.windows import BEGINNING


@dataclass(frozen=True)
class StepWindow:
    start: datetime | None  # None means everything
    end: datetime

    def fill(self, text: str, *, no_start: str = "") -> str:
        """The text with `{start}` and `{end}` replaced by ISO 8601 instants."""
        start = self.start.isoformat() if self.start else no_start
        values = {"start": start, "end": self.end.isoformat()}
        return re.sub(r"\{(start|end)\}", lambda match: values[match[1]], text)

    @property
    def variables(self) -> dict[str, str]:
        """The window as a program finds it in its environment."""
        return {"BYNINE_START": self.fill("{start}"), "BYNINE_END": self.fill("{end}")}


def of_step(context: StepContext, since: str | None = None) -> StepWindow:
    """Return a window over everything that changed in the step's inputs since its last success.

    `since` is a query that gives the start. In a backfill the window is the chosen days.
    """
    if context.backfill:
        return StepWindow(context.backfill.window.start, context.backfill.window.end)
    now = context.workspace.now()
    end = min(oldest(context.inputs_through) or now, now)
    return StepWindow(_start(context, since, end), end)


def _start(context: StepContext, since: str | None, end: datetime) -> datetime | None:
    with context.workspace.store.read() as session:
        last = session.get(TableState, context.name)
        is_lost = ProblemKind.LOST in problems.of_table(session, context.name).values()
    start = last.window_end if last and not is_lost else None
    if since:
        with connect.warehouse(context) as warehouse:
            newest = _instant(warehouse.value(since))
        if newest and newest > context.workspace.now():
            context.log(
                f"`since` gave {newest.isoformat()}, which is in the future, so it is ignored."
            )
        else:
            start = newest
    if start and last and context.changed_since:  # go back for late or repaired rows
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
