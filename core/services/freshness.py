"""Is each site's data there? Every role may see every site, but only admins see a run's errors."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlmodel import Session

from core.errors import InputError
from core.freshness import sentences
from core.freshness.jobs import GRACE
from core.freshness.status import Freshness, JobFreshness, SiteStatus, delivered
from core.model.definitions import Definitions, known_spelling, named
from core.model.problems import STEP_FAILURES
from core.model.sites import Site
from core.monitoring.freshness import FreshnessReader
from core.monitoring.health import Health
from core.planning.acceptance import Acceptance, accepted
from core.planning.starts import FIRST_YEAR, LAST_YEAR
from core.services.access import Caller, for_admins, for_users
from core.steps import integrity
from core.store import acceptances, ledger, runs, sync_state, table_state
from core.store.runs import Status
from core.store.sync_state import SyncState
from core.timing.dates import with_site_name
from core.timing.zones import local

_NEED = {status: rank for rank, status in enumerate(SiteStatus)}
_OWED = (SiteStatus.LATE, SiteStatus.AT_RISK, SiteStatus.PENDING)


@dataclass(frozen=True)
class SiteFreshness:
    name: str
    site: Site
    freshness: Freshness
    acceptance: Acceptance | None
    is_future: bool = False  # it was asked for at an instant that is still to come

    @property
    def status(self) -> SiteStatus:
        return self.freshness.status

    @property
    def day(self) -> date:
        return local(self.freshness.as_of, self.site.zone).date()

    @property
    def sentence(self) -> str:
        said = sentences.sentence(self.freshness, self.site.zone)
        return with_site_name(said, self.name, self.site.zone)

    @property
    def cause(self) -> str:
        if self.is_future and self.status in _OWED:
            return (
                "That instant is still to come, so this counts only the runs that have ended. "
                "`bynine forecast` gives the chance of being on time."
            )
        return sentences.causes(self.freshness)


@dataclass(frozen=True)
class Report:
    """A site as commands and the API give it, with instants in its own offset."""

    site: str
    status: SiteStatus
    data_through: datetime | None
    next_ready_at: datetime | None
    deadline: datetime
    region: str
    zone: str
    sentence: str
    cause: str | None

    @classmethod
    def of(cls, each: SiteFreshness) -> "Report":
        zone, through, ready = (
            each.site.zone,
            each.freshness.data_through,
            each.freshness.next_ready_at,
        )
        return cls(
            site=each.name,
            status=each.status,
            data_through=through and local(through, zone),
            next_ready_at=ready and local(ready.replace(microsecond=0), zone),
            deadline=local(each.freshness.promise.deadline, zone),
            region=each.site.region,
            zone=zone,
            sentence=each.sentence,
            cause=each.cause or None,
        )


@dataclass(frozen=True)
class JobTable:
    """One of a job's tables, as a site's page shows it."""

    name: str
    layer: str
    data_through: datetime | None
    failed: bool
    running: bool
    is_behind: bool
    is_input: bool  # it has no inputs, so if it is behind after a success, its source is behind
    is_extracted: bool
    checked_at: datetime | None  # the instant as of which it was last found equal to its source
    proof: SyncState | None  # admins only: it counts every slice's rows


@dataclass(frozen=True)
class JobDetail:
    freshness: JobFreshness
    external: bool
    follows_plan: bool
    tables: list[JobTable]
    error: str | None  # admins only: an error may quote any slice's values


@for_users
def sites(
    caller: Caller,
    site: str | None = None,
    region: str | None = None,
    at: datetime | None = None,
    *,
    own: bool = False,
) -> list[SiteFreshness]:
    """Each site's freshness, worst first. A planned site is included only if asked for by name."""
    if at and not FIRST_YEAR < at.year < LAST_YEAR:
        raise InputError(f"Freshness is known from {FIRST_YEAR + 1} to {LAST_YEAR - 1}.")
    with caller.workspace.store.read() as session:
        reader = FreshnessReader(caller.workspace, session, at)
        by_name = reader.sites(_chosen(caller, reader.definitions, site, region, own))
        agreed = acceptances.by_site(session)
    found, is_future = [], reader.now > caller.workspace.now() + GRACE
    for name, freshness in by_name.items():
        defined, acceptance = reader.definitions.sites[name], None
        if name in agreed:
            day = local(reader.now, defined.zone).date()
            acceptance = accepted(agreed[name], day, freshness.promise.shortfall)
        found.append(SiteFreshness(name, defined, freshness, acceptance, is_future))
    return sorted(found, key=_worst_first)


@for_admins
def check_warehouse(caller: Caller) -> None:
    """Check for lost tables. Commands call this, since there may be no engine to do it."""
    integrity.check_if_changed(caller.workspace)


@for_users
def site_names(
    caller: Caller, site: str | None = None, region: str | None = None, *, own: bool = False
) -> list[str]:
    """The names of the sites that `sites` would report on."""
    return _chosen(caller, caller.workspace.definitions(), site, region, own)


@for_users
def detail(caller: Caller, site: SiteFreshness) -> list[JobDetail]:
    """Each of the site's jobs, with every table that it builds as that table stands now."""
    with caller.workspace.store.read() as session:
        return [_job_detail(caller, session, site.freshness, job) for job in site.freshness.jobs]


def _job_detail(caller: Caller, session: Session, whole: Freshness, job: JobFreshness) -> JobDetail:
    definitions = caller.workspace.definitions(session)
    defined = named("job", definitions.jobs, job.job)
    names = definitions.steps_for(defined.targets, with_inputs=True)
    steps = {name: definitions.steps[name] for name in names}
    reached = dict(zip(steps, table_state.tables_through(session, steps), strict=True))
    latest = runs.steps_of(session, job.run) if job.run else []
    health = Health(session, definitions)
    failures = [each for each in health.problems_of(names) if each.kind in STEP_FAILURES]
    broken = {table: each.text for each in failures for table in health.tables_hit_by(each)}
    running = {step.step for step in latest if step.status is Status.RUNNING}
    loaded = {ledger.table_destination(n): n for n in steps if n in definitions.loaded_tables}
    proven = {
        loaded[each.destination]: each
        for each in sync_state.once_equal(session, loaded)
        if each.dataset == definitions.loaded_tables[loaded[each.destination]]
    }
    tables = [
        JobTable(
            name=name,
            layer=step.layer,
            data_through=reached[name],
            failed=name in broken,
            running=name in running,
            is_behind=not delivered(whole.promise, reached[name]),
            is_input=not definitions.graph.inputs[name],
            is_extracted=name in definitions.loaded_tables,
            checked_at=(proven[name].until or proven[name].equal_at) if name in proven else None,
            proof=proven.get(name) if caller.is_admin else None,
        )
        for name, step in steps.items()
        if caller.is_admin or caller.indicators or not step.is_indicator
    ]
    error = next(iter(broken.values()), None) if caller.is_admin else None
    return JobDetail(job, defined.external, defined.follows_plan, tables, error)


def _chosen(
    caller: Caller, definitions: Definitions, site: str | None, region: str | None, own: bool
) -> list[str]:
    sites = definitions.sites
    if site is not None:
        return [known_spelling("site", site, sites)]
    if region is not None:
        region = known_spelling("region", region, [each.region for each in sites.values()])
    return [
        name
        for name, each in sites.items()
        if not each.planned
        and region in (None, each.region)
        and (not own or caller.owns_site(name))
    ]


def _worst_first(each: SiteFreshness) -> tuple[int, datetime, int, str]:
    """The worst status, then the nearest deadline, then the most users."""
    return _NEED[each.status], each.freshness.promise.deadline, -(each.site.users or 0), each.name
