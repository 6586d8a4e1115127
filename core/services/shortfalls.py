"""Accepting a site's shortfall, and seeing where each acceptance stands."""

from dataclasses import dataclass
from datetime import date, timedelta

from sqlmodel import Session

from core.errors import ForbiddenError, InputError, StaleError
from core.model.definitions import named
from core.model.sites import Site
from core.planning.acceptance import Acceptance, Acceptances
from core.planning.coverage import coverage, promise
from core.planning.site_days import dates
from core.services.access import Caller, for_users
from core.store import acceptances as stored
from core.timing.zones import local

MAX_TERM = timedelta(days=731)
MAX_CHARACTERS = 500

_SHOWN_AFTER_END = timedelta(days=30)
_YEAR = timedelta(days=366)


@dataclass(frozen=True)
class AcceptanceStatus:
    """A site's latest acceptance, and the first coming day whose shortfall exceeds it."""

    acceptance: Acceptance
    today: date  # at the site
    outgrown_on: date | None

    @property
    def has_ended(self) -> bool:
        return self.acceptance.until < self.today


@for_users
def acceptances(caller: Caller) -> Acceptances:
    with caller.workspace.store.read() as session:
        return stored.by_site(session)


@for_users
def statuses(caller: Caller) -> list[AcceptanceStatus]:
    """The acceptances in force or recently ended, the soonest to end first.

    One is left out when its site has no partial day left to accept, as under a better plan.
    """
    definitions = caller.workspace.definitions()
    latest = [some[0] for name, some in acceptances(caller).items() if name in definitions.sites]
    if not latest:
        return []
    sites = {each.site: definitions.sites[each.site] for each in latest}
    first = caller.workspace.now().date() - timedelta(1)
    last = max(first + _YEAR, *(each.until for each in latest))
    ahead = coverage(definitions, dates(first, last), sites)
    found = []
    for each, row in zip(latest, ahead.rows, strict=True):
        today = _today(caller, sites[each.site])
        (columns,) = (ahead.served.shortfall[row] > each.shortfall.total_seconds()).nonzero()
        outgrown = (ahead.days[column] for column in columns)
        # An ended acceptance is shown so that it can be renewed, but only if a shortfall is still
        # to come.
        until = each.until if each.until >= today else last
        is_needed = ahead.served.shortfall[row, : (until - first).days + 1].any()
        if is_needed and today - each.until <= _SHOWN_AFTER_END:
            day = next((day for day in outgrown if today <= day <= each.until), None)
            found.append(AcceptanceStatus(each, today, day))
    return sorted(found, key=lambda each: each.acceptance.until)


@for_users
def accept(
    caller: Caller,
    name: str,
    day: date,
    *,
    owner: str,
    reason: str,
    until: date,
    seen: tuple[timedelta, Acceptance | None] | None = None,
) -> Acceptance:
    """Accept as much as the site misses on `day`, from now to the end of `until`.

    `seen` is the shortfall and the site's latest acceptance, as a form showed them.
    """
    site = _own_site(caller, name)
    today = _today(caller, site)
    shortfall = promise(caller.workspace.definitions(), site, day).shortfall
    owner, reason = " ".join(owner.split()), " ".join(reason.split())
    checks = {
        f"{name} has no shortfall on {day}.": shortfall,
        "Say who owns this shortfall.": owner,
        "Give the reason for accepting it.": reason,
        f"An owner or reason has at most {MAX_CHARACTERS} characters.": (
            max(len(owner), len(reason)) <= MAX_CHARACTERS
        ),
        f"It cannot expire before {max(today, day)}.": until >= max(today, day),
        f"It must expire within two years, by {today + MAX_TERM}.": until <= today + MAX_TERM,
    }
    if problems := [problem for problem, passed in checks.items() if not passed]:
        raise InputError(*problems)
    # For someone in a zone further west, the site's yesterday may still be today.
    since = day if day == today - timedelta(1) else today
    acceptance = Acceptance(name, shortfall, owner, reason, since, until)
    with caller.workspace.store.write() as session:
        if seen and seen != (shortfall, _latest(session, name)):
            raise StaleError(f"The shortfall of {name}, or its acceptance,")
        stored.add(session, acceptance)
        details = {"shortfall": shortfall, "owner": owner, "reason": reason, "until": until}
        caller.audit(session, "accept shortfall", name, **details)
    return acceptance


@for_users
def withdraw(caller: Caller, name: str, seen: Acceptance | None = None) -> None:
    """End an acceptance from the site's today. Earlier days stay accepted."""
    today = _today(caller, _own_site(caller, name))
    with caller.workspace.store.write() as session:
        if seen and seen != _latest(session, name):
            raise StaleError(f"The acceptance of {name}")
        if not stored.end(session, name, today):
            raise InputError(f"{name} has no accepted shortfall.")
        caller.audit(session, "withdraw acceptance", name)


def _latest(session: Session, name: str) -> Acceptance | None:
    return next(iter(stored.by_site(session).get(name, ())), None)


def _own_site(caller: Caller, name: str) -> Site:
    if not caller.owns_site(name):
        raise ForbiddenError("You can accept or withdraw only your own sites' shortfalls.")
    return named("site", caller.workspace.definitions().sites, name)


def _today(caller: Caller, site: Site) -> date:
    return local(caller.workspace.now(), site.zone).date()
