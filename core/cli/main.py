"""The `bynine` command. Only the module of the command that is run is imported."""

import argparse
import io
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from core import __version__
from core.cli import startup
from core.errors import ABANDONED_READ, BynineError, InputError

# Each command's module in this package, and its line in --help.
COMMANDS = {
    "demo": ("serve", "Start the dashboard and the engine on a sample workspace."),
    "up": ("serve", "Start the dashboard and the engine."),
    "worker": ("worker", "Run the engine alone."),
    "mirror": ("mirror", "Copy a whole database into the warehouse, and keep it equal."),
    "apply": ("definitions", "Load definitions from TOML files, all or nothing."),
    "export": ("definitions", "Print the definitions as TOML, with secrets masked."),
    "schema": ("definitions", "Print the workspace file's JSON Schema, for editors."),
    "sites": ("sites", "Import, list and rename offices."),
    "coverage": ("coverage", "What the plan promises each site, on a date or over a year."),
    "plan": ("planning", "Find the plan that serves the most days in full."),
    "admit": ("planning", "May a job this long follow the plan? Exits with 1 if not."),
    "schedules": ("schedules", "The plan's starts, the weekdays that each must run, and why."),
    "extract": ("extracts", "Extract datasets into a package for each slice."),
    "replay": ("replay", "Apply a series of packages to a database file."),
    "verify": ("warehouse", "Compare every value in the copies with their sources."),
    "sql": ("warehouse", "Read the warehouse."),
    "run": ("jobs", "Run a job now, and wait for it."),
    "rerun": ("jobs", "Do what a failed, crashed or cancelled run left undone."),
    "backfill": ("backfill", "Run a job's incremental steps again for a range of days."),
    "cancel": ("jobs", "Stop a queued or running run."),
    "runs": ("runs", "List runs, newest first."),
    "log": ("runs", "Print a run's log."),
    "next": ("jobs", "Show a job's coming starts."),
    "pause": ("jobs", "Stop a job's trigger from starting it."),
    "resume": ("jobs", "Let a paused job's trigger start it again."),
    "set-aside": ("set_aside", "List, dismiss or accept files that were not loaded."),
    "tables": ("tables", "Show every table's state and lineage, worst first."),
    "problems": ("tables", "Show what is wrong, by root cause. Exits with 1 if anything is."),
    "freshness": ("freshness", "Show what each site has, most in need first."),
    "record": ("external_runs", "Report a run that another scheduler made."),
    "import-runs": ("external_runs", "Import another scheduler's past runs from CSV or XLSX."),
    "on-time": ("freshness", "Show how often each site's promise was kept in a month."),
    "forecast": ("forecast", "Show each site's chance of being on time, lowest first."),
    "why": ("forecast", "Say why a day went as it did, and what would have saved it."),
    "runtimes": ("forecast", "Show how long jobs take, and when a growing one will not fit."),
    "test-alert": ("doctor", "Send a test message to an alert channel."),
    "users": ("accounts", "Add, list and remove accounts, and set passwords."),
    "tokens": ("accounts", "Make, list and revoke API tokens."),
    "doctor": ("doctor", "Check the store, connections, warehouse, workers and plan."),
    "backup": ("maintenance", "Write the workspace to a zip file."),
    "restore": ("maintenance", "Make a new workspace from a backup."),
    "move-store": ("maintenance", "Move the SQLite store to PostgreSQL."),
}


class _LazyCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return get_group(import_module(f"core.cli.{COMMANDS[name][0]}").commands).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


class _LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _LazyCommands()
        super().__init__(**options)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in COMMANDS.items()])


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"bynine {__version__}")
        raise typer.Exit


@app.callback()
def options(
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The workspace. Default: BYNINE_HOME, else your data folder."
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """All of yesterday's data, in every office, by 09:00 local time."""


def main() -> None:
    try:
        _run()
    except SystemExit as end:
        # A driver thread that is still waiting on a dead server would keep the process from
        # exiting.
        if any(thread.name == ABANDONED_READ for thread in threading.enumerate()):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(end.code if isinstance(end.code, int) else int(end.code is not None))
        raise


def _run() -> None:
    # Taken out here so that --home works before or after any command.
    parser = argparse.ArgumentParser("bynine", add_help=False, allow_abbrev=False)
    parser.add_argument("--home")
    known, rest = parser.parse_known_args()
    startup.tune(rest[0] if rest else "")
    if known.home:
        os.environ["BYNINE_HOME"] = known.home
    startup.use_utf8_in_pipes()
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(rest, prog_name="bynine")
    except (BynineError, OSError) as error:
        typer.echo(str(error), err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if os.environ.get("BYNINE_DEBUG"):
            raise
        # The message is not shown, since it may hold unmasked secrets.
        kind = type(error).__name__
        typer.echo(f"Internal error ({kind}). BYNINE_DEBUG=1 shows where.", err=True)
        sys.exit(1)
