"""Each table's state, and the open problems."""

from typing import Annotated

import typer

from core.cli.common import AsJson, print_json, print_table
from core.services import freshness, problems, tables
from core.services.access import local_admin
from core.services.tables import TableReport
from core.text import listed
from core.timing.dates import show

commands = typer.Typer(rich_markup_mode=None)

_MAX_NAMED = 20


@commands.command("tables")
def list_tables(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Just this table.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show every table's state and lineage, worst first."""
    caller = local_admin()
    freshness.check_warehouse(caller)
    found = tables.listing(caller, name)
    if as_json:
        print_json(found)
    elif name is not None:
        _describe(found[0])
    elif found:
        print_table(
            ["Table", "Status", "Data through", "Rows", "Jobs"],
            [[t.table, t.status, _through(t), _rows(t), listed(t.jobs)] for t in found],
        )
    else:
        typer.echo("There are no tables yet. Define steps with `bynine apply` or `bynine mirror`.")


@commands.command("problems")
def list_problems(
    dismiss: Annotated[
        list[int] | None,
        typer.Option(metavar="ID", help="Close this notice, and list nothing. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what is wrong, by root cause. Exits with 1 if anything is."""
    caller = local_admin()
    if dismiss:
        for id in dismiss:
            problems.dismiss(caller, id)
            typer.echo(f"Notice {id} is dismissed.", err=as_json)
        return
    freshness.check_warehouse(caller)
    found = problems.listing(caller)
    if as_json:
        print_json(found)
    elif found:
        typer.echo("\n\n".join(map(_paragraph, found)))
    else:
        typer.echo("No problem is open.")
    raise typer.Exit(1 if found else 0)


def _paragraph(problem: problems.ProblemReport) -> str:
    run = f", run {problem.run}" if problem.run else ""
    lines = [*problem.text.splitlines(), problem.holding_up]
    if problem.next_try_at:
        lines.append(f"bynine tries again on {show(problem.next_try_at, 'UTC')}.")
    elif problem.is_recovering:
        lines.append("bynine is trying again now.")
    if problem.is_notice:
        lines.append(f"To dismiss it: bynine problems --dismiss {problem.id}")
    heading = f"{problem.title} (since {show(problem.since, 'UTC')}{run})"
    return "\n  ".join([heading, *filter(None, lines)])


def _describe(table: TableReport) -> None:
    facts = {
        "Data through": _through(table),
        "Known from": table.evidence,
        "Held up by": "; ".join(table.problems),
        "Rows": _rows(table),
        "Step": table.step if table.step != table.table else "",
        "Inputs": listed(table.inputs, _MAX_NAMED),
        "Readers": listed(table.readers, _MAX_NAMED),
        "Jobs": listed(table.jobs, _MAX_NAMED),
        "Sites": listed(table.sites, _MAX_NAMED),
    }
    print_table([table.table, table.status], [fact for fact in facts.items() if fact[1]])


def _through(table: TableReport) -> str:
    return show(table.data_through, "UTC") if table.data_through else "unknown"


def _rows(table: TableReport) -> str:
    return "" if table.rows is None else f"{table.rows:,}"
