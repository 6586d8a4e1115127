"""Will it be on time, why was it late, and what is getting slower?"""

from datetime import date, timedelta
from typing import Annotated

import typer

from core.cli.common import AsJson, print_json, print_table
from core.freshness.forecast_words import percent
from core.services import forecast, freshness, on_time, runtimes
from core.services.access import Caller, local_admin
from core.services.definitions import plan_and_sites
from core.timing.dates import parse_date, show
from core.timing.durations import in_minutes
from core.timing.zones import local

commands = typer.Typer(rich_markup_mode=None)


@commands.command("forecast")
def show_forecast(
    site: Annotated[str | None, typer.Option(help="One site alone.")] = None,
    region: Annotated[str | None, typer.Option(help="One region's sites.")] = None,
    on: Annotated[
        str | None, typer.Option(metavar="DATE", help="Default: each site's next deadline.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show each site's chance of being on time, lowest first."""
    caller = local_admin()
    freshness.check_warehouse(caller)
    found = forecast.sites(caller, site, region, _date(caller, site, on))
    if as_json:
        print_json([forecast.ForecastReport.of(each) for each in found])
    elif not found:
        typer.echo("There are no sites yet. Add some with `bynine sites import FILE`.")
    elif site:
        typer.echo(f"{found[0].site}. {found[0].headline} {found[0].reason}")
    else:
        print_table(
            ["Site", "Date", "Chance", "Expected", "Reason"],
            (
                [
                    each.site,
                    each.day,
                    None if each.forecast.chance is None else percent(each.forecast.chance),
                    each.forecast.expected_at and show(each.forecast.expected_at, each.zone),
                    each.reason,
                ]
                for each in found
            ),
        )


@commands.command()
def why(
    site: Annotated[str, typer.Option(help="The site to explain.")],
    on: Annotated[
        str | None, typer.Option(metavar="DATE", help="Default: its last deadline.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say why a day went as it did, and what would have saved it."""
    caller = local_admin()
    found = on_time.why(caller, site, _date(caller, site, on))
    if as_json:
        print_json(found)
        return
    typer.echo(f"{found.site} on {found.date}: {found.status}. {found.sentence}")
    if found.error:
        typer.echo(f"Run {found.run} said: {found.error}")


@commands.command("runtimes")
def show_runtimes(
    job: Annotated[str | None, typer.Argument(help="Default: every job.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how long jobs take, and when a growing one will pass the budget."""
    found = runtimes.of_jobs(local_admin(), job)
    reports = [runtimes.RuntimesReport.of(each) for each in found]
    if as_json:
        print_json(reports)
        return
    if not found:
        typer.echo("There are no jobs yet.")
        return
    print_table(
        ["Job", "Runs", "Median", "Slow day", "Hours a month", "Over budget on", "Growing steps"],
        (
            [
                each.job,
                each.runs,
                *(_duration(minutes) for minutes in (each.median_minutes, each.p95_minutes)),
                f"{each.hours_per_month:,.1f}",
                each.over_budget_on,
                ", ".join(each.growing_steps),
            ]
            for each in reports
        ),
    )
    for each in found:
        if each.trend.growth:
            typer.echo(f"\n{each.trend.sentence}")


def _duration(minutes: float | None) -> str:
    return "" if minutes is None else in_minutes(timedelta(minutes=minutes))


def _date(caller: Caller, site: str | None, text: str | None) -> date | None:
    """Parse a date. Words such as `tomorrow` use the site's zone, or UTC if none is named."""
    if text is None:
        return None
    zone = "UTC"
    if site is not None:
        (name,) = freshness.site_names(caller, site)
        zone = plan_and_sites(caller).sites[name].zone
    return parse_date(text, local(caller.workspace.now(), zone).date())
