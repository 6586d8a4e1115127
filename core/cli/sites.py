"""Importing and listing sites."""

from pathlib import Path
from typing import Annotated

import typer

from core.cli.common import AsJson, Yes, confirming, print_json, print_table
from core.errors import InputError
from core.files.encoding import EncodingError
from core.importers.sites import TEMPLATE
from core.model.definitions import Definitions
from core.model.sites import Site
from core.services import definitions, sites
from core.services.access import local_admin

commands = typer.Typer(rich_markup_mode=None)
group = typer.Typer(no_args_is_help=True, help="Import, list and rename offices.")
commands.add_typer(group, name="sites")

_COLUMNS = ("name", "zone", "country", "region", "workweek", "deadline", "users")

_MAX_ANSWERS = 20


@group.command("import")
def import_file(
    file: Path,
    answer: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT=ZONE", help="Answer a question, as in IST=Asia/Kolkata."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The file's encoding, such as cp1250.")
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Add and update sites from CSV or XLSX, all or nothing."""
    if wrong := [each for each in answer or () if "=" not in each]:
        raise InputError(f"'{wrong[0]}' is not an answer. Write it like IST=Asia/Kolkata.")
    answers = {text.strip(): zone for text, _, zone in (a.rpartition("=") for a in answer or ())}
    caller = local_admin(create=True)
    before = definitions.current(caller)
    try:
        parsed = sites.preview(caller, file, answers, encoding)
    except EncodingError as error:
        raise InputError(f"{error} Or give its encoding, as in --encoding cp1252.") from None
    try:
        changes = confirming(
            lambda seen: sites.save_import(caller, parsed, dry_run=dry_run, confirmed=seen),
            ask=not (yes or as_json),
        )
    except InputError as error:
        unanswered = {problem.row for problem in parsed.problems}
        flags = [
            f'--answer "{each.subject}={each.candidates[0]}"'
            for each in parsed.questions.values()
            if each.rows[0] in unanswered
            and each.subject.casefold() not in map(str.casefold, answers)
        ]
        hint = (
            f" Correct the file, or answer like this: {' '.join(flags[:_MAX_ANSWERS])}"
            if flags
            else ""
        )
        raise InputError(*error.problems, f"Nothing was imported.{hint}") from None

    records = {name: _record(name, site, before) for name, site in parsed.sites.items()}
    if as_json:
        print_json(list(records.values()))
        return
    signs = {
        name: "~" if name in before.sites else "+"
        for name, site in parsed.sites.items()
        if site != before.sites.get(name)
    }
    if signs:
        rows = ([sign, *map(records[name].get, _COLUMNS)] for name, sign in signs.items())
        print_table(["", *map(str.capitalize, _COLUMNS)], rows)
    for effect in (effect for change in changes for effect in change.effects):
        typer.echo(effect)
    if parsed.headings:
        typer.echo(f"Headings, which give new sites their region: {', '.join(parsed.headings)}.")
    if parsed.ignored_columns:
        typer.echo(f"Columns not used: {', '.join(parsed.ignored_columns)}.")
    added = list(signs.values()).count("+")
    counts = (
        f"{added:,} added, {len(signs) - added:,} changed, {len(records) - len(signs):,} unchanged"
    )
    typer.echo(f"{'Dry run: ' if dry_run else ''}{counts}." if signs else "Nothing to change.")


@group.command("list")
def list_sites(as_json: AsJson = False) -> None:
    """List the sites, with defaults filled in."""
    current = definitions.current(local_admin())
    records = [_record(name, site, current) for name, site in current.sites.items()]
    if as_json:
        print_json(records)
    elif records:
        rows = (
            [*map(each.get, _COLUMNS), "planned" if each["planned"] else ""] for each in records
        )
        print_table([*map(str.capitalize, _COLUMNS), ""], rows)
    else:
        typer.echo("There are no sites. Add them with `bynine sites import FILE`.")


@group.command()
def rename(old: str, new: str, yes: Yes = False) -> None:
    """Rename a site. Its history, grants, slices and alert channels follow."""
    caller = local_admin()
    changes = confirming(
        lambda seen: definitions.save(caller, {}, renamed_sites={old: new}, confirmed=seen),
        ask=not yes,
    )
    typer.echo("\n".join(changes[0].effects) if changes else "Nothing to change.")


@group.command()
def template() -> None:
    """Print a CSV file to fill in."""
    typer.echo(TEMPLATE, nl=False)


def _record(name: str, site: Site, definitions: Definitions) -> dict[str, object]:
    deadline = f"{definitions.deadline_of(site):%H:%M}"
    return {"name": name, **site.model_dump(mode="json"), "deadline": deadline}
