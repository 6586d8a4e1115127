"""Durations as written in the workspace file: 90s, 15m, 1h30m, 30d."""

import re
from datetime import timedelta

from core.errors import InputError

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
_LONGEST = timedelta(days=36_500)


def parse_duration(text: str) -> timedelta:
    cleaned = text.strip().lower()
    if not re.fullmatch(rf"(?:{_PART}\s*)+", cleaned):
        raise InputError(f"'{text}' is not a duration. Write it like 90s, 15m, 5h or 1h30m.")
    seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, cleaned))
    if seconds > _LONGEST.total_seconds():
        raise InputError(f"'{text}' is longer than 100 years.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The exact form that `parse_duration` reads back."""
    rest, parts = duration, []
    for unit in "dhm":
        count, rest = divmod(rest, timedelta(seconds=_UNITS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    if rest or not parts:
        parts.append(f"{rest.total_seconds():f}".rstrip("0").rstrip(".") + "s")
    return "".join(parts)


def about(duration: timedelta) -> str:
    """A rounded form for people: 0.4 s, 12 s, 3 min 5 s, 2 h 30 min, 4 d 1 h."""
    seconds = duration.total_seconds()
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f} s"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def in_minutes(duration: timedelta) -> str:
    """As `about`, but with no seconds once it is two minutes or more."""
    minutes = duration / timedelta(minutes=1)
    return about(duration if minutes < 2 else timedelta(minutes=round(minutes)))
