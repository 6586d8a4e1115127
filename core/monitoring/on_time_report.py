"""A month's on-time history as a workbook. Names are text, never formulas."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta

from xlsxwriter import Workbook

from core.freshness.explain import CAUSE_WORDS, DayCause, Explanation
from core.freshness.on_time import StatusCounts
from core.planning.sheets import Column, add_sheet
from core.store.on_time import OnTimeResult
from core.timing.zones import local

_TEXT, _COUNT, _PERCENT = Column(24), Column(15, "#,##0"), Column(18, "0.0%")
_TIME = Column(22, "yyyy-mm-dd hh:mm")

_SITES = {
    "Site": _TEXT,
    "Working days": _COUNT,
    "Ready": _COUNT,
    "Partial": _COUNT,
    "Late": _COUNT,
    "Unknown": _COUNT,
    "Promise kept": _PERCENT,
    "All of yesterday": _PERCENT,
}
_CAUSES = {"Site": _TEXT, **dict.fromkeys(CAUSE_WORDS.values(), Column(28, "#,##0"))}
_DAYS = {
    "Site": _TEXT,
    "Day": Column(16, "ddd yyyy-mm-dd"),
    "Verdict": _TEXT,
    "Zone of the times": _TEXT,
    "Deadline": _TIME,
    "Promised by": _TIME,
    "Arrived": _TIME,
    "Minutes late": _COUNT,
    "Promised through": _TIME,
    "There at the deadline": _TIME,
    "Schedule": _TEXT,
    "Cause": Column(28),
    "Job": _TEXT,
    "Run": Column(10, "0"),
    "Step": _TEXT,
    "Why": Column(120),
}


def workbook(
    month: date,
    counts: Mapping[str, StatusCounts],
    causes: Mapping[str, Counter[DayCause]],
    results: Iterable[OnTimeResult],
) -> bytes:
    output = io.BytesIO()

    with Workbook(output, {"constant_memory": True}) as book:
        totals = (
            [site, each.days, *each, each.kept / each.days, each.ready / each.days]
            for site, each in counts.items()
        )
        add_sheet(book, f"Sites {month:%Y-%m}", _SITES, totals)
        add_sheet(book, "Days", _DAYS, map(_day, results))
        by_site = [(site, causes[site]) for site in counts]
        by_site.insert(0, ("Total", sum((days for _, days in by_site), Counter())))
        rows = ([site, *(days[cause] for cause in CAUSE_WORDS)] for site, days in by_site)
        add_sheet(book, "Causes", _CAUSES, rows)
    return output.getvalue()


def _day(result: OnTimeResult) -> list[object]:
    def wall(instant: datetime | None) -> datetime | None:
        return instant and local(instant, result.zone).replace(tzinfo=None, microsecond=0)

    arrived, deadline = result.arrived_at, result.deadline
    why = result.explanation or Explanation(None, "")
    return [
        result.site,
        result.day,
        result.status.value,
        result.zone,
        wall(deadline),
        wall(result.promised_at),
        wall(arrived),
        -((deadline - arrived) // timedelta(minutes=1)) if arrived and arrived > deadline else None,
        wall(result.promised_through),
        wall(result.data_through),
        result.schedule,
        why.cause and CAUSE_WORDS[why.cause],
        why.job,
        why.run,
        why.step,
        why.sentence or None,
    ]
