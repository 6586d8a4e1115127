"""Reading the warehouse, and checking it against its sources."""

import json
from decimal import Decimal
from functools import partial
from typing import Annotated

import typer

from core.cli.common import AsJson, print_json, print_table
from core.services import warehouse
from core.services.access import local_admin
from core.services.warehouse import Value, Verification

commands = typer.Typer(rich_markup_mode=None)

_MAX_PRINTED = 40


@commands.command()
def verify(
    dataset: Annotated[
        str | None, typer.Argument(help="With none, every table and every step's series.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Write the rows that differ, and remove deleted ones.")
    ] = False,
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="The source really is empty: empty the table.")
    ] = False,
    allow_drop: Annotated[
        bool, typer.Option("--allow-drop", help="Let a repair remove over half of a table's rows.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare every value of a dataset's table, or of all copies, with the source."""
    result = warehouse.verify(
        local_admin(), dataset, repair=repair, allow_empty=allow_empty, allow_drop=allow_drop
    )
    if as_json:
        print_json(result)
    else:
        _print_verification(dataset, result)
    if not result.ok:
        raise typer.Exit(1)


@commands.command()
def sql(query: str, as_json: AsJson = False) -> None:
    """Read the warehouse. Instants are in UTC."""
    result = warehouse.query(local_admin(), query, on_wait=partial(typer.echo, err=True))
    if not as_json:
        print_table(result.names, ([_text(value) for value in row] for row in result.rows))
        return
    # Written by hand because `json` can give a decimal only as a string or a rounded float.
    keys = [json.dumps(name) for name in result.names]
    rows = (
        ", ".join(f"{key}: {_json(value)}" for key, value in zip(keys, row, strict=True))
        for row in result.rows
    )
    typer.echo("[" + ",".join(f"\n  {{{row}}}" for row in rows) + "\n]")


def _json(value: Value) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value)


def _text(value: Value) -> str:
    if isinstance(value, str):  # a line break or an escape code in the data stays visible text
        return "".join(each if each.isprintable() else repr(each)[1:-1] for each in value)
    return "NULL" if value is None else _json(value)


def _print_verification(dataset: str | None, result: Verification) -> None:
    typer.echo(result.sentence(dataset))
    if not (found := result.table()):
        return
    typer.echo()
    rows = ([*(row | {"Slice": _text(row["Slice"])}).values()] for row in found[:_MAX_PRINTED])
    print_table(list(found[0]), rows)
    if (more := len(found) + result.unlisted - _MAX_PRINTED) > 0:
        typer.echo(f"... and {more:,} more.")
    if any(not each.get("series") for each in result.differences):
        command = " ".join(filter(None, ["bynine verify", dataset, "--repair"]))
        typer.echo(f"\n`{command}` mends the tables.")
