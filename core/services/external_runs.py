"""Runs that another scheduler made: recording them singly or from a file, and removing them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import delete, insert, update
from sqlmodel import Session, col, select

from core.errors import NotFoundError
from core.geo.zone_names import zone_name
from core.importers import external_runs
from core.model.definitions import named
from core.model.external_runs import ExternalRun
from core.monitoring import on_time, on_time_removal, slowing
from core.services.access import Caller, for_admins
from core.store import job_problems
from core.store.runs import Run, RunKind, Status, with_key
from core.text import counted
from core.timing.dates import show
from core.timing.windows import Window

_BATCH = 5000


@dataclass(frozen=True)
class Imported:
    added: int
    corrected: int
    unchanged: int
    failed: int  # how many of all those are failures
    unfinished: int
    first_start: datetime | None
    last_start: datetime | None
    ignored_columns: list[str]

    @property
    def summary(self) -> str:
        said = [f"{self.added:,} new, {self.corrected:,} corrected, {self.unchanged:,} unchanged."]
        if self.first_start and self.last_start:
            first, last = show(self.first_start, "UTC"), show(self.last_start, "UTC")
            said.append(f"The runs start from {first} to {last}, and {self.failed:,} failed.")
        if self.unfinished:
            said.append(f"Left out as unfinished or skipped: {self.unfinished:,}.")
        if self.ignored_columns:
            said.append(f"Columns not used: {', '.join(self.ignored_columns)}.")
        return " ".join(said)


@dataclass(frozen=True)
class Removed:
    removed: int
    pruned: int  # already removed by retention, but still counted in on-time results
    changed: int  # left alone, because a later report corrected them
    not_found: int

    @property
    def total(self) -> int:
        return self.removed + self.pruned

    @property
    def summary(self) -> str:
        said = [f"Removed {counted(self.removed, 'run')}."]
        if self.pruned:
            said.append(
                f"Took {counted(self.pruned, 'older run')} out of the on-time history. Runs that "
                "old are no longer kept, so import the right ones again to fill in their days."
            )
        if self.changed:
            said.append(f"Left {counted(self.changed, 'run')} that a later report corrected.")
        if self.not_found:
            said.append(f"Not on record: {self.not_found:,}.")
        return " ".join(said)


@dataclass(frozen=True)
class _Differences:
    added: list[ExternalRun]
    corrected: dict[ExternalRun, datetime]  # each with its previously recorded end time


@for_admins
def jobs(caller: Caller) -> list[str]:
    return [name for name, job in caller.workspace.definitions().jobs.items() if job.external]


@for_admins
def record(
    caller: Caller,
    job: str,
    started: datetime,
    finished: datetime,
    through: datetime | None = None,
    failed: bool = False,
) -> Run:
    """Record a run. Its job and start identify it, so reporting it again corrects it."""
    workspace, run = caller.workspace, ExternalRun(job, started, finished, through, failed)
    run.check(workspace.definitions(), workspace.now())
    with workspace.store.write() as session:
        differences = _differences(session, [run])
        if differences.added or differences.corrected:
            _save(session, differences, caller.name, "")
            job_problems.update_for_outside_jobs(session, [job], workspace.now())
            caller.audit(
                session,
                "record",
                job,
                started=started,
                finished=finished,
                through=through,
                failed=failed,
            )
        saved = session.exec(select(Run).where(Run.idempotency_key == _key(run))).one()
    _update_history(caller, [run], differences, on_time.MAX_HISTORY)
    return saved


@for_admins
def import_file(
    caller: Caller,
    name: str,
    data: Path | bytes,
    reason: str = "",
    *,
    job: str | None = None,
    zone: str | None = None,
    dry_run: bool = False,
) -> Imported:
    """Import all of a CSV or XLSX file's runs, or none. Importing it again changes nothing."""
    workspace = caller.workspace
    found = _read(caller, data, job, zone)
    with workspace.store.read() if dry_run else workspace.store.write() as session:
        differences = _differences(session, found.runs)
        added, corrected = len(differences.added), len(differences.corrected)
        if not dry_run and added + corrected:
            _save(session, differences, caller.name, reason or f"Imported from {name}")
            job_problems.update_for_outside_jobs(
                session, {r.job for r in found.runs}, workspace.now()
            )
            caller.audit(session, "import runs", name, added=added, corrected=corrected, zone=zone)
    if not dry_run:
        _update_history(caller, found.runs, differences, on_time.MAX_GAP_BETWEEN_FILES)
        slowing.review(workspace)
    return Imported(
        added=added,
        corrected=corrected,
        unchanged=len(found.runs) - added - corrected,
        failed=sum(run.failed for run in found.runs),
        unfinished=found.unfinished,
        first_start=found.runs[0].started if found.runs else None,
        last_start=found.runs[-1].started if found.runs else None,
        ignored_columns=found.ignored_columns,
    )


@for_admins
def remove(caller: Caller, job: str, started: datetime, through: datetime | None = None) -> Removed:
    """Take back one run. `through` is needed only for a run that gave one and has been pruned."""
    workspace, run = caller.workspace, ExternalRun(job, started, started, through)
    with workspace.store.read() as session:
        stored = with_key(session, _key(run))
    if stored and stored.finished_at:
        failed = stored.status is Status.FAILED
        run = ExternalRun(job, started, stored.finished_at, stored.data_through, failed)
    else:
        named("job", workspace.definitions().jobs, job)
    done = _remove(caller, [run], job, dry_run=False)
    if not done.total:
        when = show(started, "UTC", seconds=True)
        raise NotFoundError(
            f"No reported run of '{job}' started at {when}. `bynine runs` lists the starts."
        )
    return done


@for_admins
def remove_file(
    caller: Caller,
    name: str,
    data: Path | bytes,
    *,
    job: str | None = None,
    zone: str | None = None,
    dry_run: bool = False,
) -> Removed:
    """Take back what importing this file, with this job and zone, put on record."""
    return _remove(caller, _read(caller, data, job, zone).runs, name, dry_run=dry_run)


def _read(
    caller: Caller, data: Path | bytes, job: str | None, zone: str | None
) -> external_runs.RunImport:
    definitions, now = caller.workspace.definitions(), caller.workspace.now()
    if job:
        ExternalRun(job, now, now).check(definitions, now)
    return external_runs.read(
        data, lambda run: run.check(definitions, now), job, zone and zone_name(zone)
    )


def _remove(caller: Caller, runs: Sequence[ExternalRun], subject: str, *, dry_run: bool) -> Removed:
    workspace = caller.workspace
    kept_since = workspace.now() - workspace.definitions().settings.keep_runs
    with workspace.store.read() if dry_run else workspace.store.write() as session:
        differences = _differences(session, runs)
        left_alone = {*differences.added, *differences.corrected}
        deleted = [run for run in runs if run not in left_alone]
        too_old = [run for run in differences.added if run.started < kept_since]
        pruned = on_time_removal.still_counted(session, too_old)
        if not dry_run and (deleted or pruned):
            _delete(session, deleted)
            job_problems.update_for_outside_jobs(session, {r.job for r in deleted}, workspace.now())
            caller.audit(
                session,
                "remove runs",
                subject,
                runs=len(deleted) + len(pruned),
                first_start=min(run.started for run in (*deleted, *pruned)),
            )
    if not dry_run:
        on_time_removal.remove_runs(workspace, deleted, pruned)
        slowing.review(workspace)
    not_found = len(differences.added) - len(pruned)
    return Removed(len(deleted), len(pruned), len(differences.corrected), not_found)


def _delete(session: Session, runs: Sequence[ExternalRun]) -> None:
    for first in range(0, len(runs), _BATCH):
        keys = [_key(run) for run in runs[first : first + _BATCH]]
        session.exec(delete(Run).where(col(Run.idempotency_key).in_(keys)))


def _key(run: ExternalRun) -> str:
    return f"outside {run.job} {run.started.astimezone(UTC).isoformat()}"


def _ending(run: ExternalRun) -> dict[str, Any]:
    return {
        "status": Status.FAILED if run.failed else Status.SUCCEEDED,
        "finished_at": run.finished,
        "data_through": run.data_through,
        "error": "The other scheduler reported that it failed." if run.failed else None,
    }


def _differences(session: Session, runs: Sequence[ExternalRun]) -> _Differences:
    unseen = {_key(run): run for run in runs}
    keys, corrected = list(unseen), {}
    query = select(Run.idempotency_key, Run.finished_at, Run.data_through)
    for first in range(0, len(keys), _BATCH):
        known = query.where(col(Run.idempotency_key).in_(keys[first : first + _BATCH]))
        for key, finished, through in session.exec(known):
            run = unseen.pop(str(key))
            if finished and (finished, through) != (run.finished, run.data_through):
                corrected[run] = finished
    return _Differences(list(unseen.values()), corrected)


def _save(session: Session, differences: _Differences, who: str, reason: str) -> None:
    shared = {"kind": RunKind.OUTSIDE, "requested_by": who, "reason": reason}
    rows = [
        {**shared, **_ending(run), "job": run.job, "idempotency_key": _key(run)}
        | dict.fromkeys(("requested_at", "due_at", "started_at"), run.started)
        for run in differences.added
    ]
    if rows:
        session.connection().execute(insert(Run), rows)
    for run in differences.corrected:
        session.exec(update(Run).where(col(Run.idempotency_key) == _key(run)).values(_ending(run)))


def _update_history(
    caller: Caller, runs: Sequence[ExternalRun], differences: _Differences, max_gap: timedelta
) -> None:
    """Update the on-time history for these runs.

    Unchanged runs are included, so that repeating an interrupted import completes it.
    """
    ends: dict[str, list[datetime]] = defaultdict(list)
    corrected: dict[str, list[datetime]] = defaultdict(list)
    for run in runs:
        ends[run.job].append(run.finished)
    for run, before in differences.corrected.items():
        corrected[run.job] += [before, run.finished]
    for job, found in corrected.items():
        on_time.correct(caller.workspace, job, Window(min(found), max(found)))
    for job, found in ends.items():
        on_time.import_runs(caller.workspace, job, Window(min(found), max(found)), max_gap)
