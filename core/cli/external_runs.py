"""Runs that another scheduler made."""

from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, print_json
from core.errors import InputError
from core.services import external_runs
from core.services.access import local_admin
from core.timing.dates import parse_instant

commands = typer.Typer(rich_markup_mode=None)


@commands.command()
def record(
    job: str,
    started: Annotated[
        str, typer.Option(metavar="INSTANT", help="When the run began, with an offset or Z.")
    ],
    finished: Annotated[
        str | None,
        typer.Option(metavar="INSTANT", help="When it ended. Needed, except with --remove."),
    ] = None,
    through: Annotated[
        str | None, typer.Option(metavar="INSTANT", help="Data-through. Default: the start.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="The run failed.")] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Take back the run that has this start.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Report a run that another scheduler made, or take one back."""
    began, reached = parse_instant(started), None if through is None else parse_instant(through)
    if remove:
        _print(external_runs.remove(local_admin(), job, began, reached), as_json, dry_run=False)
        return
    if finished is None:
        raise InputError("Give --finished, or --remove to take back the run with that start.")
    run = external_runs.record(local_admin(), job, began, parse_instant(finished), reached, failed)
    if as_json:
        print_json({"run": run.id, "status": run.status})
    else:
        typer.echo(f"Recorded run {run.id} of {run.job} as {run.status}.")


@commands.command("import-runs")
def import_runs(
    file: Path,
    job: Annotated[str | None, typer.Option(help="The job, if the file has no job column.")] = None,
    zone: Annotated[str | None, typer.Option(help="The zone of times with no offset.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the file.")] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Take back the file's runs. Give the same --zone.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Import another scheduler's past runs from CSV or XLSX, all or nothing."""
    apply = external_runs.remove_file if remove else external_runs.import_file
    done = apply(local_admin(), file.name, file, job=job, zone=zone, dry_run=dry_run)
    _print(done, as_json, dry_run=dry_run)


def _print(
    done: external_runs.Imported | external_runs.Removed, as_json: bool, *, dry_run: bool
) -> None:
    if as_json:
        print_json(done)
    else:
        typer.echo(done.summary + (" That was a dry run: nothing was saved." if dry_run else ""))
