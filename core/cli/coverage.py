"""What the plan promises each site."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, print_json, print_table, write_file
from core.errors import InputError
from core.planning.coverage import Totals
from core.planning.exports.report import coverage_report
from core.services import coverage, definitions, shortfalls
from core.services.access import local_admin
from core.timing.dates import parse_date
from core.timing.durations import about

commands = typer.Typer(rich_markup_mode=None)


@commands.command("coverage")
def show_coverage(
    on: Annotated[str | None, typer.Option(metavar="DATE", help="Default: today.")] = None,
    year: Annotated[
        int | None, typer.Option(metavar="Y", help="Total every working day of this year.")
    ] = None,
    xlsx: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --year, also write a report.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What the plan promises each site, on a date or over a year."""
    if on is not None and year is not None:
        raise InputError("Give --on or --year, not both.")
    if xlsx and year is None:
        raise InputError("--xlsx needs --year.")
    caller = local_admin()
    if year is None:
        day = parse_date("today" if on is None else on, caller.workspace.now().date())
        _print_date_coverage(day, coverage.on(caller, day), as_json)
        return
    found = coverage.over(caller, year)
    if xlsx:
        report = coverage_report(definitions.current(caller), year, shortfalls.acceptances(caller))
        write_file(xlsx, report)
    _print_year_coverage(year, found, as_json)


def _print_date_coverage(day: date, sites: Sequence[coverage.SiteOnDate], as_json: bool) -> None:
    if as_json:
        print_json(sites)
        return
    statuses = [each.status for each in sites if each.status != "day_off"]
    typer.echo(
        f"{day:%A} {day}: a full day for {statuses.count('full'):,} of the {len(statuses):,} "
        "sites at work. Times are each site's own.\n"
    )
    print_table(
        ["Site", "Status", "Schedule", "Ready", "Data through", "Missing", "Zone"],
        (
            [
                _name(each.site, each.planned),
                each.status.replace("_", " ") + (", accepted" if each.accepted else ""),
                each.schedule,
                _clock(each.ready_at),
                _clock(each.data_through),
                _missing(each.shortfall_minutes),
                each.zone,
            ]
            for each in sites
        ),
    )


def _print_year_coverage(year: int, found: coverage.Year, as_json: bool) -> None:
    if as_json:
        print_json(totals_json(found.totals) | {"sites": found.sites})
        return
    typer.echo(f"In {year} the plan serves {found.totals} in full.\n")
    print_table(
        ["Site", "Working days", "Full", "Partial", "Most missing"],
        (
            [
                _name(each.site, each.planned),
                each.working_days,
                each.full_days,
                f"{each.working_days - each.full_days}"
                + (f" ({each.accepted_days} accepted)" if each.accepted_days else ""),
                _missing(each.worst_shortfall_minutes),
            ]
            for each in found.sites
        ),
    )


def _name(site: str, planned: bool) -> str:
    return f"{site} (planned)" if planned else site


def _clock(moment: datetime | None) -> str | None:
    return f"{moment:%a %H:%M}" if moment else None


def _missing(minutes: int) -> str | None:
    return about(timedelta(minutes=minutes)) if minutes else None


def totals_json(totals: Totals) -> dict[str, object]:
    return asdict(totals) | {"share": totals.share, "user_share": totals.user_share}
