"""Loading and writing workspace files."""

import json
import sys
import tomllib
from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, Yes, confirming, print_json, write_file
from core.model.json_schema import workspace_schema
from core.services import definitions
from core.services.access import local_admin
from core.services.definitions import Change
from core.text import counted

commands = typer.Typer(rich_markup_mode=None)

_SIGNS = {"add": "+", "change": "~", "remove": "-"}


@commands.command()
def apply(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE|FOLDER...")],
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove what the files leave out.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Change nothing, try connections, tables and SQL; exit 1 on a fault."
        ),
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Load definitions from TOML files and folders of them, all or nothing."""
    if check:
        _check(paths, prune=prune, as_json=as_json)
        return
    caller = local_admin(create=True)
    changes = confirming(
        lambda seen: definitions.apply(caller, paths, prune=prune, dry_run=dry_run, confirmed=seen),
        ask=not (yes or as_json),
    )
    if as_json:
        print_json({"applied": not dry_run, "changes": changes})
    else:
        _print_changes(changes, "Would apply" if dry_run else "Applied")


def _check(paths: list[Path], *, prune: bool, as_json: bool) -> None:
    from core.services import definition_check  # which loads the database drivers

    report = definition_check.check(local_admin(or_empty=True), paths, prune=prune)
    if as_json:
        print_json({"applied": False, "ok": not report.faults, **vars(report)})
    else:
        if report.changes or not report.faults:
            _print_changes(report.changes, "Would apply")
        for line in report.unchecked:
            typer.echo(f"Not checked: {line}")
        for line in report.faults:
            typer.echo(line, err=True)
        found = counted(len(report.faults), "fault") if report.faults else "no fault"
        typer.echo(f"The check found {found}.")
    if report.faults:
        raise typer.Exit(1)


def _print_changes(changes: list[Change], verb: str) -> None:
    for change in changes:
        typer.echo(f"{_SIGNS[change.action]} {change.place}")
        for key in change.after if change.action == "change" else ():
            for line in _difference(key, change.before[key], change.after[key]):
                typer.echo(f"    {line}")
        for effect in change.effects:
            typer.echo(f"    ! {effect}")
    typer.echo(f"{verb} {counted(len(changes), 'change')}." if changes else "Nothing to change.")


def _difference(key: str, before: object, after: object) -> Iterator[str]:
    if "\n" not in f"{before}{after}":
        yield f"{key}: {_shown(before)} -> {_shown(after)}"
        return
    yield f"{key}:"
    lines = unified_diff(str(before or "").splitlines(), str(after or "").splitlines(), n=2)
    for line in list(lines)[3:]:
        yield "    ..." if line.startswith("@@") else f"  {line[0]} {line[1:]}"


def _shown(value: object) -> str:
    """A key's value on one line, with lists and switches spelt as in a workspace file."""
    if value is None:
        return "default"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@commands.command()
def export(
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it here, in place of printing it.")
    ] = None,
    absolute: Annotated[
        bool, typer.Option("--absolute", help="Leave every path absolute.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the definitions as TOML, with secrets masked.

    Paths inside the current folder, or that of --output, are relative to it.
    """
    folder = None if absolute or as_json else output.resolve().parent if output else Path.cwd()
    text = definitions.export(local_admin(), folder and folder.resolve())
    if as_json and output:
        raise typer.BadParameter("--output writes TOML, so it does not go with --json.")
    if as_json:
        print_json(tomllib.loads(text))
    elif output:
        write_file(output, text.encode())
    else:
        sys.stdout.buffer.write(text.encode())  # TOML is UTF-8 whatever the console is


@commands.command()
def schema() -> None:
    """Print the workspace file's JSON Schema, for editors."""
    print_json(workspace_schema())
