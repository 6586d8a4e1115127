"""One colour and one word for each status, on every page. The colours are Okabe and Ito's."""

from typing import NamedTuple


class StatusStyle(NamedTuple):
    colour: str  # for charts
    badge: str  # Streamlit's name for the nearest theme colour
    mark: str  # a shape, so that colour is never the only sign


GOOD = StatusStyle("#009E73", "green", "✓")
SHORT = StatusStyle("#E69F00", "yellow", "◐")
RISKY = StatusStyle("#CC79A7", "violet", "▲")
BAD = StatusStyle("#D55E00", "red", "✕")
BUSY = StatusStyle("#0072B2", "blue", "◔")
QUIET = StatusStyle("#9AA5B1", "gray", "–")

_LOOKS = {
    **dict.fromkeys(
        (
            "full",
            "ready",
            "succeeded",
            "delivered",
            "ok",
            "alive",
            "done",
            "live",
            "reused",
            "passed",
        ),
        GOOD,
    ),
    **dict.fromkeys(
        ("partial", "awaiting_approval", "warning", "waiting", "retrying", "stale"), SHORT
    ),
    **dict.fromkeys(("late", "failed", "crashed", "missing", "dead", "lost", "blocked"), BAD),
    **dict.fromkeys(("pending", "running", "queued", "repeating"), BUSY),
    "at_risk": RISKY,
    "accepted": StatusStyle("#56B4E9", "blue", "◐"),
}
_WORDS = {"ok": "OK", "never": "Never built"}


def look(status: str) -> StatusStyle:
    return _LOOKS.get(status, QUIET)


def word(status: str) -> str:
    return _WORDS.get(status) or status.replace("_", " ").capitalize()


def label(status: str) -> str:
    """Return the status's mark and word, for table cells and legends."""
    return f"{look(status).mark} {word(status)}"


def badge(status: str) -> str:
    """Return the status as a Markdown badge."""
    return f":{look(status).badge}-badge[{label(status)}]"
