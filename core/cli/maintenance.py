"""Backing up, restoring and moving the workspace."""

import os
from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, print_json
from core.errors import InputError
from core.services import maintenance
from core.services.access import local_admin, local_name
from core.text import counted

commands = typer.Typer(rich_markup_mode=None)


@commands.command()
def backup(
    file: Path,
    no_packages: Annotated[
        bool, typer.Option("--no-packages", help="Leave packages out of the backup.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write the workspace to a zip file. Safe while bynine runs."""
    contents = maintenance.backup(local_admin(), file, with_packages=not no_packages)
    _report(f"Saved to {file}", contents, as_json)


@commands.command()
def restore(
    file: Path,
    take_over: Annotated[
        bool,
        typer.Option("--take-over", help="Replace the original: get its tables and destinations."),
    ] = False,
    copy: Annotated[
        bool,
        typer.Option(
            "--copy", help="For a test: leave its tables and destinations to the original."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a workspace from a backup, in a folder that has none."""
    if take_over and copy:
        raise InputError("Give either --take-over or --copy, not both.")
    purpose: maintenance.Purpose | None = "take_over" if take_over else "copy" if copy else None
    home, contents = maintenance.restore(file, by=local_name(), purpose=purpose)
    _report(f"Restored {'a copy ' if copy else ''}to {home}", contents, as_json)


@commands.command()
def move_store(as_json: AsJson = False) -> None:
    """Move the SQLite store to the empty PostgreSQL database in BYNINE_DATABASE_URL."""
    if not (url := os.environ.get("BYNINE_DATABASE_URL")):
        raise InputError("Set BYNINE_DATABASE_URL to an empty PostgreSQL database first.")
    rows = maintenance.move_store(local_admin(sqlite=True), url)
    if as_json:
        print_json({"rows": rows})
    else:
        typer.echo(f"Moved {rows:,} rows. Keep BYNINE_DATABASE_URL set from now on.")


def _report(opening: str, contents: maintenance.Contents, as_json: bool) -> None:
    if as_json:
        print_json(contents)
        return
    warehouse = "the DuckDB warehouse" if contents.has_warehouse else "no warehouse"
    packages = counted(contents.packages, "package")
    typer.echo(f"{opening}: the store, {warehouse} and {packages}.")
