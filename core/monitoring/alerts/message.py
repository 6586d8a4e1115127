"""Any number of alerts as one short message."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from core.model.alerts import AlertKind
from core.store.alerts import Alert
from core.text import listed

# Title and body together. Chat services take about 2,000, also behind a plain webhook.
MAX_LENGTH = 1800

_MAX_PARAGRAPHS = 8
_LEAST_PARAGRAPH = 300  # with less room for each, fewer are shown
_FOOTER_ROOM = 50
_MAX_NAMED = 5

# The headline's words for one subject, and for several.
_WORDS = {
    AlertKind.LATE: ("is late", "sites are late"),
    AlertKind.AT_RISK: ("is at risk", "sites are at risk"),
    AlertKind.FAILED: ("failed", "jobs failed"),
    AlertKind.LOST: ("has lost tables", "warehouses have lost tables"),
    AlertKind.SOURCE_BEHIND: ("is out of date", "sources are out of date"),
    AlertKind.NOTICE: ("has a notice", "notices"),
    AlertKind.RESTORED: ("has its tables again", "warehouses have their tables again"),
    AlertKind.SOURCE_RECOVERED: ("is no longer behind", "sources are no longer behind"),
    AlertKind.NEVER_STARTED: ("never started", "jobs never started"),
    AlertKind.OVER_BUDGET: ("is over budget", "jobs are over budget"),
    AlertKind.SET_ASIDE: ("set a file aside", "steps set files aside"),
    AlertKind.DELIVERY_BEHIND: ("is behind", "deliveries are behind"),
    AlertKind.DRIFT: ("differed from its source", "tables differed from their sources"),
    AlertKind.CLOCK_CHANGE: ("will lose its full day", "sites will lose their full day"),
    AlertKind.ZONE_RULES: (
        "loses full days to new zone rules",
        "sites lose days to new zone rules",
    ),
    AlertKind.RECOVERED: ("has recovered", "sites have recovered"),
    AlertKind.JOB_RECOVERED: ("has recovered", "jobs have recovered"),
    AlertKind.DELIVERY_RECOVERED: ("has caught up", "deliveries have caught up"),
}
_GOOD_NEWS = {
    AlertKind.RECOVERED,
    AlertKind.JOB_RECOVERED,
    AlertKind.RESTORED,
    AlertKind.SOURCE_RECOVERED,
    AlertKind.DELIVERY_RECOVERED,
}


class Message(NamedTuple):
    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"]


def digest(alerts: Sequence[Alert], most: int = MAX_LENGTH) -> Message:
    """One message for all the alerts, worst first, in at most `most` characters.

    Subjects whose alerts have the same kind and text share a paragraph.
    """
    subjects: dict[AlertKind, dict[str, None]] = {kind: {} for kind in AlertKind}
    groups: dict[tuple[AlertKind, str], list[str]] = defaultdict(list)
    for alert in alerts:
        subjects[alert.kind][alert.subject] = None
        groups[alert.kind, alert.text].append(alert.subject)
    headlines = [
        f"{next(iter(names))} {_WORDS[kind][0]}"
        if len(names) == 1
        else f"{len(names):,} {_WORDS[kind][1]}"
        for kind, names in subjects.items()
        if names
    ]
    title = _cut(f"bynine: {', '.join(headlines)}", min(most // 3, 200))
    room = most - len(title) - (_FOOTER_ROOM if len(groups) > 1 else 0)
    every = {
        (kind, text): f"{_label(kind)}: {listed(names, _MAX_NAMED)}. {text}"
        for (kind, text), names in groups.items()
    }
    shown = _chosen(every, room)
    paragraphs = _fitted([every[group] for group in shown], room)
    if rest := len(alerts) - sum(len(groups[group]) for group in shown):
        paragraphs.append(f"And {rest:,} more. The dashboard has them all.")
    kinds = {alert.kind for alert in alerts}
    is_bad = kinds & {AlertKind.LATE, AlertKind.FAILED, AlertKind.LOST}
    return Message(
        title,
        "\n\n".join(paragraphs),
        "failure" if is_bad else "success" if kinds <= _GOOD_NEWS else "warning",
    )


def _chosen(groups: Mapping[tuple[AlertKind, str], str], room: int) -> list[tuple[AlertKind, str]]:
    """Pick paragraphs from each kind in turn, so that many late sites do not hide their cause."""
    seen: Counter[AlertKind] = Counter()
    turns = {}
    for group in groups:
        seen[group[0]] += 1
        turns[group] = seen[group[0]]
    first = sorted(groups, key=turns.__getitem__)[:_MAX_PARAGRAPHS]
    while first[1:] and sum(min(len(groups[g]), _LEAST_PARAGRAPH) + 2 for g in first) > room:
        first.pop()
    return sorted(first, key=lambda group: list(AlertKind).index(group[0]))


def _fitted(paragraphs: list[str], room: int) -> list[str]:
    """Shorten paragraphs to fit. Short ones stay whole, and long ones share what is left."""
    fitted = list(paragraphs)
    by_length = sorted(range(len(fitted)), key=lambda place: len(fitted[place]))
    for done, place in enumerate(by_length):
        fitted[place] = _cut(fitted[place], room // (len(fitted) - done) - 2)
        room -= len(fitted[place]) + 2
    return fitted


def _cut(text: str, most: int) -> str:
    """Shorten the text, but keep its last line, which says where to read the rest."""
    if len(text) <= most:
        return text
    _, newline, last = text.rpartition("\n")
    end = f" ...\n{last}" if newline and len(last) < most // 2 else " ..."
    return text[: max(most - len(end), 0)].rstrip() + end


def _label(kind: AlertKind) -> str:
    return kind.replace("_", " ").capitalize()
