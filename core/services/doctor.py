"""Checking that the workspace can do its work, before a night run finds out."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

from sqlalchemy.exc import DatabaseError
from sqlmodel import Session

from core import warehouse
from core.engine import liveness
from core.errors import BynineError
from core.model.alerts import Channel
from core.model.definitions import Definitions
from core.model.problems import ProblemKind, TableStatus
from core.model.steps import ExtractStep, FilesStep
from core.monitoring import problem_text, slowing
from core.monitoring.alerts import send
from core.monitoring.health import Health
from core.services import connections, coverage, sites
from core.services.access import Caller, for_admins
from core.sources import profiling, trial
from core.steps import integrity
from core.steps.extract import delivery
from core.steps.files.inbox import folder_of
from core.store import hash_key, packages, problems
from core.text import counted, listed
from core.timing.dates import show
from core.timing.windows import BEGINNING
from core.timing.zones import RULES_VERSION
from core.warehouse.base import WriterLease
from core.warehouse.damage import LostError

LOW_DISK_BYTES, FULL_DISK_BYTES = 2 * 2**30, 100 * 2**20
LOW_DISK_DAYS = 90
_GROWTH_PERIOD = timedelta(days=7)
_PACKAGE_OVERHEAD_BYTES = 12 * 2**10  # its folders, and the unused ends of its files' blocks


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str


class _WarningError(BynineError):
    """A finding that is worth knowing, but does not stop any work."""


class _ShownError(BynineError):
    """A failure that the home page already shows, so it needs no notice from `doctor`."""


@for_admins
def examine(caller: Caller) -> list[Finding]:
    """Run every check. Those that fail stay on an admin's home page until they next pass."""
    workspace, findings, failed = caller.workspace, [], {}
    scrub = workspace.definitions().scrub
    for name, check in _checks(caller):
        try:
            findings.append(Finding(name, "ok", check()))
        except (BynineError, OSError) as error:
            detail = " ".join(scrub(str(error)).split())
            is_warning = isinstance(error, _WarningError)
            findings.append(Finding(name, "warning" if is_warning else "failed", detail))
            if not isinstance(error, _WarningError | _ShownError):
                failed[name] = detail
    # A store that failed its own check may refuse this write.
    with suppress(BynineError, DatabaseError), workspace.store.write() as session:
        _record(session, workspace.definitions(session), failed, workspace.now())
    return findings


def _record(
    session: Session, definitions: Definitions, failed: dict[str, str], now: datetime
) -> None:
    """Keep a notice open for each failed check, unless another problem has the same cause."""
    unreadable = problems.open_problems(session, ProblemKind.CONNECTION)
    known = {f"connection {each.subject}" for each in unreadable}
    for name, dataset in definitions.datasets.items():
        if f"connection {dataset.connection}" in failed:
            known.add(f"dataset {name}")
    if problems.open_problems(session, ProblemKind.WAREHOUSE):
        known.add("warehouse")
    causes = {name: detail for name, detail in failed.items() if name not in known}
    for problem in problems.open_problems(session, ProblemKind.CHECK):
        if problem.subject not in causes:
            problems.close(session, problem, now)
    for name, detail in causes.items():
        problems.report(session, ProblemKind.CHECK, name, detail, now)


def _checks(caller: Caller) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each check's name and function. The function returns what it found, or raises the fault."""
    workspace, defined = caller.workspace, caller.workspace.definitions()
    yield "store", partial(_store, caller)
    yield "warehouse", partial(_warehouse, caller)
    for name in defined.connections:
        yield f"connection {name}", partial(_connection, caller, name)
    key = partial(hash_key.get, workspace)
    tried = trial.try_datasets(defined, list(defined.datasets), workspace.source_url, key)
    for name, result in tried.items():
        yield f"dataset {name}", partial(_dataset, result)
    for name, channel in defined.alerts.items():
        yield f"alert channel {name}", partial(_channel, channel)
    for folder in sorted({folder_of(step.files) for step in defined.steps_of(FilesStep).values()}):
        yield "inbox", partial(_inbox, folder)
    yield "disk", partial(_disk, workspace.home)
    if defined.settings.package_folder:
        yield "disk for packages", partial(_disk, workspace.package_folder)
    if workspace.package_folder.is_dir():
        yield "packages", partial(_package_growth, caller)
    if any(step.format for step in defined.steps_of(ExtractStep).values()):
        yield "deliveries", partial(_deliveries, caller)
    if defined.jobs:
        yield "tables", partial(_tables, caller)
        yield "runtimes", partial(_runtimes, caller)
    yield "zone rules", partial(_zone_rules, workspace.now().year)
    yield "workers", partial(_workers, caller)
    if defined.sites:
        yield "sites", partial(_sites, caller)
    yield "plan", partial(_plan, caller)


def _store(caller: Caller) -> str:
    store = caller.workspace.store
    if not store.is_sqlite:
        return "PostgreSQL answers."
    with store.read() as session:
        verdict = session.connection().exec_driver_sql("PRAGMA quick_check(1)").scalar()
    if verdict != "ok":
        raise BynineError(f"The SQLite file is damaged. Restore a backup. {verdict}")
    return "The SQLite file is sound."


def _warehouse(caller: Caller) -> str:
    workspace, damage = caller.workspace, None
    try:
        integrity.check(workspace, WriterLease())
    except LostError as error:
        damage = error
    with workspace.store.read() as session:
        definitions = workspace.definitions(session)
        if lost := integrity.lost_steps(session, definitions):
            raise _ShownError(integrity.lost_message(definitions, lost))
    if damage:
        raise damage
    file = warehouse.embedded_file(workspace.warehouse_url)
    if file and not file.exists():
        return f"The first load will make {file}."
    return "DuckDB opens." if file else "PostgreSQL answers."


def _connection(caller: Caller, name: str) -> str:
    workspace = caller.workspace
    detail = f"It answers. Tables and views: {len(connections.tables(caller, name)):,}."
    url = workspace.source_url(workspace.definitions().connections[name])
    if (replica := profiling.replica(url)) is None:
        return detail
    if through := replica.replayed_through:
        how_far = "is stopped" if through == BEGINNING else f"stands at {show(through, 'UTC')}"
        raise _WarningError(f"{detail} It is a replica, and its replay {how_far}. {replica.unseen}")
    if replica.unseen:
        raise _WarningError(f"{detail} {replica.unseen}")
    return f"{detail} It is a replica, and is not behind."


def _dataset(result: trial.Result) -> str:
    if result.error:
        raise result.error
    if not result.has_rows:
        raise _WarningError("It has no rows.")
    return "Its first rows can be read."


def _channel(channel: Channel) -> str:
    send.notifier(channel.url)
    return "Its URL is usable. Nothing was sent."


def _inbox(folder: Path) -> str:
    if not folder.is_dir():
        raise BynineError(f"{folder} does not exist.")
    return f"{folder} is there."


def _disk(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=folder):
        free = shutil.disk_usage(folder).free
    detail = f"{free / 2**30:,.1f} GB free for {folder}."
    if free < LOW_DISK_BYTES:
        raise (BynineError if free < FULL_DISK_BYTES else _WarningError)(f"Only {detail}")
    return detail


def _package_growth(caller: Caller) -> str:
    workspace, now = caller.workspace, caller.workspace.now()
    with workspace.store.read() as session:
        count, size, first = packages.growth(session, now - _GROWTH_PERIOD)
    if first is None:
        return f"None was made in the last {_GROWTH_PERIOD.days} days."
    days = max((now - first) / timedelta(days=1), 1)
    daily = (size + count * _PACKAGE_OVERHEAD_BYTES) / days
    days_left = shutil.disk_usage(workspace.package_folder).free / daily
    detail = f"About {count / days:,.0f} a day, taking {daily / 2**20:,.1f} MB."
    keep = workspace.definitions().settings.keep_packages
    if keep and keep / timedelta(days=1) <= days_left:
        return f"{detail} The disk has room for as long as they are kept."
    if days_left > 3650:
        return f"{detail} At that rate the disk lasts over ten years."
    detail += f" At that rate the disk is full in {counted(int(days_left), 'day')}."
    if days_left < LOW_DISK_DAYS:
        raise _WarningError(f"{detail} Set a shorter keep_packages, or another package_folder.")
    return detail


def _deliveries(caller: Caller) -> str:
    """Check deliveries without connecting, since only sending a package really tests one."""
    definitions = caller.workspace.definitions()
    for name, step in definitions.steps_of(ExtractStep).items():
        for dataset in step.extract if step.format else ():
            definitions.check_packable(dataset)
        for id, address in delivery.addresses(definitions, name).items():
            if isinstance(address, str):
                raise BynineError(f"{name} cannot send to slice {id}. {address}")
    with caller.workspace.store.read() as session:
        failing = [head for head, _ in packages.queues(session) if head.error]
    if failing:
        ids = listed(dict.fromkeys(head.slice for head in failing))
        raise _WarningError(f"Packages are waiting for slice {ids}. {failing[0].error}")
    return "No package has failed to be sent."


def _tables(caller: Caller) -> str:
    """Summarise tables' statuses. Trouble is only a warning, since runs can still mend it."""
    with caller.workspace.store.read() as session:
        health = Health(session, caller.workspace.definitions(session))
        counts = Counter(map(health.status, health.lineage.step_of))
        wrong = [problem_text.title(each) for each in health.problems if not each.kind.is_notice]
    said = ", ".join(f"{counts[each]:,} {each}" for each in TableStatus if counts[each])
    detail = f"By status: {said or 'there are none'}."
    if wrong:
        raise _WarningError(f"{detail} {'. '.join(wrong[:3])}. `bynine problems` says more.")
    if counts[TableStatus.STALE]:
        raise _WarningError(f"{detail} The age of some is not known. `bynine tables` says which.")
    return detail


def _zone_rules(year: int) -> str:
    if int(RULES_VERSION[:4]) < year - 1:
        raise _WarningError(f"tzdata {RULES_VERSION} is over a year old. Upgrade that package.")
    return f"tzdata {RULES_VERSION}."


def _workers(caller: Caller) -> str:
    engines = [w for w in liveness.worker_statuses(caller.workspace) if w.is_engine and w.is_alive]
    if liveness.scheduler_is_alive(caller.workspace):
        return f"Alive: {', '.join(f'{each.host} (process {each.pid})' for each in engines)}."
    if engines:
        raise _ShownError("A worker is up, but its scheduler has stalled. See its log.")
    # A workspace that is used through commands alone needs none.
    raise _WarningError("None is running, so nothing starts by itself. Start `bynine up`.")


def _runtimes(caller: Caller) -> str:
    trends = slowing.plan_trends(caller.workspace).values()
    if growing := [trend.sentence for trend in trends if trend.needs_warning]:
        raise _WarningError(" ".join(growing))
    return "No job is on course to outgrow the budget within a month."


def _sites(caller: Caller) -> str:
    stored = caller.workspace.definitions().sites
    if wrong := [
        f"{name} is in {stored[name].zone} (its place is in {each.candidates[0]})"
        for name, each in sites.contradictions(caller).items()
    ]:
        raise _WarningError(f"{listed(wrong, 5)}. Correct the zone, or the city and country.")
    return "No zone contradicts its site's city or country."


def _plan(caller: Caller) -> str:
    defined, year = caller.workspace.definitions(), caller.workspace.now().year
    followers = [name for name, job in defined.jobs.items() if job.follows_plan]
    if followers and not defined.schedules:
        raise BynineError(f"It has no schedule, so {followers[0]} never starts. See `bynine plan`.")
    if not (defined.sites and defined.schedules and followers):
        raise _WarningError("Freshness needs sites, a schedule, and a job that follows the plan.")
    served = coverage.over(caller, year)
    detail = f"It fully serves {served.totals.share:.1%} of site-days in {year}."
    if short := [s for s in served.sites if s.full_days + s.accepted_days < s.working_days]:
        raise _WarningError(
            f"{detail} Sites with a shortfall that nobody accepted: {len(short):,}."
        )
    return detail
