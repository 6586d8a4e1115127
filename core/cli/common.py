"""What every command shares: the caller, and printing for people or for programs."""

import atexit
import dataclasses
import getpass
import json
from collections.abc import Iterable, Sequence
from datetime import date, time
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from core.services.access import Caller
    from core.store.workspace import Workspace

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def local_admin(*, create: bool = False) -> "Caller":
    from core.store.workspace import Workspace

    return admin_of(Workspace.open(create=create))


def admin_of(workspace: "Workspace") -> "Caller":
    """Whoever can open the workspace's folder is its admin."""
    from core.model.roles import Role
    from core.services.access import Caller

    atexit.register(workspace.close)  # which folds SQLite's log into its file
    return Caller(workspace, local_name(), Role.ADMIN)


def local_name() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        name = "unnamed"
    return f"{name} (command)"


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
