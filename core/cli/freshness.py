"""What each site has, and had at its deadlines."""

from collections import Counter
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, print_json, print_table, write_file
from core.errors import InputError
from core.freshness.explain import CAUSE_WORDS
from core.services import freshness, on_time
from core.services.access import local_admin
from core.timing.dates import parse_instant, show

commands = typer.Typer(rich_markup_mode=None)


@commands.command("freshness")
def show_freshness(
    site: Annotated[str | None, typer.Option(help="One site alone.")] = None,
    region: Annotated[str | None, typer.Option(help="One region's sites.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="INSTANT", help="Show what each site had at this instant.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what each site has, most in need first."""
    when = None if at is None else parse_instant(at)
    caller = local_admin()
    freshness.check_warehouse(caller)
    reports = [freshness.Report.of(each) for each in freshness.sites(caller, site, region, when)]
    if as_json:
        print_json(reports)
    elif not reports:
        typer.echo("There are no sites yet. Add some with `bynine sites import FILE`.")
    elif site:
        only = reports[0]
        typer.echo(f"{only.site}: {only.status}. {only.sentence} {only.cause or ''}".rstrip())
    else:
        print_table(
            ["Site", "Status", "Complete to", "Next data", "Cause"],
            (
                [
                    r.site,
                    r.status,
                    *(t and show(t, r.zone) for t in (r.data_through, r.next_ready_at)),
                    r.cause,
                ]
                for r in reports
            ),
        )


@commands.command("on-time")
def show_on_time(
    month: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM", help="Default: the latest month that has results."),
    ] = None,
    xlsx: Annotated[Path | None, typer.Option(help="Also write the report to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how often each site's promise was kept in a month."""
    caller = local_admin()
    try:
        chosen = [date.fromisoformat(f"{month}-01")] if month else on_time.months(caller)
    except ValueError:
        raise InputError(f"'{month}' is not a month. Write it like 2025-03.") from None
    first = chosen[0] if chosen else caller.workspace.now().date()
    tallies = on_time.tallies(caller, first)
    causes = on_time.causes(caller, first)
    if xlsx:
        write_file(xlsx, on_time.report(caller, first))
    if as_json:
        print_json(
            [
                {"site": site, **tally._asdict(), "causes": causes.get(site, {})}
                for site, tally in tallies.items()
            ]
        )
    elif tallies:
        typer.echo(f"Working days in {first:%B %Y}, by what was there at the deadline.")
        print_table(
            ["Site", "Ready", "Partial", "Late", "Unknown"], ([s, *t] for s, t in tallies.items())
        )
        if totals := sum(causes.values(), Counter()):
            typer.echo("\nThe late and partial days, by cause. `bynine why` explains each one.")
            print_table(["Cause", "Days"], ([CAUSE_WORDS[c], n] for c, n in totals.most_common()))
    else:
        typer.echo(f"There is no on-time history for {first:%B %Y}.")
