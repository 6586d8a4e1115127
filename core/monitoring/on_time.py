"""Keeping the on-time history: a result for each site as each working day's deadline passes."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

from core.freshness.explain import DayCause
from core.freshness.jobs import GRACE
from core.freshness.on_time import (
    MAX_WAIT,
    DataThroughPoint,
    DeadlineResult,
    job_result,
    merge_results,
)
from core.freshness.promises import serving_jobs
from core.freshness.status import SiteStatus
from core.monitoring.explain import explain_days
from core.monitoring.freshness import REACH, plans_of
from core.monitoring.health import Health
from core.planning.coverage import Promise
from core.planning.site_days import SiteCalendar, dates
from core.store import data_through, key_values, on_time
from core.store.workspace import Workspace
from core.timing.windows import Window

MAX_HISTORY = timedelta(days=3 * 366)
# A longer gap between imported runs is taken to be runs that were not exported, not an outage.
MAX_GAP_BETWEEN_FILES = timedelta(days=7)

_RECORDED_UNTIL = "verdicts_settled"
_DAY = timedelta(days=1)


def record_deadlines(workspace: Workspace) -> None:
    """Record each deadline that has passed since the last call, and any late data's arrival."""
    now = workspace.now()
    with workspace.store.read() as session:
        mark = key_values.get(session, _RECORDED_UNTIL)
    since = max(datetime.fromisoformat(mark), now - MAX_HISTORY) if mark else now
    passed = Window(min(since, now), now)
    # A run that ended just before the last call may have been committed just after it.
    recorder = Recorder(workspace, Window(passed.start - GRACE, now), now)
    recorder.revise(None, replace=False)
    for day in days_around(passed):
        recorder.add(day, passed, None)
    with workspace.store.write() as session:
        key_values.put(session, _RECORDED_UNTIL, now.isoformat())
    explain_days(workspace)


def import_runs(workspace: Workspace, job: str, ends: Window, max_gap: timedelta) -> None:
    """Update the history for outside runs that ended in the window, its end included.

    The days between those runs and the job's nearest other runs are filled in too, unless the gap
    is longer than `max_gap`.
    """
    record_deadlines(workspace)
    now = workspace.now()
    with workspace.store.read() as session:
        before, after = data_through.nearest_ends(session, job, ends)
    ends = Window(
        before if before and ends.start - before <= max_gap else ends.start,
        after if after and after - ends.end <= max_gap else ends.end,
    )
    ends = Window(max(ends.start, now - MAX_HISTORY), ends.end)
    if ends.end < ends.start:
        return
    recorder = Recorder(workspace, ends, now)
    recorder.revise(job, replace=False)
    covered = Window(ends.start, min(ends.end + _DAY, now))
    for day in days_around(covered):
        recorder.add(day, covered, job)
    explain_days(workspace)


def correct(workspace: Workspace, job: str, ends: Window) -> None:
    """Revise results after outside runs in the window were corrected. Results may get worse."""
    Recorder(workspace, ends, workspace.now()).revise(job, replace=True)


def days_around(window: Window) -> list[date]:
    """Every date that some zone has in the window."""
    return dates((window.start - _DAY).date(), (window.end + _DAY).date())


class Recorder:
    """Works out results for the days around runs that ended in a window, one write per day."""

    def __init__(self, workspace: Workspace, ends: Window, now: datetime) -> None:
        self.workspace, self.ends, self.now = workspace, ends, now
        self.definitions = workspace.definitions()
        self.plans = plans_of(workspace, self.definitions)
        self._points: dict[str, list[DataThroughPoint]] = {}
        self._results: dict[tuple[Promise, str], DeadlineResult | None] = {}
        alike = defaultdict(list)
        for name, site in self.definitions.sites.items():
            if not site.planned:
                alike[SiteCalendar.of(self.definitions, site), site.jobs].append(name)
        self._alike = list(alike.values())

    def add(self, day: date, deadlines: Window, imported_job: str | None) -> None:
        if rows := list(self._rows(day, deadlines, imported_job)):
            with self.workspace.store.write() as session:
                on_time.add_missing(session, day, rows)

    def revise(self, only: str | None, *, replace: bool) -> None:
        """Recompute stored results against their own promises, for one job or for all.

        Without `replace`, a result can only improve.
        """
        reach = Window(self.ends.start - MAX_WAIT, min(self.ends.end + REACH, self.now))
        for day in days_around(reach):
            with self.workspace.store.read() as session:
                found = on_time.affected_by_runs(session, day, self.ends)
            changed = []
            for row in found:
                promise, old = row.promise, row.by_job
                new = {job: self.result(promise, job) for job in old if only in (None, job)}
                new = old | (
                    new if replace else {j: merge_results(old[j], s) for j, s in new.items()}
                )
                # A failure that is reported or corrected may change the cause and not the result.
                may_have_new_cause = replace or row.cause in (None, DayCause.NOT_STARTED)
                is_late = only in old and row.status is SiteStatus.LATE
                if new != old or (is_late and may_have_new_cause):
                    changed.append(row.sqlmodel_update(on_time.columns(promise, new, row.imported)))
            if changed:
                with self.workspace.store.write() as session:
                    session.add_all(changed)

    def _rows(self, day: date, deadlines: Window, imported: str | None) -> Iterator[dict[str, Any]]:
        for names in self._alike:
            site = self.definitions.sites[names[0]]
            promise = self.plans.promise(site, day, self.now)
            if (
                promise.status == "day_off"
                or not deadlines.start <= promise.deadline <= deadlines.end
            ):
                continue
            by_job = {
                j: self.result(promise, j) for j in serving_jobs(self.definitions, site, promise)
            }
            if not by_job or (imported and not by_job.get(imported)):
                continue
            row = on_time.columns(promise, by_job, imported is not None)
            # After the last imported run, a missing run was just not exported, so the day is not
            # late.
            if imported and row["status"] is SiteStatus.LATE and promise.deadline > self.ends.end:
                continue
            yield from (row | {"site": name, "day": day, "zone": site.zone} for name in names)

    def result(self, promise: Promise, job: str) -> DeadlineResult | None:
        if job not in self._points:
            since = self.ends.start - MAX_WAIT - REACH
            until = min(self.ends.end + REACH + MAX_WAIT + 2 * _DAY, self.now)
            with self.workspace.store.read() as session:
                health = Health(session, self.definitions)
                self._points[job] = health.data_through_history(job, since, until)
        if (promise, job) not in self._results:
            self._results[promise, job] = job_result(promise, self._points[job])
        return self._results[promise, job]
