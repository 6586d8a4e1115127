"""Updating what depends on a definition or an account when that changes.

Each function makes the updates that a change requires, and describes them in sentences. A preview
does the same work and rolls it back, so it cannot differ from the real change.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sqlmodel import Session, col, or_, select

from core.engine import blocked_tables, submit
from core.errors import InputError
from core.maintenance import hidden_columns
from core.model.consistency import noun, references
from core.model.definitions import Definitions, Place, named
from core.model.fields import Frozen
from core.model.mirror import MirrorOptions
from core.model.sources import WarehouseSettings
from core.services.access import Caller
from core.store import acceptances, job_problems, ledger, names, packages, runs
from core.store import definitions as stored
from core.store.accounts import Account
from core.store.requests import State, StoredRequest
from core.store.runs import UNFINISHED, Run, Status
from core.store.workspace import database_at, parse_url
from core.text import counted, listed
from core.timing.zones import local

Effects = Iterator[tuple[Place, str]]


def follow(
    caller: Caller, session: Session, old: Definitions, new: Definitions
) -> dict[Place, list[str]]:
    """Bring the store in line with new definitions. Returns what each entry's change affects."""
    effects = defaultdict(list)
    of_datasets = (_hidden_columns, _kept_rows, _load_history)
    for find in (_sites, _grants, _requests, _slices, _mirrors, *of_datasets, _jobs, _warehouse):
        for place, sentence in find(caller, session, old, new):
            effects[place].append(sentence)
    for section in (names.HISTORY | names.STATE).keys() - {"accounts"}:
        names.vacate(session, section, getattr(new, section).keys() - getattr(old, section).keys())
    job_problems.close_for_removed(session, new, caller.workspace.now())
    blocked_tables.release_mended(session, new, caller.workspace.now())
    return effects


def rename_site(caller: Caller, session: Session, old: str, new: str) -> list[str]:
    """Give a site, its records and every mention of it another name."""
    vault = caller.workspace.vault
    defined = stored.load(session, vault)
    named("site", defined.sites, old)
    if new in defined.sites:
        raise InputError(f"There is already a site called '{new}'.")

    def swapped(sites: list[str] | tuple[str, ...]) -> list[str]:
        return [new if each == old else each for each in sites if each != new]

    entries, followers = defined.entries(), []
    changed: dict[Place, Frozen] = {}
    for place, key, target in references(defined):
        if target == ("sites", old):
            sites = tuple(swapped(getattr(entries[place], key)))
            changed[place] = entries[place].model_copy(update={key: sites})
            followers.append(f"{noun(place[0])} {place[1]}")
    names.rename(session, "sites", old, new)
    stored.save(session, vault, changed)
    for account in session.exec(select(Account).order_by(Account.name)):
        if old in account.sites:
            followers.append(f"account {account.name}")
        account.sites = swapped(account.sites)
    following = f", in its history and for {listed(followers, 10)}" if followers else ""
    return [
        f"{old} becomes {new}{following or ', and keeps its history'}.",
        f"A workspace file or list of sites that still says {old} would add it as a new site.",
    ]


def of_account(caller: Caller, session: Session, name: str) -> list[str]:
    """Stop a removed account's requests, and hide them from any later account of that name."""
    own = [each for each in _open_requests(session) if each.requested_by == name]
    for request in own:
        _stop(caller, session, request, "Its account was removed.")
    effects = [f"{_title(request)} stops." for request in own]
    names.vacate(session, "accounts", [name])
    return effects


def _sites(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    gone = [name for name in old.sites if name not in new.sites]
    for name in sorted(names.in_use(session, "sites", gone)):
        if acceptances.end(
            session, name, local(caller.workspace.now(), old.sites[name].zone).date()
        ):
            yield ("sites", name), f"The accepted shortfall of {name} ends."
        yield ("sites", name), f"The history of {name} passes to no other site. A rename keeps it."


def _grants(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    if old.sites == new.sites:
        return
    before, after = _regions(old), _regions(new)
    fresh = {frozenset(sites): region for region, sites in after.items() if region not in before}
    for account in session.exec(select(Account).order_by(Account.name)):
        who, regions = f"The account {account.name}", []
        had = _granted(account, before) & old.sites.keys()
        for region in filter(before.__contains__, account.regions):
            place = ("sites", min(before[region]))
            if region in after:
                regions.append(region)
            elif renamed := fresh.get(frozenset(before[region])):
                regions.append(renamed)
                yield place, f"{who} is granted {region}, which becomes {renamed}."
            else:
                yield place, f"{who} loses the region {region}, which has no site left."
        account.regions = regions
        account.sites = [each for each in account.sites if each in old.sites and each in new.sites]
        has = _granted(account, after) & old.sites.keys()
        for verb, sites in (("loses", had - has), ("gains", has - had)):
            if sites:
                yield ("sites", min(sites)), f"{who} {verb} {listed(sorted(sites), 10)}."


def _regions(definitions: Definitions) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, site in definitions.sites.items():
        found.setdefault(site.region, set()).add(name)
    return found


def _granted(account: Account, regions: Mapping[str, set[str]]) -> set[str]:
    return set(account.sites).union(*(regions.get(each, ()) for each in account.regions))


def _requests(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    """Take removed datasets and slices out of open requests. A request left with none stops."""
    for section, gone in (
        ("datasets", old.datasets.keys() - new.datasets.keys()),
        ("slices", old.delivered_slices.keys() - new.delivered_slices.keys()),
    ):
        for request in _open_requests(session) if gone else ():
            asked = request.extract.get(section, [])
            if not (lost := [each for each in asked if each in gone]):
                continue
            what, place = f"{section[:-1]} {listed(lost)}", (section, lost[0])
            if not (kept := [each for each in asked if each not in gone]):
                _stop(caller, session, request, f"Its {what} was removed.")
                yield place, f"{_title(request)} stops, as it is for {what} alone."
                continue
            request.extract = request.extract | {section: kept}
            run = session.get(Run, request.run_id or 0)
            if run and run.request and run.status is Status.QUEUED:
                run.request = run.request | {section: kept}
            yield place, f"{_title(request)} carries on without {what}."


def _slices(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    for id, each in old.slices.items():
        if id not in new.slices:
            whose = f", and {listed(each.sites)} can no longer download any" if each.sites else ""
            yield ("slices", id), f"Slice {id} gets no more packages{whose}."
    for head, count in packages.queues(session):
        was, now = (each.destination_of(head.step, head.slice) for each in (old, new))
        if was and not now:
            is_own = old.delivered_slices[head.slice] != new.delivered_slices.get(head.slice)
            yield (
                ("slices", head.slice) if is_own else ("steps", head.step),
                f"Slice {head.slice} has {counted(count, 'package')} waiting, which will not be "
                "sent.",
            )
    if old.slices and not new.slices:
        yield ("slices", min(old.slices)), "With no slices, one package holds every tenant's rows."


def _mirrors(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    in_use = {each.connection for each in old.datasets.values()}
    for name in in_use & new.connections.keys():
        if old.loaded_datasets(name) and not new.loaded_datasets(name):
            continue  # the whole mirror is being removed
        was, now = (each.connections[name].mirror or MirrorOptions() for each in (old, new))
        if lost := [each for each in was.exclude if each not in now.exclude]:
            yield (
                ("connections", name),
                f"The mirror of {name} will copy {listed(lost)} from the tables that it adds.",
            )
        if was.skip and new.connections[name].mirror is None and old.datasets == new.datasets:
            yield (
                ("connections", name),
                f"The mirror of {name} will no longer skip {listed(was.skip)}.",
            )
        gained = [each for each in now.exclude if each not in was.exclude]
        if gained and old.datasets == new.datasets:
            yield (
                ("connections", name),
                f"The mirror of {name} leaves {listed(gained)} out of the tables that it adds from "
                "now on. For those that it has already, run `bynine mirror` with --exclude.",
            )


def _load_history(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    for name in old.datasets:
        if old.origin_of(name) == new.origin_of(name) or not ledger.destinations(session, name):
            continue
        place = _cause(name, old, new)
        if name in new.datasets:
            yield place, f"The load history of {name} is reset, so its next extract is full."
        else:
            yield place, f"The load history of {name} is deleted. Its packages stay."
    ledger.forget_outdated(session, old, new)


def _kept_rows(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    """Warn when a change of `deletes` will remove or unmark rows that the source has deleted.

    Simply leaving `deletes` out of a file does that, and the source cannot give the rows back.
    """
    for table, name in old.loaded_tables.items():
        if new.loaded_tables.get(table) != name:
            continue
        was, now = old.datasets[name].deletes, new.datasets[name].deletes
        is_changed = was != now and (now == "remove" or was == "mark")
        if is_changed and ledger.table_destination(table) in ledger.destinations(session, name):
            fate = "removes them" if now == "remove" else "takes their mark away"
            yield (
                ("datasets", name),
                f'{table} holds on to rows that the source has deleted. With deletes = "{now}", '
                f"its next load {fate}.",
            )


def _cause(name: str, old: Definitions, new: Definitions) -> Place:
    """The entry whose change redefined a dataset: itself, an ancestor, or their connection."""
    while (dataset := old.datasets[name]) == new.datasets.get(name):
        if dataset.parent is None:
            return "connections", dataset.connection
        name = dataset.parent.dataset
    return "datasets", name


def _hidden_columns(
    caller: Caller, session: Session, old: Definitions, new: Definitions
) -> Effects:
    return hidden_columns.follow(session, old, new, caller.workspace.now())


def _jobs(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    waiting = [name for name, site in new.sites.items() if site.jobs is None]
    for name, job in old.jobs.items():
        after = new.jobs.get(name)
        if waiting and job.follows_plan and not (after and after.follows_plan):
            yield (
                ("jobs", name),
                f"{listed(waiting)} will stop waiting for {name}, and may show as ready without "
                "its data.",
            )
        for run in () if after else reversed(runs.unfinished(session, name)):
            if run.status is Status.QUEUED:
                submit.cancel(caller.workspace, session, run.id, by=caller.name)
                yield ("jobs", name), f"Run {run.id} of {name}, which has not begun, is cancelled."


def _warehouse(caller: Caller, session: Session, old: Definitions, new: Definitions) -> Effects:
    """A new password or option leaves the tables where they are, so it has no effect."""

    def place(settings: WarehouseSettings) -> object:
        url = settings.url
        if url is None or url.variable:
            return url, settings.schema
        return database_at(parse_url(url.given)), settings.schema

    if (
        old.steps
        and old.warehouse != new.warehouse
        and place(old.warehouse) != place(new.warehouse)
    ):
        yield (
            ("warehouse", ""),
            "No table is moved to the new warehouse. Each job fills it from its sources at its "
            "next run. Histories, and rows that a source no longer has, stay in the old one.",
        )


def _open_requests(session: Session) -> list[StoredRequest]:
    is_open = or_(
        col(StoredRequest.state).in_([State.AWAITING_APPROVAL, State.REPEATING]),
        col(StoredRequest.run_id).in_(
            select(Run.id).where(col(Run.status).in_(UNFINISHED), col(Run.cancelled_by).is_(None))
        ),
    )
    return list(session.exec(select(StoredRequest).where(is_open).order_by(col(StoredRequest.id))))


def _stop(caller: Caller, session: Session, request: StoredRequest, why: str) -> None:
    if request.run_id:
        submit.cancel(caller.workspace, session, request.run_id, by=caller.name)
    request.state, request.note = request.state.ended, why
    caller.audit(session, "cancel", f"request {request.id}", note=why)


def _title(request: StoredRequest) -> str:
    kind = "Repeating request" if request.repetition else "Request"
    return f"{kind} {request.id} by {request.requested_by}"
