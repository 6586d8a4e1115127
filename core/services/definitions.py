"""Reading and changing definitions. File, form and command all go through `_change`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from core.errors import InputError, StaleError, check_confirmed
from core.model import workspace_file
from core.model.consistency import inconsistencies, noun, references
from core.model.definitions import SECTIONS, SINGLE, Definitions, Place, secrets_of
from core.model.fields import Frozen
from core.model.secrets import MASK
from core.model.sites import located
from core.model.sources import Connection
from core.model.steps import DbtStep
from core.model.validation import merged, place_name, validated
from core.services import dependents
from core.services.access import Caller, for_admins, for_users
from core.store import definitions as stored
from core.text import listed

# Sections that reach outside the workspace. The demo has no sign-in, so it may not change them.
_OUTWARD = ("connections", "warehouse", "alerts", "sso")


@dataclass(frozen=True)
class Change:
    """One entry's difference. `before` and `after` hold the keys that differ, secrets masked."""

    action: Literal["add", "change", "remove", "rename"]
    place: str
    before: dict[str, Any]
    after: dict[str, Any]
    effects: list[str] = field(default_factory=list)  # on what depends on the entry


@for_admins
def current(caller: Caller) -> Definitions:
    return caller.workspace.definitions()


@for_users
def plan_and_sites(caller: Caller) -> Definitions:
    """The definitions that every role may see: the plan, schedules and sites."""
    return _public_part(caller.workspace.definitions())


@for_admins
def export(caller: Caller, folder: Path | None = None) -> str:
    """The definitions as TOML. Paths inside `folder` are written relative to it."""
    return workspace_file.write(caller.workspace.definitions(), folder)


@for_admins
def apply(
    caller: Caller,
    path: Path | Sequence[Path],
    *,
    prune: bool = False,
    dry_run: bool = False,
    confirmed: Collection[str] | None = None,
) -> list[Change]:
    """Load files and folders, all or nothing. With `prune`, what they leave out is removed."""
    found = _read(caller, path, prune)
    try:
        changes = _change(caller, found.entries, found.problems, dry_run, confirmed)
    except InputError as error:
        if type(error) is not InputError:
            raise
        raise InputError(*map(found.located, error.problems)) from None
    if not dry_run and caller.workspace.definitions().steps_of(DbtStep):
        from core.steps.dbt import project

        project.refresh_all(caller.workspace)
    return changes


@for_admins
def as_applied(caller: Caller, path: Path | Sequence[Path], *, prune: bool = False) -> Definitions:
    """The definitions that `apply` would leave."""
    found = _read(caller, path, prune)
    return _applied(caller, caller.workspace.definitions(), found.entries, found.problems, None)


@for_admins
def save(
    caller: Caller,
    given: Mapping[Place, Frozen | Mapping[str, Any] | None],
    *,
    dry_run: bool = False,
    expected: Mapping[Place, Frozen | None] | None = None,
    confirmed: Collection[str] | None = None,
    renamed_sites: Mapping[str, str] | None = None,
    generated_sql: Collection[str] = (),
) -> list[Change]:
    """Add, replace or (with None) remove entries from a form or command, all or nothing.

    It is refused unless each `expected` entry is still as the form saw it, and each effect is
    `confirmed`. Sites are renamed first, so `expected` has their old names and `given` their new. A
    form may not bring SQL, except for the queries in `generated_sql`, which bynine wrote itself.
    """
    before = caller.workspace.definitions().entries()
    typed = {p: e for p, e in given.items() if getattr(e, "query", None) not in generated_sql}
    if any(_has_code(place, entry, before.get(place)) for place, entry in typed.items()):
        raise InputError("Commands and SQL come only from the workspace file.")
    return _change(caller, given, None, dry_run, confirmed, expected, renamed_sites)


@for_admins
def edit(
    caller: Caller,
    place: Place,
    opened: Frozen | None,
    fields: Mapping[str, Any],
    *,
    dry_run: bool = False,
    confirmed: Collection[str] | None = None,
) -> list[Change]:
    """Save one entry's form. `opened` is the entry as the form loaded it, or None if new."""
    given, expected = {place: merged(opened, fields)}, {place: opened}
    return save(caller, given, dry_run=dry_run, expected=expected, confirmed=confirmed)


@for_admins
def remove(
    caller: Caller,
    opened: Mapping[Place, Frozen],
    dry_run: bool = False,
    confirmed: Collection[str] | None = None,
) -> list[str]:
    """Remove entries, unless they have changed since they were read. Returns the effects."""
    given = dict.fromkeys(opened)
    return _effects(save(caller, given, dry_run=dry_run, expected=opened, confirmed=confirmed))


def _has_code(place: Place, entry: Frozen | Mapping[str, Any] | None, old: Frozen | None) -> bool:
    """Whether the change brings SQL or a command, or alters any step other than an extract."""
    keys = entry.written() if isinstance(entry, Frozen) else entry or {}
    was = old.written() if old else {}
    if place[0] == "steps" and any(each and "extract" not in each for each in (keys, was)):
        return True
    return any(keys.get(key) not in (None, was.get(key)) for key in ("query", "checks"))


def _read(caller: Caller, path: Path | Sequence[Path], prune: bool) -> workspace_file.Contents:
    paths = [path] if isinstance(path, Path) else path
    found = workspace_file.read(paths)
    if prune and not (found.entries or found.problems):
        raise InputError(f"{paths[0]} defines nothing, so --prune would remove everything.")
    known = caller.workspace.definitions()
    _keep_mirror_options(found.entries, known)
    if prune:
        found.entries = dict.fromkeys(known.entries()) | found.entries
    return found


def _keep_mirror_options(entries: Mapping[Place, Any], known: Definitions) -> None:
    """Give the file's connections their stored `mirror`, unless they have one of their own.

    `bynine mirror` stores those options without the file's knowledge, and losing `exclude` would
    let the next mirror copy passwords. An empty `mirror` removes them.
    """
    for (section, name), entry in entries.items():
        if section == "connections" and isinstance(entry, dict):
            if entry.get("mirror") == {}:
                del entry["mirror"]
            elif name in known.connections:
                entry.setdefault("mirror", known.connections[name].mirror)


@lru_cache(maxsize=4)
def _public_part(whole: Definitions) -> Definitions:
    """The public definitions. Cached, because planning's own caches are keyed by this object."""
    return Definitions(plan=whole.plan, schedules=whole.schedules, sites=whole.sites)


def _change(
    caller: Caller,
    given: Mapping[Place, Any],
    problems: list[str] | None,  # those found in reading a file; None for a form
    dry_run: bool,
    confirmed: Collection[str] | None,
    expected: Mapping[Place, Frozen | None] | None = None,
    renamed_sites: Mapping[str, str] | None = None,
) -> list[Change]:
    workspace, is_demo = caller.workspace, caller.workspace.is_demo
    with workspace.store.write() as session:
        opened = workspace.definitions(session)
        _check_unchanged(opened, expected or {})
        changes = [
            Change(
                "rename",
                place_name(("sites", was)),
                {"name": was},
                {"name": name},
                dependents.rename_site(caller, session, was, name),
            )
            for was, name in (renamed_sites or {}).items()
            if was != name
        ]
        old = workspace.definitions(session)
        new = _applied(caller, old, given, problems or [], opened if problems is None else None)
        before, after = old.entries(), new.entries()
        changed = {p: after.get(p) for p in given if after.get(p) != before.get(p)}
        is_sent = any(getattr(entry, "to", None) for entry in changed.values())
        if is_demo and (
            is_sent or any(_is_outward(p, before.get(p), after.get(p)) for p in changed)
        ):
            raise InputError(
                "The demo cannot change connections or alerts, or send anything. "
                "Use `bynine up` for your own."
            )
        if changed:
            effects = dependents.follow(caller, session, old, new)
            # Defining the first slice ends the implicit slice `all`. That has no entry, so its
            # effects are listed under the first change.
            for place in effects.keys() - changed.keys():
                effects[next(iter(changed))] += effects[place]
            changes += [
                replace(_difference(p, before.get(p), entry), effects=effects[p])
                for p, entry in changed.items()
            ]
        if dry_run:
            session.rollback()
            return changes
        check_confirmed(_effects(changes), confirmed)
        if changed:
            stored.save(session, workspace.vault, changed)
        if new.schedules and any(section in ("plan", "schedules") for section, _ in changed):
            stored.record_plan(session, new, workspace.now())
        for each in changes:
            effects_if_any = {"effects": each.effects} if each.effects else {}
            details = {"before": each.before, "after": each.after, **effects_if_any}
            caller.audit(session, each.action, each.place, **details)
        return changes


def _is_outward(place: Place, old: Frozen | None, new: Frozen | None) -> bool:
    """Whether the change reaches outside the workspace. Changing mirror options does not."""
    if isinstance(old, Connection) and isinstance(new, Connection):
        return old.model_copy(update={"mirror": new.mirror}) != new
    return place[0] in _OUTWARD


def _check_unchanged(current: Definitions, expected: Mapping[Place, Frozen | None]) -> None:
    for (section, name), entry in expected.items():
        entries = getattr(current, section)
        if (entries if section in SINGLE else entries.get(name)) == entry:
            continue
        kind = noun(section)
        if entry is None:
            raise InputError(f"The {kind} '{name}' exists already. Choose another name.")
        raise StaleError(f"The {kind} '{name}'" if name else f"The {section}")


def _applied(
    caller: Caller,
    old: Definitions,
    given: Mapping[Place, Any],
    problems: list[str],
    tolerated: Definitions | None,
) -> Definitions:
    """The definitions with the given entries in place, or an error that lists every problem.

    Inconsistencies that the `tolerated` definitions already have are not errors.
    """
    before = old.entries()
    entries, invalid = dict(before), []
    for place, raw in given.items():
        try:
            if raw is not None:
                entries[place] = _entry(caller, place, raw, before.get(place))
                continue
        except InputError as error:
            problems.extend(error.problems)
            invalid.append(place)
        entries.pop(place, None)
    kept = {
        n: p for n, p in old.dbt_projects.items() if isinstance(entries.get(("steps", n)), DbtStep)
    }
    new = replace(Definitions.of(entries), dbt_projects=kept)
    removed = {place for place, raw in given.items() if raw is None and place in before}
    broken = inconsistencies(new, {*invalid, *removed})
    # Stored definitions may break a rule that was added later. Only a person can choose the fix,
    # and until then the fault must not block every other form.
    known = set(inconsistencies(tolerated)) if broken and tolerated else set()
    if problems := [*problems, *_in_use(new, removed), *(p for p in broken if p not in known)]:
        raise InputError(*problems)
    return new


def _in_use(new: Definitions, removed: Collection[Place]) -> Iterator[str]:
    users: dict[Place, list[str]] = {}
    for place, _, target in references(new) if removed else ():
        if target in removed:
            users.setdefault(target, []).append(f"{noun(place[0])} {place[1]}")
    for (section, name), found in users.items():
        yield (
            f"The {section[:-1]} '{name}' cannot be removed while it is named by "
            f"{listed(found, 10)}. Change {'those' if found[1:] else 'that'} first."
        )


def _effects(changes: Iterable[Change]) -> list[str]:
    return [sentence for change in changes for sentence in change.effects]


def _entry(caller: Caller, place: Place, raw: object, old: Frozen | None) -> Frozen:
    where = place_name(place)
    if not place[1] and place[0] not in SINGLE:
        raise InputError(f"Give the {noun(place[0])} a name.")
    if place[0] == "sites":
        raw = _located(place[1], raw, where)
    entry = validated(SECTIONS[place[0]], raw, where)
    # An exported file has its secrets masked; applying it keeps the stored ones.
    kept = dict(secrets_of(old)) if old else {}
    for key, secret in secrets_of(entry):
        if secret.given == str(secret) and MASK in secret.given:
            if str(kept.get(key)) != secret.given:
                raise InputError(
                    f"{where}.{key}: Put the secret in place of {MASK}, or use env:NAME."
                )
            entry = entry.model_copy(update={key: kept[key]})
    if isinstance(entry, Connection) and entry.url.variable is None:
        try:
            caller.workspace.source_url(entry)
        except InputError as error:
            raise InputError(f"{where}.url: {error}") from None
    return entry


def _located(name: str, raw: Any, where: str) -> object:
    try:
        return located(name, raw)
    except InputError as error:
        problems = [f"{where}.zone: {error}"]
    try:
        validated(SECTIONS["sites"], raw | {"zone": "UTC"}, where)
    except InputError as others:
        problems += others.problems
    raise InputError(*problems)


def _difference(place: Place, old: Frozen | None, new: Frozen | None) -> Change:
    before, after = old.written() if old else {}, new.written() if new else {}
    if old is None or new is None:
        return Change("add" if new else "remove", place_name(place), before, after)
    was, now = dict(old), dict(new)  # a step of another kind has other keys
    keys = [key for key in now | was if was.get(key) != now.get(key) and key in before | after]
    return Change(
        "change",
        place_name(place),
        {key: before.get(key) for key in keys},
        {key: after.get(key) for key in keys},
    )
