"""Adding and changing sites, by hand or from a spreadsheet."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.geo.locations import ContradictionError
from core.importers import sites
from core.importers.sites import SiteImport
from core.model.definitions import Place
from core.model.sites import Site, contradiction
from core.services import definitions
from core.services.access import Caller, for_admins
from core.services.definitions import Change


@for_admins
def save(
    caller: Caller,
    name: str,
    given: Mapping[str, Any],
    *,
    opened: tuple[str, Site] | None = None,
    confirmed: Collection[str] | None = None,
) -> list[Change]:
    """Add a site, or replace the one that a form `opened`. A different name renames it."""
    name = " ".join(name.split())
    if not name:
        raise InputError("Give the site a name.")
    was, old = opened or (name, None)
    # Names must differ by more than case, or an import could not tell which site a row means.
    others = caller.workspace.definitions().sites.keys() - ({was} if old else set())
    twin = next((other for other in others if other.lower() == name.lower()), None)
    if twin and not (old and name == was):
        raise InputError(f"There is already a site called '{twin}'. Choose another name.")
    return definitions.save(
        caller,
        {("sites", name): given},
        expected={("sites", was): old},
        confirmed=confirmed,
        renamed_sites={was: name},
    )


@for_admins
def preview(
    caller: Caller,
    file: Path | bytes,
    answers: Mapping[str, str],
    encoding: str | None = None,
    corrections: Mapping[int, Mapping[str, str] | None] | None = None,
) -> SiteImport:
    """What the file says, with every problem and question. Nothing changes."""
    return sites.read(file, caller.workspace.definitions(), answers, encoding, corrections)


@for_admins
def save_import(
    caller: Caller,
    parsed: SiteImport,
    *,
    dry_run: bool = False,
    confirmed: Collection[str] | None = None,
) -> list[Change]:
    """Add and update the sites, all or nothing. Sites that the file leaves out stay."""
    if parsed.problems:
        raise InputError(*map(str, parsed.problems))
    given: dict[Place, Site] = {("sites", name): site for name, site in parsed.sites.items()}
    expected = {place: parsed.definitions.sites.get(place[1]) for place in given}
    return definitions.save(caller, given, dry_run=dry_run, expected=expected, confirmed=confirmed)


@for_admins
def contradictions(caller: Caller) -> dict[str, ContradictionError]:
    """The sites whose city or country keeps a different time from their zone."""
    stored = caller.workspace.definitions().sites.items()
    return {name: found for name, site in stored if (found := contradiction(name, site))}
