"""Extracting datasets into packages or the warehouse."""

from datetime import datetime
from typing import Annotated

import typer

from core.cli import extract_report
from core.cli.common import AsJson, TakeOver
from core.errors import InputError
from core.model.requests import ExtractRequest
from core.model.validation import validated
from core.services.access import local_admin
from core.timing.dates import parse_date, parse_instant

commands = typer.Typer(rich_markup_mode=None)


@commands.command()
def extract(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET...")],
    slices: Annotated[
        list[str] | None,
        typer.Option(
            "--slice", metavar="ID", help="Only this slice. May be repeated. Default: every slice."
        ),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Every row, with no time limit.")] = False,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="The first GMT day.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="The last GMT day, included.")
    ] = None,
    last_days: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="N whole GMT days, and one more of overlap."),
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="INSTANT", help="Count --last-days back from this instant."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="F", help="parquet (the default), csv, sqlite, xlsx or mdb."),
    ] = None,
    load: Annotated[
        bool, typer.Option("--load", help="Merge into the warehouse, and make no packages.")
    ] = False,
    allow_empty: Annotated[
        bool,
        typer.Option(
            "--allow-empty", help="The source really is empty: let a load empty the table."
        ),
    ] = False,
    allow_drop: Annotated[
        bool, typer.Option("--allow-drop", help="Let a load remove over half of a table's rows.")
    ] = False,
    rebuild: Annotated[
        bool,
        typer.Option("--rebuild", help="With --load --full: also remove marked and kept rows."),
    ] = False,
    take_over: TakeOver = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept in the history.")] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the window of rows that would be taken.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Extract datasets into a package for each slice. With no window it is a catch-up."""
    if load and format:
        raise InputError("Give --format for packages or --load for the warehouse, not both.")
    caller = local_admin()
    given = {
        "datasets": datasets,
        "slices": slices or (),
        "format": (format or "parquet").lower(),
        "load": load,
        "allow_empty": allow_empty,
        "allow_drop": allow_drop,
        "rebuild": rebuild,
        "take_over": take_over,
        **_window(caller.workspace.now(), full, first, last, last_days, as_of),
    }
    request = validated(ExtractRequest, given)
    if dry_run:
        extract_report.show_bounds(caller, request, as_json)
    elif not extract_report.run(caller, request, reason, as_json):
        raise typer.Exit(1)


def _window(
    now: datetime,
    full: bool,
    first: str | None,
    last: str | None,
    days: int | None,
    as_of: str | None,
) -> dict[str, object]:
    is_dated = first is not None or last is not None
    if full + is_dated + (days is not None) > 1:
        raise InputError("Give only one of --full, --from with --to, and --last-days.")
    if as_of is not None and days is None:
        raise InputError("--as-of goes with --last-days.")
    if days is not None:
        return {"kind": "last_days", "days": days, "as_of": as_of and parse_instant(as_of)}
    if not is_dated:
        return {"kind": "full" if full else "catch_up"}
    if first is None or last is None:
        raise InputError("Give both --from and --to. For one day, give the same date twice.")
    today = now.date()
    return {"kind": "dated", "first": parse_date(first, today), "last": parse_date(last, today)}
