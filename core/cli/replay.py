"""The recipient's command, which needs no workspace."""

from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, print_json
from core.packages import replay as packages
from core.text import counted

commands = typer.Typer(rich_markup_mode=None)


@commands.command()
def replay(
    place: Annotated[
        str, typer.Argument(metavar="FOLDER|URL|env:NAME", help="One slice's packages.")
    ],
    into: Annotated[Path, typer.Option(metavar="FILE", help="A .duckdb or .sqlite file.")],
    series: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The series to apply, if the folder has several."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Apply a series of packages to a database file. Safe to repeat."""
    done = packages.replay(place, into, series)
    for table in done.removed_tables:
        typer.echo(f"A full package lacks some rows that you had. They are in {table}.", err=True)
    if as_json:
        print_json({"applied": done.applied, "sequence": done.sequence})
    else:
        applied = f"Applied {counted(done.applied, 'package')}" if done.applied else "Nothing new"
        typer.echo(f"{applied}. {into} is at package {done.sequence}.")
