"""What a cell of a list can hold besides plain text: a status, a link, a number or a picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pages.widgets import navigation, viewer
from pages.widgets import status as statuses

_MAX_JOBS = 3


@dataclass(frozen=True)
class Cell:
    """Text, and how it is shown. `look` is read by lists.js."""

    text: str
    look: dict[str, object] = field(default_factory=dict)
    order: float | None = None  # what it is sorted by, where its text would sort wrongly


def status(state: str, text: str | None = None) -> Cell:
    """A badge in the status's colour, with its mark and its word, or `text` for the word."""
    look = statuses.look(state)
    return Cell(f"{look.mark} {text or statuses.word(state)}", {"badge": look.badge})


def link(text: object, page: str, /, **query: object) -> Cell:
    """Opens one of our pages, in the same tab and session."""
    return Cell(str(text), {"url": navigation.page_url(page, **query), "isPage": True})


def square(state: str, text: str, page: str, /, **query: object) -> Cell:
    """A link that shows only a status's colour and mark. `text` is its tooltip, and is read out."""
    look = statuses.look(state)
    square = {"colour": look.badge, "mark": look.mark}
    return Cell(text, link(text, page, **query).look | {"square": square})


def choice(text: object, /, **query: object) -> Cell:
    """Stays on this page, and sets these values in its address. Other values there are kept."""
    return Cell(str(text), {"query": {name: str(value) for name, value in query.items()}})


def download(text: str, path: str) -> Cell:
    """A link to one of our routes that answers with a file."""
    return Cell(text, {"url": viewer.url(path)})


def run(run_id: int | None) -> Cell | None:
    return None if run_id is None else link(run_id, "history", run=run_id)


def job(name: str) -> Cell:
    return link(name, "jobs", job=name)


def jobs(names: Sequence[str]) -> list[Cell]:
    """Links to the first few, and a count of the others."""
    more = len(names) - _MAX_JOBS
    return [*map(job, names[:_MAX_JOBS]), *([Cell(f"{more:,} more")] if more > 0 else [])]


def table(name: str) -> Cell:
    return link(name, "tables", table=name)


def number(value: float | None, text: str | None = None) -> Cell | None:
    """Aligned to the right. `text` is for a number with a unit or a sign, such as "3 min"."""
    if value is None:
        return None
    return Cell(f"{value:,}" if text is None else text, {"isNumber": True}, value)


def share(percent: int) -> Cell:
    """A percentage, with a bar beside it."""
    return Cell(f"{percent}%", {"percent": percent, "isNumber": True}, percent)


def parts(value: object) -> list[Cell]:
    """Any value of a row, as the cells to draw side by side. None and "" are empty."""
    if value is None or value == "":
        return []
    if isinstance(value, Cell):
        return [value] if value.text else []
    if isinstance(value, list | tuple):
        return [part for each in value for part in parts(each)]
    if isinstance(value, int) and not isinstance(value, bool):
        return parts(number(value))
    return [Cell(str(value))]
