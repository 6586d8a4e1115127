"""Correcting the on-time history after outside runs have been removed."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import cache, partial

from sqlmodel import Session

from core.freshness.on_time import MAX_WAIT, DeadlineResult
from core.freshness.status import SiteStatus, delivered
from core.model.external_runs import ExternalRun
from core.monitoring.explain import explain_days
from core.monitoring.on_time import MAX_GAP_BETWEEN_FILES, MAX_HISTORY, Recorder, days_around
from core.store import data_through, on_time
from core.store.on_time import OnTimeResult
from core.store.runs import Run
from core.store.workspace import Workspace
from core.timing.windows import Window
from core.timing.zones import day_start

_DAY = timedelta(days=1)


def still_counted(session: Session, runs: Sequence[ExternalRun]) -> list[ExternalRun]:
    """Those of the runs whose data-through or end time appears in some day's result."""
    recorded: set[tuple[str, datetime | None]] = set()
    for job in {run.job for run in runs}:
        for _, result in _results_near(session, job, runs):
            recorded.update((job, instant) for instant in result)
    return [run for run in runs if any((run.job, at) in recorded for at in _instants([run]))]


def remove_runs(
    workspace: Workspace, deleted: Sequence[ExternalRun], pruned: Sequence[ExternalRun]
) -> None:
    """Recompute the days that these runs decided, and drop the days that only they filled in.

    The `deleted` runs have just been removed from the store. The `pruned` runs had already been
    removed by retention, but the days that they decided are still on record.
    """
    now = workspace.now()
    for job in sorted({run.job for run in (*deleted, *pruned)}):
        own = [run for run in (*deleted, *pruned) if run.job == job]
        instants = _instants(own)
        with workspace.store.read() as session:
            results = _results_near(session, job, own)
            days = {day for day, result in results if not instants.isdisjoint(result)}
            gap = _gap_left_by(session, job, [run for run in deleted if run.job == job], now)
        if gap:
            days.update(days_around(Window(max(gap.start, now - MAX_HISTORY), gap.end)))
        if days:
            first, last = (day_start(day, "UTC") for day in (min(days), max(days)))
            recorder = Recorder(workspace, Window(first, last), now)
            for day in sorted(days):
                with workspace.store.write() as session:
                    _revise_day(session, recorder, day, job, instants, gap)
    explain_days(workspace)


def _revise_day(
    session: Session,
    recorder: Recorder,
    day: date,
    job: str,
    instants: set[datetime],
    gap: Window | None,
) -> None:
    other_outside_jobs = [
        name for name, each in recorder.definitions.jobs.items() if each.external and name != job
    ]
    # Many sites share a deadline.
    neighbours = cache(partial(data_through.neighbours, session, job))
    for row in on_time.between(session, day, day):
        by_job = row.by_job
        if (old := by_job.get(job)) is None:
            continue
        is_in_gap = gap is not None and gap.start <= row.deadline <= gap.end
        # A result with no data came from failed runs, which leave no instant in it to match on.
        if not instants.isdisjoint(old) or (is_in_gap and old.data_through is None):
            by_job[job] = recorder.result(row.promise, job)
        is_filled_in = by_job[job] is not None
        if is_in_gap:
            is_filled_in = _fills_in(row, by_job[job], *neighbours(row.deadline))
        is_filled_in_by_another = any(
            result and result.arrived_at for result in map(by_job.get, other_outside_jobs)
        )
        if row.imported and not is_filled_in and not is_filled_in_by_another:
            session.delete(row)
        elif by_job[job] != old or (is_in_gap and row.status is SiteStatus.LATE):
            row.sqlmodel_update(on_time.columns(row.promise, by_job, row.imported))


def _instants(runs: Sequence[ExternalRun]) -> set[datetime]:
    """The instants of these runs that a result can record: data-through, and end time."""
    return {at for run in runs if run.data_through for at in (run.data_through, run.finished)}


def _results_near(
    session: Session, job: str, runs: Sequence[ExternalRun]
) -> Iterator[tuple[date, DeadlineResult]]:
    first = min(run.started for run in runs) - MAX_WAIT - _DAY
    return on_time.job_results_since(session, job, first.date())


def _gap_left_by(
    session: Session, job: str, runs: Sequence[ExternalRun], now: datetime
) -> Window | None:
    """The window from the last remaining run before these runs to the first one after them."""
    if not runs:
        return None
    ends = Window(min(run.finished for run in runs), max(run.finished for run in runs))
    before, after = data_through.nearest_ends(session, job, ends)
    return Window(before or ends.start, after or min(ends.end + _DAY, now))


def _fills_in(
    row: OnTimeResult, result: DeadlineResult | None, before: Run | None, after: Run | None
) -> bool:
    """Whether importing just the remaining runs would have given this day a result."""
    if result is None or before is None or before.finished_at is None:
        return False
    if after and after.finished_at:
        # An imported run's `reason` names its file. A run that was reported live has none.
        is_one_report = before.reason == after.reason
        is_reported_alone = not max(before, after, key=lambda run: run.id).reason
        is_short = after.finished_at - before.finished_at <= MAX_GAP_BETWEEN_FILES
        if is_one_report or is_reported_alone or is_short:
            return True
    was_kept = delivered(row.promise, result.data_through) is not None
    return was_kept and row.deadline <= before.finished_at + _DAY
