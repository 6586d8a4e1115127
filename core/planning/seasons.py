"""Seasons and clock changes, derived from the zone rules.

Only UTC offsets are read. The rules' daylight-saving flag misleads: Ireland's is set in winter.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from core.geo.geocode import city_in
from core.geo.zone_hints import biggest_first
from core.model.definitions import Definitions
from core.planning.change_effects import Move, moves
from core.planning.coverage import Coverage, coverage
from core.planning.site_days import dates
from core.planning.starts import LAST_YEAR, NO_RUN, instant, year_days
from core.text import listed
from core.timing.dates import zone_city
from core.timing.zones import clock_changes, local

UK, US, SOUTH = "Europe/London", "America/New_York", "Australia/Sydney"

_DAY, _WEEK, _YEAR = timedelta(days=1), timedelta(days=7), timedelta(days=366)


class Shift(NamedTuple):
    """A zone's clocks move `by` this much, and `day` is its first morning on the new time."""

    day: date
    zone: str
    by: timedelta


@dataclass(frozen=True)
class Season:
    """Days on which none of the clocks that matter changes. Both dates are inclusive."""

    name: str
    first: date
    last: date
    uk_summer: bool

    @property
    def typical_day(self) -> date:
        """A Wednesday near the middle if there is one, since nearly everybody works then."""
        middle = self.first + (self.last - self.first) / 2
        days = dates(self.first, self.last)
        return min(days, key=lambda day: (abs(day.weekday() - 2), abs(day - middle)))


class Effect(NamedTuple):
    """A site's shortfall from `day` on, and on the same weekday before the change."""

    site: str
    day: date
    before: timedelta
    after: timedelta
    once: bool  # only on the day of the change itself
    causes: tuple[Shift, ...]  # of its own clocks, or those of a schedule that serves it
    days: int  # how many working days it affects

    @property
    def harm(self) -> tuple[int, timedelta]:
        """For ranking: the full days that are lost, and then all the data that goes missing."""
        return 0 if self.before else self.days, abs(self.after - self.before) * self.days


@dataclass(frozen=True)
class ComingChange:
    """The clock changes of one weekend, and the sites whose shortfall they move, worst first."""

    shifts: tuple[Shift, ...]
    hurt: tuple[Effect, ...]
    helped: tuple[Effect, ...]

    @property
    def day(self) -> date:
        return self.shifts[0].day


def shifts(zones: Iterable[str], first: date, last: date) -> list[Shift]:
    """The zones' changes on those dates, both inclusive, in order."""
    return list(_timed_shifts(zones, first, last))


def seasons(definitions: Definitions, year: int) -> list[Season]:
    """The year, cut wherever the clocks change for a site, a schedule, the UK, US or south."""
    days = year_days(year)
    changes = shifts(_zones(definitions) | {UK, US, SOUTH}, days[1], days[-1])
    opening: dict[date, list[Shift]] = {days[0]: []}
    opening |= {day: list(some) for day, some in groupby(changes, lambda shift: shift.day)}
    ends = [day - _DAY for day in opening][1:] + days[-1:]
    found: list[Season] = []
    for first, last in zip(opening, ends, strict=True):
        uk, us, south = (_is_ahead(zone, first, changes) for zone in (UK, US, SOUTH))
        name = f"UK {'summer' if uk else 'winter'}"
        name += f", US {'summer' if us else 'winter'}" if us != uk else ""
        name += f", southern {'summer' if south else 'winter'}" if south == uk else ""
        if found and not {UK, US, SOUTH} & {shift.zone for shift in opening[first]}:
            name += f" ({_moves(opening[first])})"
        found.append(Season(name, first, last, uk))
    return found


def longest(among: Sequence[Season], *, uk_summer: bool) -> Season:
    return max(
        among, key=lambda season: (season.uk_summer == uk_summer, season.last - season.first)
    )


@lru_cache(maxsize=8)
def coming_changes(definitions: Definitions, today: date, days: int) -> list[ComingChange]:
    """The changes from today to `days` ahead that touch a site or a schedule, in order."""
    end = today + timedelta(days)
    # A year more is read, to see how long the last effects go on.
    first, last = today - 5 * _WEEK, min(end + _YEAR, date(LAST_YEAR, 12, 31))
    instants = _timed_shifts(_zones(definitions), first, last)
    weekends = _weekends(list(instants))
    effects: dict[tuple[Shift, ...], list[Effect]] = {
        each: [] for each in weekends if today <= each[-1].day and each[0].day <= end
    }
    if not effects:
        return []
    served = coverage(definitions, dates(first, last))
    schedule_zones = {schedule.zone for schedule in definitions.schedules.values()}
    by_row: dict[int, dict[tuple[Shift, ...], Effect]] = {}
    for (name, site), row in zip(served.sites.items(), served.rows.tolist(), strict=True):
        if row not in by_row:
            spans = _spans(weekends, instants, schedule_zones | {site.zone})
            found = zip(spans, moves(served.served, row, list(spans.values())), strict=True)
            by_row[row] = {
                weekend: _effect(definitions, served, name, row, weekend, move)
                for weekend, move in found
                if move and weekend in effects
            }
        for weekend, effect in by_row[row].items():
            effects[weekend].append(effect._replace(site=name))
    return [_change(weekend, own) for weekend, own in effects.items()]


def in_words(some: Sequence[Shift], definitions: Definitions) -> str:
    """`Clocks go forward in Tel Aviv on Friday 26 March, and in London on Sunday 28 March`."""
    parts, last_way = [], ""
    for (day, way), group in groupby(sorted(some, key=_day_and_way), _day_and_way):
        zones = biggest_first(shift.zone for shift in group)
        cities = listed(_city(zone, definitions) for zone in zones)
        verb = "" if way == last_way else f"{way} "
        parts.append(f"{verb}in {cities} on {day:%A} {day.day} {day:%B}")
        last_way = way
    return f"Clocks go {', and '.join(parts)}"


def _day_and_way(shift: Shift) -> tuple[date, str]:
    return shift.day, "forward" if shift.by > timedelta() else "back"


def _city(zone: str, definitions: Definitions) -> str:
    """The city of a site in the zone, which readers know better than the zone's own."""
    if all(schedule.zone != zone for schedule in definitions.schedules.values()):
        places = (s.city or name for name, s in definitions.sites.items() if s.zone == zone)
        if place := next((p for p in places if (c := city_in(p, zone)) and c.zone == zone), None):
            return place.partition(",")[0]
    return zone_city(zone)


def _zones(definitions: Definitions) -> set[str]:
    return {site.zone for site in definitions.sites.values()} | {
        schedule.zone for schedule in definitions.schedules.values()
    }


def _is_ahead(zone: str, day: date, changes: Sequence[Shift]) -> bool:
    own = [shift for shift in changes if shift.zone == zone]
    if past := [shift for shift in own if shift.day <= day]:
        return past[-1].by > timedelta()
    return bool(own) and own[0].by < timedelta()


def _moves(some: Sequence[Shift]) -> str:
    ways = {
        way: biggest_first(shift.zone for shift in some if _day_and_way(shift)[1] == way)
        for way in ("forward", "back")
    }
    return ", and ".join(
        f"{way} in {listed(map(zone_city, zones))}" for way, zones in ways.items() if zones
    )


def _timed_shifts(zones: Iterable[str], first: date, last: date) -> dict[Shift, int]:
    """The shifts in order, each with its instant in epoch seconds."""
    found = {}
    for zone in zones:
        for year in range((first - _DAY).year, (last + _DAY).year + 1):
            for at, before, after in clock_changes(zone, year):
                # Some zones go back at midnight, into the last hour of the day before.
                day = local(instant(at + 3 * 3600), zone).date()
                if first <= day <= last:
                    found[Shift(day, zone, timedelta(seconds=after - before))] = at
    return dict(sorted(found.items()))


def _weekends(changes: Sequence[Shift]) -> list[tuple[Shift, ...]]:
    """Group changes by weekend. Israel's Friday and Europe's Sunday count as one event."""
    found: list[list[Shift]] = []
    for shift in changes:
        if not found or shift.day - found[-1][-1].day > 2 * _DAY:
            found.append([])
        found[-1].append(shift)
    return [tuple(each) for each in found]


def _spans(
    weekends: Sequence[tuple[Shift, ...]], instants: Mapping[Shift, int], zones: set[str]
) -> dict[tuple[Shift, ...], tuple[int, int]]:
    """The weekends on which one of the zones changes, with the first and last such instant."""
    found = {}
    for weekend in weekends:
        if own := [instants[shift] for shift in weekend if shift.zone in zones]:
            found[weekend] = min(own), max(own)
    return found


def _effect(
    definitions: Definitions,
    served: Coverage,
    site: str,
    row: int,
    weekend: tuple[Shift, ...],
    move: Move,
) -> Effect:
    day = served.days[move.column]
    serving = set(served.served.schedule[row, [move.column - 7, move.column]].tolist()) - {NO_RUN}
    zones = {served.sites[site].zone}
    zones |= {definitions.schedules[served.schedules[each]].zone for each in serving}
    own = [shift for shift in weekend if shift.zone in zones]
    past = [shift for shift in own if shift.day <= day]
    # If neither the site's zone nor its schedule's changed, another schedule moved and now delays
    # the run that serves it.
    others = {schedule.zone for schedule in definitions.schedules.values()}
    causes = tuple(past or own or (shift for shift in weekend if shift.zone in others))
    before, after = timedelta(seconds=move.before), timedelta(seconds=move.after)
    return Effect(site, day, before, after, move.once, causes, move.days)


def _change(weekend: tuple[Shift, ...], effects: Sequence[Effect]) -> ComingChange:
    ranked = sorted(effects, key=lambda effect: effect.harm, reverse=True)
    return ComingChange(
        weekend,
        hurt=tuple(effect for effect in ranked if effect.after > effect.before),
        helped=tuple(effect for effect in ranked if effect.after < effect.before),
    )
