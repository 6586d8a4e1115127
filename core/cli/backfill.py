"""The `backfill` command: running a job's steps again for a range of days."""

from typing import Annotated

import typer

from core.cli import jobs
from core.cli.common import AsJson
from core.services import backfills
from core.services.access import local_admin
from core.timing.dates import parse_date

commands = typer.Typer(rich_markup_mode=None)


@commands.command()
def backfill(
    job: jobs.Job,
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first GMT day.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last GMT day.")],
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STEP",
            help="Just this step or dbt model, and what builds on it. May be repeated.",
        ),
    ] = None,
    reason: Annotated[str, typer.Option(help="Kept with the run.")] = "",
    as_json: AsJson = False,
) -> None:
    """Run a job's sql, command and dbt steps for a range of days, and what builds on them."""
    caller = local_admin()
    today = caller.workspace.now().date()
    days = parse_date(first, today), parse_date(last, today)
    jobs.follow(caller, backfills.start(caller, job, *days, only or (), reason=reason).id, as_json)
