"""Which columns are likely to be a dataset's cursor or its slice column, by name and type."""

import re
from collections.abc import Sequence

from core.sources.survey.model import Kind, SourceTable

_WHEN = r"(at|on|when|date|time|stamp|dt|ts|utc|gmt)*"
# A creation time is never a cursor by itself, since dated deltas would miss every edit.
_CHANGED = (
    r"(last|date|time|dt|sys|system|row)*"
    rf"(modified|modification|modify|updated?|changed?|edited|mod|write){_WHEN}|mtime"
)
_CREATED = rf"(date|row)?(created?|creation|inserted|added){_WHEN}"
_TENANTS = ("slice", "tenant", "org(ani[sz]ation)?", "company", "account", "client", "customer")


def likely_cursor(table: SourceTable, among: Sequence[str] | None = None) -> str | None:
    """The timestamp that is named like the time of a row's last change.

    That is `updated_at` or `order_modified` in a table of orders, but not `password_changed_at`.
    With `among`, it is chosen from those columns, whatever their types.
    """
    names = table.of_kind(Kind.INSTANT, Kind.NAIVE_TIME) if among is None else among
    own_name = re.escape(_bare(table.name.rpartition(".")[2]).removesuffix("s"))
    return _first_match(names, [_CHANGED, f"{own_name}s?({_CHANGED})"])


def possible_cursor(names: Sequence[str]) -> str | None:
    """Make a looser guess at a cursor, for a form in which a person will review it."""
    return _first_match(names, [r".*(modif|updat|chang).*"])


def likely_creation_time(names: Sequence[str]) -> str | None:
    return _first_match(names, [_CREATED])


def likely_slice_column(names: Sequence[str]) -> str | None:
    return _first_match(names, [f"{word}(id|key|code)?" for word in _TENANTS])


def _first_match(names: Sequence[str], patterns: Sequence[str]) -> str | None:
    """Return the first name that matches, trying the patterns in order."""
    return next((n for pattern in patterns for n in names if re.fullmatch(pattern, _bare(n))), None)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
