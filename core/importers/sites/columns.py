"""What each column of a site list is called, and how its values are written."""

import re
from collections.abc import Callable

from core.errors import InputError
from core.files import TextTable, column_key
from core.geo.countries import country_code
from core.timing.dates import parse_wall_time
from core.timing.weeks import format_week, parse_week

TEMPLATE = """\
Name,Zone,City,Country,Region,Working week,Deadline,Users,Public holidays,Planned
Head office,Europe/London,London,GB,EMEA,Mon-Fri,08:00,250,yes,no
Cairo,,Cairo,Egypt,EMEA,,,40,,
Pune support,India Standard Time,Pune,India,APAC,Mon-Sat,,120,,
Portland,,"Portland, OR",US,Americas,,,15,,yes
"""

# Where a file has several names for one field, the earliest here is taken.
HEADERS = {
    "name": "site name, office name, site, office, branch name, branch, name, location name, "
    "location, store name, store",
    "zone": "iana zone, iana time zone, iana, tzid, time zone, time zone name, time zone id, "
    "zone name, windows time zone, local time zone, tz, tz name, zone, utc offset, offset",
    "city": "city, city name, town, town city, city town, location",
    "state": "state, province, state province, state code",
    "country": "country code, iso country code, iso country, iso, country, country name, "
    "country region",
    "region": "region, region name, business region, geo",
    "workweek": "work week, working week, working days, work days, business days, week days, days",
    "deadline": "deadline, ready by, needed by, due by, due, local deadline, sla",
    "users": "users, bi users, user count, number of users, no of users, number users, num users, "
    "headcount, employees, staff, people, seats",
    "holidays": "holidays, public holidays, bank holidays",
    "planned": "planned, is planned",
    "jobs": "jobs, job",
}
KNOWN = [
    spelling
    for names in HEADERS.values()
    for name in names.split(", ")
    for spelling in (name, name.replace(" ", ""))
]

_NOTHING = ("-", "–", "—", "n/a", "none", "tbc", "tbd")
_FLAGS = dict.fromkeys(("yes", "y", "true", "1", "x", "✓"), True)
_FLAGS |= dict.fromkeys(("no", "n", "false", "0"), False)


def positions(table: TextTable) -> dict[str, int]:
    """The column of each field that the file has. A note in brackets, as in `Deadline (local)`,
    is no part of a name."""
    keys = [column_key(re.sub(r"\(.*\)", "", name)).replace("_", "") for name in table.header]
    found = {}
    for field, names in HEADERS.items():
        if key := next((n for n in names.replace(" ", "").split(",") if n in keys), None):
            found[field] = keys.index(key)
    if "name" not in found and "city" not in found:
        raise InputError(
            f"No column names the sites. The file has: {', '.join(table.header)[:300]}. "
            "Call one column Name, Site, Office or City."
        )
    return found


def value(field: str, text: str) -> object:
    """A cell as the workspace file would have it, or None if it says nothing."""
    if not text or (text.lower() in _NOTHING and field != "name"):
        return None
    return _READERS.get(field, str)(text)


def _count(text: str) -> int:
    # A count is whole, so any mark before three digits separates thousands.
    if re.fullmatch(r"[1-9]\d{0,2}(?:(?:,\d\d)*[,. '’]\d{3})+", text):
        return int(re.sub(r"\D", "", text))
    if whole := re.fullmatch(r"\+?(\d{1,12})(?:[.,]0{0,2})?", text):
        return int(whole[1])
    raise InputError(f"'{text}' is not a whole number of users.")


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise InputError(f"'{text}' is not yes or no.")
    return _FLAGS[text.lower()]


def _deadline(text: str) -> str:
    # Some programs save a bare time on the day that spreadsheets count from.
    return f"{parse_wall_time(re.sub(r'^(1899-12-3[01]|1900-01-0[01])[ T]', '', text)):%H:%M}"


_READERS: dict[str, Callable[[str], object]] = {
    "country": country_code,
    "workweek": lambda text: format_week(parse_week(text)),
    "deadline": _deadline,
    "users": _count,
    "holidays": _flag,
    "planned": _flag,
    "jobs": lambda text: [name for name in re.split(r"\s*[,;]\s*", text) if name],
}
