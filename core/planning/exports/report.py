"""A year's coverage as an XLSX workbook."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from io import BytesIO

from xlsxwriter import Workbook

from core.model.definitions import Definitions
from core.planning.coverage import Coverage, year_coverage
from core.planning.execution_days import execution_days
from core.planning.shortfalls import shortfalls
from core.timing.durations import format_duration
from core.timing.weeks import DAY_NAMES, format_week
from core.timing.zones import RULES_VERSION

_OPTIONS = {"in_memory": True, "default_date_format": "yyyy-mm-dd"}
_MINUTE = timedelta(minutes=1)

Rows = Iterable[Sequence[object]]


def coverage_report(definitions: Definitions, year: int) -> bytes:
    coverage = year_coverage(definitions, year)
    partial = shortfalls(coverage)
    file = BytesIO()
    with Workbook(file, _OPTIONS) as book:
        _summary(book, definitions, coverage, year)
        _sheet(
            book,
            "Sites",
            {"Site": 28, "Zone": 32, "Region": 14, "Working week": 16, "Deadline": 11, "Users": 9}
            | {
                "Planned": 11,
                "Working days": 16,
                "Full days": 12,
                "Share": 9,
                "Most minutes missing": 23,
            },
            _sites(definitions, coverage, {each.site: each.worst for each in partial}),
        )
        _sheet(
            book,
            "Partial days",
            {"Site": 28, "From": 12, "To": 12, "Working days": 16, "Most minutes missing": 23},
            (
                (each.site, stretch.first, stretch.last, stretch.days, stretch.worst / _MINUTE)
                for each in partial
                for stretch in each.stretches
            ),
        )
        _sheet(
            book,
            "Execution days",
            {"Schedule": 24, "Start": 28, "Needed on": 13, "Weeks": 9, "Runs": 8, "For": 90},
            (
                (
                    name,
                    str(definitions.schedules[name]),
                    DAY_NAMES[day.weekday],
                    day.weeks,
                    not day.left_out,
                    day.why,
                )
                for name, days in execution_days(definitions, year).items()
                for day in days
            ),
        )
    return file.getvalue()


def _summary(book: Workbook, definitions: Definitions, coverage: Coverage, year: int) -> None:
    plan, totals = definitions.plan, coverage.totals
    sheet = book.add_worksheet("Summary")
    count = book.add_format({"num_format": "#,##0", "align": "left"})
    share = book.add_format({"num_format": "0.0%", "align": "left"})
    sheet.set_column(0, 0, 30, book.add_format({"bold": True}))
    sheet.set_column(1, 1, 44, count)
    sheet.write(0, 0, f"Coverage in {year}", book.add_format({"bold": True, "font_size": 16}))
    rows = [
        ("Share of site-days in full", totals.share, share),
        ("Full site-days", totals.full_days),
        ("Working site-days", totals.site_days),
        ("Share of user-days in full", totals.user_share, share),
        ("Budget", format_duration(plan.budget)),
        ("Runs may overlap", "yes" if plan.overlap else "no"),
        *(
            (f"Start: {name}", f"{each}, {each.week}")
            for name, each in definitions.schedules.items()
        ),
        ("Zone rules", f"tzdata {RULES_VERSION}"),
    ]
    for number, (label, *value) in enumerate(rows, 2):
        sheet.write(number, 0, label)
        sheet.write(number, 1, *value)


def _sites(definitions: Definitions, coverage: Coverage, worst: Mapping[str, timedelta]) -> Rows:
    counts = zip(coverage.working_days.tolist(), coverage.full_days.tolist(), strict=True)
    for (name, site), (working, full) in zip(coverage.sites.items(), counts, strict=True):
        yield (
            *(name, site.zone, site.region, format_week(site.workweek)),
            *(f"{definitions.deadline_of(site):%H:%M}", site.users, site.planned),
            *(working, full, full / working, worst.get(name, timedelta()) / _MINUTE),
        )


def _sheet(book: Workbook, name: str, widths: Mapping[str, int], rows: Rows) -> None:
    sheet = book.add_worksheet(name)
    share = book.add_format({"num_format": "0.0%"})
    for column, (heading, width) in enumerate(widths.items()):
        sheet.set_column(column, column, width, share if heading == "Share" else None)
    sheet.write_row(0, 0, widths, book.add_format({"bold": True, "bottom": 1}))
    last = 0
    for last, row in enumerate(rows, 1):
        for column, value in enumerate(row):
            # Plain `write` would make a formula or a link of a name that looks like one.
            write = sheet.write_string if isinstance(value, str) else sheet.write
            write(last, column, value)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, last, len(widths) - 1)
