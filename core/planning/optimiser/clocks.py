"""The clocks that starts may follow.

Zones that change their clocks on the same dates offer almost the same starts, so one zone stands
for each pattern of changes. UTC stands for all the zones that never change.
"""

from collections import Counter
from datetime import date, timedelta
from functools import lru_cache

from core.geo.zone_hints import biggest_first
from core.model.definitions import Definitions
from core.planning.seasons import shifts
from core.planning.starts import year_days

Pattern = tuple[tuple[date, timedelta], ...]


def default_zones(definitions: Definitions, year: int) -> list[str]:
    """UTC, the plan's own zones, and then a site's zone for each other pattern.

    The patterns with the most users come first, and each has its zone with the most users.
    """
    users: Counter[str] = Counter()
    for site in definitions.sites.values():
        users[site.zone] += site.users or 1
    by_pattern: dict[Pattern, list[str]] = {}
    for zone in sorted(biggest_first(users), key=lambda each: -users[each]):
        by_pattern.setdefault(_pattern(zone, year), []).append(zone)
    own = dict.fromkeys(["UTC", *(schedule.zone for schedule in definitions.schedules.values())])
    for zone in own:
        by_pattern.pop(_pattern(zone, year), None)
    others = sorted(by_pattern.values(), key=lambda zones: -sum(users[each] for each in zones))
    return [*own, *(zones[0] for zones in others)]


@lru_cache(maxsize=2048)
def _pattern(zone: str, year: int) -> Pattern:
    days = year_days(year)
    return tuple((shift.day, shift.by) for shift in shifts([zone], days[0], days[-1]))
