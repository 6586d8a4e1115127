"""The words that the Extracts page uses for kinds, formats, slices, dates and sizes."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta

from core.model.requests import ExtractKind, ExtractRequest
from core.model.sources import Format, Slice
from core.text import counted
from core.timing.dates import show
from core.timing.windows import last_days

KINDS = {
    ExtractKind.FULL: "Full",
    ExtractKind.DATED: "Dated delta",
    ExtractKind.LAST_DAYS: "Last N days",
    ExtractKind.CATCH_UP: "Catch-up",
}
FORMATS = {
    Format.PARQUET: "Parquet",
    Format.CSV: "CSV",
    Format.SQLITE: "SQLite",
    Format.XLSX: "Excel",
    Format.MDB: "Access",
}


def slice_name(id: str, slices: Mapping[str, Slice]) -> str:
    name = slices[id].name if id in slices else None
    return f"{name} ({id})" if name else f"Slice {id}"


def days(start: datetime, end: datetime) -> str:
    """The GMT days from `start` up to, but not including, `end`."""
    return date_range(start.date(), (end - timedelta(microseconds=1)).date())


def date_range(first: date, last: date) -> str:
    """Such as "1 Mar to 9 Mar 2025". Both days are included."""
    final = f"{last.day} {last:%b} {last.year}"
    if first == last:
        return final
    year = "" if first.year == last.year else f" {first.year}"
    return f"{first.day} {first:%b}{year} to {final}"


def asked_for(request: ExtractRequest) -> str:
    """The days that a request is for, or its kind if it names no days."""
    if request.first and request.last:
        return f"{date_range(request.first, request.last)} GMT"
    if request.days and request.as_of:
        window = last_days(request.days, request.as_of)
        return f"{days(window.start, window.end)} GMT"
    return f"Last {counted(request.days, 'day')}" if request.days else KINDS[request.kind]


def package_contents(start: datetime | None, end: datetime | None) -> str:
    """Which rows a package holds, from its window. A full package has no start."""
    if start is None:
        return "Full"
    return f"{days(start, end)} GMT" if end else f"Since {show(start, 'GMT')}"


def size(count: int) -> str:
    for unit, factor in (("GB", 10**9), ("MB", 10**6)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{max(count // 1000, 1)} kB"
