"""The history of runs, and their logs."""

from typing import Annotated

import typer

from core.cli.common import AsJson, RunId, print_json, print_table
from core.model.definitions import named
from core.services import definitions, runs
from core.services.access import local_admin
from core.services.runs import Status
from core.timing.dates import show
from core.timing.durations import about

commands = typer.Typer(rich_markup_mode=None)


@commands.command("runs")
def list_runs(
    job: Annotated[str | None, typer.Option(metavar="J", help="Only this job's.")] = None,
    status: Annotated[
        str | None, typer.Option(metavar="S", help="Only those with this status.")
    ] = None,
    count: Annotated[int, typer.Option("-n", metavar="N", help="How many runs to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    caller = local_admin()
    wanted = named("status", {str(each): each for each in Status}, status) if status else None
    found = runs.history(caller, runs.RunFilter(job=job, status=wanted), limit=count)
    # A removed job keeps its history, so a name is wrong only if it has none.
    if job and not found and not runs.history(caller, runs.RunFilter(job=job), limit=1):
        named("job", definitions.current(caller).jobs, job)
    if as_json:
        print_json([runs.RunReport.of(each) for each in found])
    elif not found:
        typer.echo("There are no such runs." if job or status else "Nothing has run yet.")
    else:
        print_table(
            ["Run", "Job", "Status", "Started", "Took", "Rows", "Requested by"],
            (
                [
                    each.id,
                    each.job,
                    f"{each.status} x{each.skips}" if each.skips > 1 else each.status,
                    each.started_at and show(each.started_at, "UTC", seconds=True),
                    each.started_at
                    and each.finished_at
                    and about(each.finished_at - each.started_at),
                    None if each.rows is None else f"{each.rows:,}",
                    f"recovery of run {each.recovers}" if each.recovers else each.requested_by,
                ]
                for each in found
            ),
        )


@commands.command()
def log(
    run_id: RunId,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this step's lines.")
    ] = None,
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="Only lines that contain this text.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Print a run's log."""
    lines = runs.log(local_admin(), run_id, step, search=search)
    if as_json:
        print_json([{"at": line.at, "step": line.step, "text": line.text} for line in lines])
        return
    for line in lines:
        typer.echo(f"{line.at:%Y-%m-%d %H:%M:%S} UTC  {line.step or ''}  {line.text}")
