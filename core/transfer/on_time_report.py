"""A month's on-time history as a workbook. Names are text, never formulas."""

import io
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta

from xlsxwriter import Workbook

from core.planning.freshness.verdicts import Tally
from core.store.verdicts import Verdict
from core.timing.zones import local

_COUNT, _SHARE, _DAY, _TIME = "#,##0", "0.0%", "ddd yyyy-mm-dd", "yyyy-mm-dd hh:mm"

# Each column's heading, with its number format.
_SITES = {
    "Site": "@",
    "Working days": _COUNT,
    "Ready": _COUNT,
    "Partial, as planned": _COUNT,
    "Late": _COUNT,
    "Unknown": _COUNT,
    "Promise kept": _SHARE,
    "All of yesterday": _SHARE,
}
_DAYS = {
    "Site": "@",
    "Day": _DAY,
    "Verdict": "@",
    "Zone of the times": "@",
    "Deadline": _TIME,
    "Promised by": _TIME,
    "Arrived": _TIME,
    "Minutes late": _COUNT,
    "Promised through": _TIME,
    "There at the deadline": _TIME,
    "Schedule": "@",
}


def workbook(month: date, tallies: Mapping[str, Tally], verdicts: Iterable[Verdict]) -> bytes:
    output = io.BytesIO()

    with Workbook(output, {"constant_memory": True}) as book:
        totals = (
            [site, each.days, *each, each.kept / each.days, each.ready / each.days]
            for site, each in tallies.items()
        )
        _sheet(book, f"Sites {month:%Y-%m}", _SITES, totals)
        _sheet(book, "Days", _DAYS, map(_day, verdicts))
    return output.getvalue()


def _day(verdict: Verdict) -> list[object]:
    def wall(instant: datetime | None) -> datetime | None:
        return instant and local(instant, verdict.zone).replace(tzinfo=None, microsecond=0)

    arrived, deadline = verdict.arrived_at, verdict.deadline
    return [
        verdict.site,
        verdict.day,
        verdict.status.value,
        verdict.zone,
        wall(deadline),
        wall(verdict.promised_at),
        wall(arrived),
        -((deadline - arrived) // timedelta(minutes=1)) if arrived and arrived > deadline else None,
        wall(verdict.promised_through),
        wall(verdict.data_through),
        verdict.schedule,
    ]


def _sheet(
    book: Workbook, name: str, columns: Mapping[str, str], rows: Iterable[Sequence[object]]
) -> None:
    sheet = book.add_worksheet(name)
    styles = [book.add_format({"num_format": each}) for each in columns.values()]
    for place, (heading, kind) in enumerate(columns.items()):
        sheet.set_column(place, place, max(len(heading) + 4, 22 if kind == "@" else len(kind) + 2))
    sheet.write_row(0, 0, list(columns), book.add_format({"bold": True, "bottom": 1}))
    sheet.freeze_panes(1, 1)
    number = 0
    for number, row in enumerate(rows, 1):
        for place, cell in enumerate(row):
            # `write` would take some text for a formula or a link.
            write = sheet.write_string if isinstance(cell, str) else sheet.write
            write(number, place, cell, styles[place])
    sheet.autofilter(0, 0, number, len(columns) - 1)
