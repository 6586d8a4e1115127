"""Zone rules, from the tzdata package alone, and wall times turned into instants."""

import zoneinfo
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import NamedTuple

import tzdata

# ZoneInfo prefers the system's files, which differ between machines. This also binds pandas.
zoneinfo.reset_tzpath(to=[])
zoneinfo.ZoneInfo.clear_cache()

RULES_VERSION: str = tzdata.IANA_VERSION

# No zone has changed its clocks and changed them back within this long.
_PROBE_SECONDS = 3 * 86_400


class ClockChange(NamedTuple):
    """A change of UTC offset. All three are seconds; `at` counts from the epoch."""

    at: int
    before: int
    after: int


@cache
def rules(zone: str) -> zoneinfo.ZoneInfo:
    return zoneinfo.ZoneInfo(zone)


def local(instant: datetime, zone: str) -> datetime:
    """The instant on the zone's clock. For reading: do arithmetic and comparisons in UTC."""
    return instant.astimezone(rules(zone))


def offset_at(zone: str, epoch_seconds: int) -> int:
    instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=epoch_seconds)
    return int((local(instant, zone).utcoffset() or timedelta()).total_seconds())


def year_start(year: int) -> int:
    """Epoch seconds at the start of a UTC year, kept inside what any zone's clock can show."""
    first, last = date(1, 1, 3), date(9999, 12, 29)
    day = last if year > 9999 else max(date(max(year, 1), 1, 1), first)
    return (day - date(1970, 1, 1)).days * 86_400


@cache
def clock_changes(zone: str, year: int) -> tuple[ClockChange, ...]:
    """The zone's changes after the start of a UTC year, up to and including its end."""
    changes = []
    low, end = year_start(year), year_start(year + 1)
    before = offset_at(zone, low)
    while low < end:
        high = min(low + _PROBE_SECONDS, end)
        if offset_at(zone, high) != before:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset_at(zone, middle) == before else (low, middle)
            changes.append(ClockChange(high, before, offset_at(zone, high)))
            before = changes[-1].after
        low = high
    return tuple(changes)


def instant_at(day: date, at: time, zone: str) -> datetime:
    """The UTC instant of a wall time: the first if it repeats, the gap's end if it is skipped."""
    wall = datetime.combine(day, at)
    instant = wall.replace(tzinfo=rules(zone), fold=0).astimezone(UTC)
    if local(instant, zone).replace(tzinfo=None) == wall:
        return instant
    # A skipped time was read with the old offset, which lands just past the change.
    changes = clock_changes(zone, instant.year - 1) + clock_changes(zone, instant.year)
    return datetime.fromtimestamp(max(c.at for c in changes if c.at <= instant.timestamp()), UTC)


def day_start(day: date, zone: str) -> datetime:
    return instant_at(day, time(), zone)
