"""The plan's starts, and their exports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, Year, print_json, write_file
from core.errors import InputError
from core.model.definitions import Definitions
from core.model.plan import Schedule
from core.planning.execution_days import ExecutionDay, execution_days, needed_week
from core.planning.exports.calendar import icalendar
from core.planning.exports.crontab import crontab as crontab_lines
from core.planning.starts import require_plan
from core.services import definitions
from core.services.access import local_admin
from core.text import counted
from core.timing.weeks import DAY_NAMES

commands = typer.Typer(rich_markup_mode=None)


@commands.command()
def schedules(
    year: Year = None,
    crontab: Annotated[bool, typer.Option("--crontab", help="Print crontab lines.")] = False,
    ical: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the starts as iCalendar.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The plan's starts, the weekdays that each must run, and why."""
    if crontab and as_json:
        raise InputError("Give --crontab or --json, not both.")
    caller = local_admin()
    current = require_plan(definitions.current(caller))
    year = caller.workspace.now().year if year is None else year
    if ical:
        write_file(ical, icalendar(current, year, caller.workspace.now()))
    if crontab:
        typer.echo(crontab_lines(current, year), nl=False)
    else:
        _print_schedules(current, execution_days(current, year), as_json)


def _print_schedules(
    definitions: Definitions, needed: Mapping[str, Sequence[ExecutionDay]], as_json: bool
) -> None:
    if as_json:
        print_json(
            [
                schedule_json(name, each)
                | {"needed": [_execution_day(day) for day in needed[name]]}
                for name, each in definitions.schedules.items()
            ]
        )
        return
    for name, each in definitions.schedules.items():
        typer.echo(f"{name}: {each}, {each.week}. Needed on {needed_week(needed[name])}.")
        for day in needed[name]:
            skipped = "DOES NOT RUN, but is needed " if day.left_out else ""
            weeks = counted(day.weeks, "week")
            typer.echo(f"  {DAY_NAMES[day.weekday]:<9}  {weeks:<8}  {skipped}for {day.why}")
        typer.echo()


def _execution_day(day: ExecutionDay) -> dict[str, object]:
    return {
        "weekday": DAY_NAMES[day.weekday],
        "weeks": day.weeks,
        "runs": not day.left_out,
        "for": [{"weekday": DAY_NAMES[r.weekday], "sites": r.sites} for r in day.reasons],
    }


def schedule_json(name: str, schedule: Schedule) -> dict[str, object]:
    return {
        "name": name,
        "at": f"{schedule.at:%H:%M}",
        "zone": schedule.zone,
        "days": schedule.week,
    }
