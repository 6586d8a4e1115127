"""Tables' statuses and ages in words, the same on every page."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from core.model.problems import TableStatus
from core.text import counted, listed
from core.timing.durations import about
from pages.widgets import cells

_MINUTE = timedelta(minutes=1)
_TROUBLES = {
    TableStatus.LOST: "lost",
    TableStatus.FAILED: "failed",
    TableStatus.BLOCKED: "blocked by an input",
    TableStatus.STALE: "stale",
    TableStatus.WAITING: "waiting to be sent",
    TableStatus.NEVER: "never built",
}


def summary(statuses: Sequence[TableStatus]) -> str:
    """Markdown such as "**3 of 12 tables are not OK:** 1 failed and 2 stale." """
    counts, total = Counter(statuses), len(statuses)
    troubles = [f"{counts[each]:,} {words}" for each, words in _TROUBLES.items() if counts[each]]
    if not troubles:
        if total == 1:
            return "**The one table is OK.**"
        return "**Both tables are OK.**" if total == 2 else f"**All {total:,} tables are OK.**"
    bad = total - counts[TableStatus.OK]
    opening = f"{bad:,} of {counted(total, 'table')} {'is' if bad == 1 else 'are'} not OK"
    return f"**{opening}:** {listed(troubles, len(troubles))}."


def age(data_through: datetime, now: datetime) -> str:
    """Format the data's age to the minute, so that it does not change at every refresh."""
    minutes = (now - data_through) // _MINUTE
    return about(minutes * _MINUTE) if minutes > 0 else "Under 1 min"


def age_cell(data_through: datetime | None, now: datetime) -> cells.Cell:
    """An age that is not known sorts as the oldest."""
    if data_through is None:
        return cells.Cell("Not known", order=float("inf"))
    return cells.Cell(age(data_through, now), order=-data_through.timestamp())
