"""Dates, wall times and instants as people type them. Ambiguity is refused, never guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta

from core.errors import InputError
from core.timing import day_order
from core.timing.zones import instant_at, local

_RELATIVE = {"yesterday": -1, "today": 0, "tomorrow": 1}
_NUMERIC = re.compile(r"(?<![\d:])(?<!\d{4}\W)(\d\d?)[^\w:]+(\d\d?)[^\w:]+(\d{4})(?!\d)")
_OFFSET = re.compile(r"(?<=[\dm])\s*(?:z|(?:utc|gmt)?\s*([+-])(\d\d?):?(\d\d)?|utc|gmt)$", re.I)
_SHOWN_IN_UTC = re.compile(r"\b[A-Z][a-z]{2} (\d\d? [A-Z][a-z]{2} \d{4} \d\d:\d\d)(:\d\d)? UTC\b")


class NoOffsetError(InputError):
    """A time has no offset, and no zone was given to read it in."""


def parse_date(text: str, today: date | None = None) -> date:
    """Read 2025-03-09, 9 March 2025 or 25/03/2025; given `today`, also `yesterday`."""
    word = text.strip().lower()
    if today and word in _RELATIVE:
        return today + timedelta(_RELATIVE[word])
    moment = _parse_naive(text)
    if moment.time() != time():
        raise InputError(f"'{text}' has a time of day. Give a date alone, such as 2025-03-09.")
    return moment.date()


def parse_wall_time(text: str) -> time:
    """Read 09:00, 9:00, 9.30 or 9am."""
    match = re.fullmatch(r"(\d\d?)(?:[:.h](\d\d)(?::00)?)?\s*([ap]m)?", text.strip().lower())
    if match and (match[2] or match[3]):
        hour, minute = int(match[1]), int(match[2] or 0)
        if match[3] and 1 <= hour <= 12 and minute < 60:
            return time(hour % 12 + (12 if match[3] == "pm" else 0), minute)
        if not match[3] and hour < 24 and minute < 60:
            return time(hour, minute)
    raise InputError(f"'{text}' is not a time of day. Write it like 09:00.")


def parse_instant(text: str, zone: str | None = None) -> datetime:
    """Read a date and time as UTC. One with no offset is in `zone`, or refused without it."""
    text = text.strip()
    # Read here because dateutil takes UTC+3 to mean -03:00.
    match = _OFFSET.search(text)
    if match and re.search(r":|[ap]m|\dT\d", text[: match.start()], re.I):
        hours, minutes = int(match[2] or 0), int(match[3] or 0)
        if hours > 18 or minutes > 59:
            raise InputError(f"'{text}' has an offset that no zone uses.")
        offset = timedelta(hours=hours, minutes=minutes) * (-1 if match[1] == "-" else 1)
        return _parse_naive(text[: match.start()]).replace(tzinfo=UTC) - offset
    moment = _parse_naive(text)
    if zone is None:
        raise NoOffsetError(
            f"'{text}' has no offset. Write it like 2025-03-09T16:00+01:00 or ...Z."
        )
    return instant_at(moment.date(), moment.time(), zone)


def day_orders(texts: Iterable[str]) -> list[day_order.DayOrder]:
    """The orders of day and month that fit every text. One 25/07/2025 settles it."""
    return day_order.fitting("/".join(parts) for text in texts for parts in _NUMERIC.findall(text))


def in_order(text: str, order: day_order.DayOrder) -> str:
    """The text with its 06/07/2025 spelt as an ISO date."""
    return _NUMERIC.sub(lambda match: day_order.to_iso("/".join(match.groups()), order), text)


def show(instant: datetime, zone: str, *, seconds: bool = False) -> str:
    """An instant for people, with its zone: `Mon 10 Mar 2025 09:00 Singapore`."""
    moment = local(instant, zone)
    clock = f"{moment:%H:%M:%S}" if seconds else f"{moment:%H:%M}"
    return f"{moment:%a} {moment.day} {moment:%b %Y} {clock} {zone_city(zone)}"


def shown_in(text: str, zone: str) -> str:
    """A stored sentence, with each instant that `show` wrote in UTC moved to the reader's zone."""

    def moved(found: re.Match[str]) -> str:
        try:
            at = datetime.strptime(f"{found[1]}{found[2] or ':00'} +0000", "%d %b %Y %H:%M:%S %z")
            return show(at, zone, seconds=bool(found[2]))
        except (ValueError, OverflowError):  # a program's output that only looks like a time
            return found[0]

    return _SHOWN_IN_UTC.sub(moved, text)


def with_site_name(text: str, site: str, zone: str) -> str:
    """A text about one site, with its times named after the site instead of its zone's city.

    For the site Islamabad, `09:00 Karachi time` becomes `09:00 Islamabad time`. This is done to
    the finished text because sites in one zone share their sentences, and some are stored.
    """
    city = zone_city(zone)
    if city == site:
        return text
    # The longer name is tried first, so that doing this twice cannot give "Karachi North North".
    names = "|".join(map(re.escape, sorted([city, site], key=len, reverse=True)))
    return re.sub(rf"(?<=\d:\d\d )(?:{names})(?!\w)", lambda _: site, text)


def zone_city(zone: str) -> str:
    return zone if zone.startswith("Etc/") else zone.rpartition("/")[2].replace("_", " ")


def zone_label(zone: str) -> str:
    """A zone as a caption or an axis names it: `Berlin time`, but plain `UTC`."""
    return zone if zone == "UTC" else f"{zone_city(zone)} time"


def _parse_naive(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = _parse_loosely(text)
    if moment.tzinfo or not 1 < moment.year < 9999:
        raise _not_a_date(text)
    return moment


def _parse_loosely(text: str) -> datetime:
    from dateutil import parser

    def no_zone_names(name: str | None, _offset: int | None) -> None:
        if name:
            raise ValueError(name)

    def read(spelt: str, filler: int) -> datetime:
        default = datetime.combine(date(2000 + filler, filler, filler), time())
        return parser.parse(spelt, default=default, tzinfos=no_zone_names)

    # dateutil would guess an order, so it sees only a year first or a month by name.
    spelt = [in_order(text, order) for order in day_orders([text])]
    if not spelt or not re.search(r"(?i)\d{4}\W*\d\d?\W*\d|[a-z]{3}.*\d{4}|\d{4}.[a-z]", spelt[0]):
        raise _not_a_date(text)
    try:
        first, last, refilled = read(spelt[0], 1), read(spelt[-1], 1), read(spelt[0], 3)
    except (ValueError, OverflowError):
        raise _not_a_date(text) from None
    if first != refilled:
        raise _not_a_date(text)
    if first != last:
        raise InputError(
            f"'{text}' could be {first.day} {first:%B} or {last.day} {last:%B}. "
            f"Write it as {first:%Y-%m-%d} or {last:%Y-%m-%d}."
        )
    return first


def _not_a_date(text: str) -> InputError:
    return InputError(f"'{text}' is not a date. Write it like 2025-03-09 or 9 March 2025.")
