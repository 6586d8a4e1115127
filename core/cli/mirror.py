"""Mirroring a whole database into the warehouse."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer

from core.cli.common import AsJson, TakeOver, Yes, confirming, print_json, print_table
from core.cli.jobs import outcome, progress_printer
from core.errors import InputError
from core.importers.mirror import findings, sensitive
from core.importers.mirror.choice import Options
from core.importers.mirror.proposal import Mirrored
from core.model.validation import validated
from core.services import mirror as service
from core.services import runs
from core.services.access import local_admin
from core.services.mirror import Proposal
from core.services.runs import StepRun
from core.text import listed

commands = typer.Typer(rich_markup_mode=None)

_MAX_NAMED = 20


def _repeated(name: str, metavar: str, does: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{does} May be repeated.")


@commands.command()
def mirror(
    source: Annotated[str, typer.Argument(metavar="URL|env:NAME|CONNECTION")],
    name: Annotated[
        str | None,
        typer.Option(metavar="N", help="The new connection's name. Default: the database's."),
    ] = None,
    tables: Annotated[
        list[str] | None, _repeated("--tables", "PATTERN", "Add only these tables.")
    ] = None,
    skip: Annotated[
        list[str] | None, _repeated("--skip", "PATTERN", "Leave these tables out.")
    ] = None,
    views: Annotated[bool, typer.Option("--views", help="Take views too.")] = False,
    slice_column: Annotated[
        str | None, typer.Option(metavar="C", help="The column that names a row's tenant.")
    ] = None,
    cursor: Annotated[
        list[str] | None,
        _repeated("--cursor", "[TABLE.]C", "The cursor, in place of the likeliest by name."),
    ] = None,
    exclude: Annotated[
        list[str] | None, _repeated("--exclude", "[TABLE.]C", "Never read this column.")
    ] = None,
    zone: Annotated[
        str | None, typer.Option(metavar="Z", help="The zone of timestamps that carry none.")
    ] = None,
    filtered: Annotated[
        bool,
        typer.Option("--filtered", help="Copy although the server hides rows or masks values."),
    ] = False,
    warehouse: Annotated[
        str | None,
        typer.Option(
            metavar="URL|env:NAME", help="A new workspace's warehouse. Default: a DuckDB file."
        ),
    ] = None,
    only_print: Annotated[
        bool, typer.Option("--print", help="Only show the TOML that it would add.")
    ] = False,
    take_over: TakeOver = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Copy a database's tables into the warehouse, now and at every start of the plan.

    Run it again to add the tables that have appeared since. What you edited is kept.
    """
    asked = {"tables": tables, "skip": skip, "cursors": cursor, "exclude": exclude}
    options = validated(
        Options,
        {key: each or () for key, each in asked.items()}
        | {"views": views, "slice_column": slice_column},
    )
    caller = local_admin(create=True, or_empty=only_print)
    found = service.look(caller, source, name)
    try:
        proposed = service.propose(
            caller,
            found,
            options,
            zone=zone,
            warehouse_url=warehouse,
            filtered=filtered,
            take_over=take_over,
        )
    except service.ZoneNeededError as error:
        raise InputError(f"{error} Give it as --zone, such as --zone UTC.") from None
    notes = list(_notes(proposed))
    if only_print:
        _print_proposal(proposed, notes, as_json)
        return
    run = confirming(
        lambda seen: service.load(caller, proposed, confirmed=seen), ask=not (yes or as_json)
    )
    ended = runs.finish(caller, run.id, None if as_json else progress_printer(brief=True))
    steps = {each.step: each for each in runs.detail(caller, run.id).steps}
    counts = service.row_counts(caller)
    report = [_report(each, steps.get(each.step), counts) for each in proposed.draft.tables]
    if as_json:
        print_json(vars(runs.RunReport.of(ended)) | {"tables": report, "notes": notes})
    else:
        _print_tables(proposed, report)
        failures = list(_failures(proposed.name, report))
        for paragraph in (*notes, *failures, *(f"Warning: {each}" for each in ended.warnings)):
            typer.echo(f"\n{paragraph}")
        typer.echo(f"\n{outcome(ended, with_error=not failures)} {_next_steps(proposed)}")
    if ended.status != "succeeded":
        raise typer.Exit(1)


def _print_proposal(proposed: Proposal, notes: list[str], as_json: bool) -> None:
    if as_json:
        report = [_report(each, None, {}) for each in proposed.draft.tables]
        head = {"run": None, "status": None, "job": proposed.name}
        print_json(head | {"tables": report, "notes": notes, "toml": proposed.toml()})
        return
    sys.stdout.buffer.write(proposed.toml().encode())  # TOML is UTF-8 whatever the console is
    sys.stdout.buffer.flush()
    for note in notes if proposed.entries else ["There is nothing to add.", *notes]:
        typer.echo(f"\n{note}", err=True)


def _report(each: Mirrored, step: StepRun | None, counts: Mapping[str, int]) -> dict[str, Any]:
    dataset = each.dataset.written()
    return {
        "table": each.table.name,
        "key": each.dataset.key,
        "cursor": each.dataset.cursor,
        "rows": counts.get(each.step) if step and step.status == "succeeded" else None,
        "step": each.step,
        "slice_column": dataset.get("slice_column"),
        "parent": dataset.get("parent"),
        "is_new": each.is_new,
        "status": step and step.status,
        "error": step and step.error,
    }


def _print_tables(proposed: Proposal, report: list[dict[str, Any]]) -> None:
    is_sliced = bool(proposed.earlier.slice_column)
    print_table(
        ["Table", "In the warehouse", "Rows", "Key", "Cursor", "Slice" if is_sliced else ""],
        (
            [
                each.table.name,
                each.step,
                row["status"] if row["rows"] is None else f"{row['rows']:,}",
                findings.key_of(each),
                ", ".join(each.dataset.cursors) or "none",
                findings.sliced_by(each) if is_sliced else "",
            ]
            for each, row in zip(proposed.draft.tables, report, strict=True)
        ),
    )


def _notes(proposed: Proposal) -> Iterator[str]:
    draft, again = proposed.draft, _again(proposed.name)
    new = [each for each in draft.tables if each.is_new]
    connection = draft.definitions.connections[proposed.name]
    is_first = len(new) == len(draft.tables)
    said = {
        "Added: {}.": [] if is_first else [each.table.name for each in new],
        "Taken out of the job: {}. What was loaded stays in the warehouse.": draft.dropped,
        "Left out: {}. To add one: AGAIN --tables TABLE": draft.left_out,
        "No longer in the source: {}. To stop loading one: AGAIN --skip TABLE": draft.gone,
        "Row-level security applies to this user, so these are refused: {}. Use a role that has "
        "BYPASSRLS, or take only the rows that this one is shown: AGAIN --filtered": (
            [] if connection.filtered else findings.filtered_tables(draft.tables)
        ),
        "These belong to no tenant: {}. No slice's package takes one until you mark it shared.": (
            findings.without_tenant(draft.tables) if proposed.earlier.slice_column else []
        ),
        "These look like passwords or other secrets: {}. To stop copying one, and erase it from "
        "the warehouse: AGAIN --exclude COLUMN": (
            findings.sensitive_columns(draft.tables, sensitive.SECRET)
        ),
        "These look like personal data: {}. Exclude them too, or give their datasets a mask.": (
            findings.sensitive_columns(draft.tables, sensitive.PERSONAL)
        ),
    }
    for text, names in said.items():
        if names:
            start, _, end = text.partition("{}")
            yield start + listed(names, _MAX_NAMED) + end.replace("AGAIN", again)


def _failures(name: str, report: list[dict[str, Any]]) -> Iterator[str]:
    if failed := [row for row in report if row["error"]]:
        yield "\n".join(f"{row['table']} failed: {row['error']}" for row in failed)
        yield (
            f"No site is ready while a table of its job fails. Mend the cause and repeat this, or "
            f"leave it out: {_again(name)} --skip {shlex.quote(failed[0]['table'])}"
        )


def _next_steps(proposed: Proposal) -> str:
    known = proposed.draft.definitions
    job, lines = known.jobs[proposed.name], []
    if job.trigger.plan:
        is_adopted = known.sites and not proposed.before.schedules
        plan = "the best plan for your sites, now adopted" if is_adopted else "the plan"
        starts = listed(map(str, known.schedules.values()), _MAX_NAMED)
        lines.append(f"The job follows {plan}, which starts at {starts}.")
    lines += ["", "Next:", "  bynine sql QUERY            read the warehouse"]
    if not known.sites:
        lines.append("  bynine sites import FILE    add your offices")
    if known.needs_plan:
        lines.append("  bynine plan --adopt         find the starts that serve them")
    lines.append("  bynine up                   keep it running, with the dashboard")
    return "\n".join(lines)


def _again(name: str) -> str:
    return f"bynine mirror {shlex.quote(name)}"
