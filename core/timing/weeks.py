"""Working weeks and public holidays. Weekdays count from Monday as 0."""

import re
from datetime import date
from functools import cache
from itertools import groupby

from core.errors import InputError

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
EVERY_DAY = frozenset(range(7))

_NAMED_WEEKS = {
    **dict.fromkeys(("daily", "every day", "everyday", "all week", "7 days", "24/7"), EVERY_DAY),
    **dict.fromkeys(("weekdays", "week days"), frozenset(range(5))),
}


@cache
def parse_week(text: str) -> frozenset[int]:
    """Read `M-F`, `Sunday to Thursday`, `Mon,Wed,Fri-Sat`, `weekdays` or `daily`."""
    cleaned = re.sub(
        r"\s*(?:[-–—]|\b(?:to|through|thru|till|until)\b)\s*", "-", text.strip().lower()
    )
    if cleaned in _NAMED_WEEKS:
        return _NAMED_WEEKS[cleaned]
    days: set[int] = set()
    for part in re.split(r"(?:[,;/&+\s]|\band\b)+", cleaned.replace(".", "")):
        first, _, last = part.partition("-")
        start, end = _weekday(first, text), _weekday(last or first, text)
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    return frozenset(days)


def format_week(days: frozenset[int]) -> str:
    """The shortest form that `parse_week` reads back."""
    # Start on a day that opens a run, so that Sun-Thu is not split at Monday.
    first = next((day for day in sorted(days) if (day - 1) % 7 not in days), 0)
    week = [(first + step) % 7 for step in range(7)]
    runs = [list(run) for working, run in groupby(week, days.__contains__) if working]
    return ",".join(
        "-".join(DAY_NAMES[day][:3] for day in dict.fromkeys((run[0], run[-1]))) for run in runs
    )


@cache
def country_week(country: str | None) -> frozenset[int]:
    """The country's usual working days; Monday to Friday where that is not known."""
    if country == "HK":  # the library counts Saturday, as the law does, but offices are closed
        return frozenset(range(5))
    import holidays

    try:
        # Some countries' weekends depend on the year, and are set only once a year is filled in.
        weekend = holidays.country_holidays(country or "", years=2026).weekend
    except NotImplementedError:
        return frozenset(range(5))
    return EVERY_DAY - weekend


@cache
def public_holidays(country: str, year: int) -> frozenset[date]:
    import holidays

    try:
        return frozenset(holidays.country_holidays(country, years=year))
    except NotImplementedError:
        raise InputError(f"No public holidays are known for the country '{country}'.") from None


def _weekday(word: str, whole: str) -> int:
    days = [day for day, name in enumerate(DAY_NAMES) if f"{name.lower()}s".startswith(word)]
    if len(days) == 1:  # M is Monday, but S could be either day
        return days[0]
    raise InputError(f"'{whole}' is not a set of weekdays. Write it like Mon-Fri or Mon,Wed,Fri.")
