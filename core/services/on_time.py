"""On-time history: what was promised against what was delivered."""

from calendar import monthrange
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from core.errors import InputError
from core.freshness.explain import DayCause
from core.freshness.on_time import StatusCounts
from core.freshness.status import SiteStatus
from core.monitoring.explain import day_outcome
from core.planning.starts import FIRST_YEAR, LAST_YEAR
from core.services import freshness
from core.services.access import Caller, for_users
from core.store import on_time
from core.store.on_time import OnTimeResult
from core.store.runs import Run
from core.timing.dates import with_site_name


@dataclass(frozen=True)
class Why:
    """One day's outcome, as commands and the API give it."""

    site: str
    date: date
    status: SiteStatus
    cause: DayCause | None
    job: str | None
    run: int | None
    step: str | None
    sentence: str
    error: str | None  # admins only: an error may quote any slice's values


@for_users
def days(caller: Caller, site: str, first: date, last: date) -> Sequence[OnTimeResult]:
    """A site's results on its own dates, both inclusive, oldest first."""
    with caller.workspace.store.read() as session:
        return on_time.between(session, first, last, [site])


@for_users
def months(caller: Caller) -> list[date]:
    """The first day of each month from the latest result back to the earliest."""
    with caller.workspace.store.read() as session:
        span = on_time.span(session)
    if span is None:
        return []
    first, last = (day.year * 12 + day.month - 1 for day in span)
    return [date(index // 12, index % 12 + 1, 1) for index in range(last, first - 1, -1)]


@for_users
def tallies(
    caller: Caller, month: date, sites: Collection[str] | None = None
) -> dict[str, StatusCounts]:
    """Each site's count of days by status in the month, worst site first."""
    with caller.workspace.store.read() as session:
        counts = on_time.status_counts(session, *_bounds(month))
    found = {
        site: StatusCounts.of(each)
        for site, each in counts.items()
        if sites is None or site in sites
    }
    return dict(sorted(found.items(), key=lambda item: (-item[1].late, -item[1].partial, item[0])))


@for_users
def report(caller: Caller, month: date, sites: Collection[str] | None = None) -> bytes:
    """The month as an XLSX workbook: a row for each site, and one for each of their days."""
    from core.monitoring import on_time_report

    totals = tallies(caller, month, sites)
    if not totals:
        raise InputError(f"There is no on-time history for {month:%B %Y}.")
    with caller.workspace.store.read() as session:
        rows = on_time.between(session, *_bounds(month), None if sites is None else totals)
        by_site = on_time.cause_counts(session, *_bounds(month))
    return on_time_report.workbook(month, totals, by_site, rows)


@for_users
def causes(
    caller: Caller, month: date, sites: Collection[str] | None = None
) -> dict[str, Counter[DayCause]]:
    """For each site, how many of the month's late and partial days had each cause."""
    with caller.workspace.store.read() as session:
        found = on_time.cause_counts(session, *_bounds(month))
    return {site: each for site, each in found.items() if sites is None or site in sites}


@for_users
def late_days(
    caller: Caller, month: date, sites: Collection[str] | None = None, limit: int = 20
) -> Sequence[OnTimeResult]:
    """The month's latest late days, newest first."""
    with caller.workspace.store.read() as session:
        return on_time.late_between(session, *_bounds(month), sites, limit)


@for_users
def why(caller: Caller, site: str, day: date | None = None) -> Why:
    """How a day went and why. By default, the site's last deadline that has passed."""
    (name,) = freshness.site_names(caller, site)
    if day and not FIRST_YEAR < day.year < LAST_YEAR:
        raise InputError(f"Give a date from {FIRST_YEAR + 1} to {LAST_YEAR - 1}.")
    with caller.workspace.store.read() as session:
        day, status, found = day_outcome(caller.workspace, session, name, day)
        run = session.get(Run, found.run) if found.run and caller.is_admin else None
        zone = caller.workspace.definitions(session).sites[name].zone
    error = run.error if run else None
    said = with_site_name(found.sentence, name, zone)
    return Why(name, day, status, found.cause, found.job, found.run, found.step, said, error)


def _bounds(month: date) -> tuple[date, date]:
    return month.replace(day=1), month.replace(day=monthrange(month.year, month.month)[1])
