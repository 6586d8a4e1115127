"""What commands share: options, and printing for people or for programs."""

import dataclasses
import json
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date, time
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from core.errors import UnconfirmedError

T = TypeVar("T")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Year = Annotated[int | None, typer.Option(metavar="Y", help="Default: this year.")]
Yes = Annotated[
    bool, typer.Option("--yes", help="Do not ask before a change that affects other things.")
]
TakeOver = Annotated[
    bool,
    typer.Option("--take-over", help="Let this workspace own others' tables and destinations."),
]
RunId = Annotated[int, typer.Argument(metavar="RUN", help="Its number, as `bynine runs` shows.")]


def confirming(change: Callable[[Collection[str] | None], T], *, ask: bool) -> T:
    """At a terminal, show a change's effects and ask first. A script is never asked."""
    confirmed: Collection[str] | None = () if ask and _is_terminal() else None
    while True:
        try:
            return change(confirmed)
        except UnconfirmedError as error:
            typer.confirm(f"{error}\nGo ahead?", abort=True)
            confirmed = error.problems


def _is_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def write_file(path: Path, content: bytes) -> None:
    """Write the file that a command was asked for, and make its folder if that is missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2, default=_plain))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, never wrapped or cut, so that they can be piped."""
    lines = [list(headings), *(["" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    typer.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def _plain(value: object) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return str(value)
