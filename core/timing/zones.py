"""Zone rules, from the tzdata package alone, and wall times turned into instants."""

import zoneinfo
from bisect import bisect_left
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import compress, count
from operator import ne
from typing import NamedTuple

import tzdata

# ZoneInfo prefers the system's files, which differ between machines.
zoneinfo.reset_tzpath(to=[])
zoneinfo.ZoneInfo.clear_cache()

RULES_VERSION: str = tzdata.IANA_VERSION

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86_400
# No zone has changed its clocks and changed them back within this long.
_PROBE_SECONDS = 3 * _DAY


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
    instant = _EPOCH + timedelta(seconds=epoch_seconds)
    return int((local(instant, zone).utcoffset() or timedelta()).total_seconds())


def year_start(year: int) -> int:
    """Epoch seconds at the start of a UTC year, kept inside what any zone's clock can show."""
    first, last = date(1, 1, 3), date(9999, 12, 29)
    day = last if year > 9999 else max(date(max(year, 1), 1, 1), first)
    return (day - date(1970, 1, 1)).days * _DAY


@cache
def clock_changes(zone: str, year: int) -> tuple[ClockChange, ...]:
    """The zone's changes after the start of a UTC year, up to and including its end."""
    first, end = year_start(year), year_start(year + 1)
    instants, walls = _probes(year)
    # Reading a wall time is far quicker than converting an instant, and is near enough to aim by.
    offsets = list(map(rules(zone).utcoffset, walls))
    near = (
        _change_within(
            zone, max(instants[probe] - _DAY, first), min(instants[probe + 1] + _DAY, end)
        )
        for probe in compress(count(), map(ne, offsets, offsets[1:]))
    )
    return tuple(filter(None, near))


@cache
def _probes(year: int) -> tuple[list[int], list[datetime]]:
    """Epoch seconds from a day before the year to a day after it, and each as a wall time."""
    first, last = year_start(year) - _DAY, year_start(year + 1) + _DAY
    instants = [*range(first, last, _PROBE_SECONDS), last]
    return instants, [(_EPOCH + timedelta(seconds=each)).replace(tzinfo=None) for each in instants]


def _change_within(zone: str, low: int, high: int) -> ClockChange | None:
    before, after = offset_at(zone, low), offset_at(zone, high)
    if before == after:
        return None
    at = low + bisect_left(range(low, high), True, key=lambda s: offset_at(zone, s) != before)
    return ClockChange(at, before, after)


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
