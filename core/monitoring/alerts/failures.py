"""Alerts about failures: one for each new cause, and one when all of a job's tables are good."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from sqlalchemy import func
from sqlmodel import Session, col, select

from core.freshness.promises import serving_jobs
from core.freshness.status import delivered
from core.model.alerts import AlertKind
from core.model.problems import STEP_FAILURES, ProblemKind, TableStatus
from core.model.sites import Site
from core.monitoring import problem_text
from core.monitoring.alerts.blips import is_blip
from core.monitoring.alerts.rules import RECENT, AlertCandidate, first_line
from core.monitoring.freshness import FreshnessReader
from core.planning.site_days import SiteCalendar
from core.store import alerts, key_values, problems, run_search
from core.store.alerts import Alert
from core.store.problems import Problem
from core.store.runs import BROKEN, Run, Status
from core.text import counted, listed
from core.timing.dates import show
from core.timing.zones import local

DASHBOARD_URL = "dashboard_url"

_FAILURES = (*STEP_FAILURES, ProblemKind.JOB_FAILED, ProblemKind.REQUEST_FAILED)
# A job with this many alerts in an hour is flapping. It counts as recovered only after an hour
# without a failure.
_FLAPPING, _HOUR = 5, timedelta(hours=1)
# Wait this long for an unfinished run's other failures, so that one message has them all.
_GATHER = timedelta(minutes=2)
_MAX_CAUSES, _MAX_DEADLINES, _DAYS_AHEAD = 10, 5, 4
_STATES = (AlertKind.FAILED, AlertKind.JOB_RECOVERED)


def changes_of_state(reader: FreshnessReader) -> Iterator[AlertCandidate]:
    """Failure and recovery alerts for every job. A request counts as a job, under its label."""
    session, recent = reader.session, defaultdict(list)
    for problem in problems.seen_since(session, reader.now - RECENT, _FAILURES):
        if problem.alerted_at or not is_blip(reader, problem):
            recent[problem.job or problem.subject].append(problem)
    for job in sorted(recent.keys() | alerts.open_by_subject(session, _STATES[:1], _STATES[1])):
        history = select(Alert).where(col(Alert.kind).in_(_STATES), Alert.subject == job)
        past_alerts = list(session.exec(history.order_by(col(Alert.id).desc()).limit(_FLAPPING)))
        if new_failures := _failures_to_alert(reader, recent[job], past_alerts):
            yield _failed(reader, job, new_failures, past_alerts)
        elif _is_good_again(reader, job):
            yield from _recovered(reader, job, recent[job], past_alerts)


def _failures_to_alert(
    reader: FreshnessReader, recent: Sequence[Problem], past_alerts: list[Alert]
) -> list[Problem]:
    """The open failures that have had no alert, or have recurred a day after their last one."""
    # A cause that closed and reopened is not alerted again, unless a recovery alert was raised in
    # between.
    streak = list(takewhile(lambda alert: alert.kind is AlertKind.FAILED, past_alerts))
    since = max(streak[-1].raised_at, reader.now - RECENT) if streak else None
    known = {_cause(p) for p in recent if since and p.alerted_at and p.alerted_at >= since}
    new_failures = [
        each
        for each in recent
        if each.closed_at is None and _cause(each) not in known
        if each.alerted_at is None or each.seen_at >= each.alerted_at + RECENT
    ]
    if new_failures and min(each.opened_at for each in new_failures) > reader.now - _GATHER:
        run = reader.session.get(Run, new_failures[-1].run_id)
        return [] if run and not run.status.is_over else new_failures
    return new_failures


def _cause(problem: Problem) -> tuple[str, str, str]:
    return problem.kind, problem.subject, problem.variant


def _failed(
    reader: FreshnessReader, job: str, new_failures: Sequence[Problem], past_alerts: list[Alert]
) -> AlertCandidate:
    last = max(new_failures, key=lambda each: (each.seen_at, each.id))
    lines = [
        f"Run {last.run_id} failed at {show(last.seen_at, 'UTC')}.",
        *_causes(reader, new_failures),
    ]
    if job in reader.definitions.jobs:
        ids, every = {each.id for each in new_failures}, reader.health.problems_of_job(job)
        if older := [p.subject for p in every if p.kind in _FAILURES and p.id not in ids]:
            lines.append(f"Still failing from before: {listed(older)}.")
    if (count := _failed_runs(reader, job)) > 1:
        lines.append(f"That makes {count:,} failures in 24 hours.")
    if sum(each.raised_at > reader.now - _HOUR for each in past_alerts) >= _FLAPPING - 1:
        lines.append("It keeps failing, so it counts as mended only after a good hour.")
    lines += [*_sites_at_risk(reader, job), _link(reader.session, last.run_id)]
    event = f"run {last.run_id} problem {max(each.id for each in new_failures)}"
    return AlertCandidate(
        AlertKind.FAILED, job, event, "\n".join(lines), problems=_ids(new_failures)
    )


def _is_good_again(reader: FreshnessReader, job: str) -> bool:
    """Whether the job really works again.

    A closed problem does not show that, since dismissing it or removing its job also closes it.
    """
    defined, health = reader.definitions.jobs.get(job), reader.health
    if defined and not defined.external:
        tables = health.lineage.tables_of_job[job]
        return not health.is_broken(job) and TableStatus.NEVER not in map(health.status, tables)
    is_open = any(each.kind in _FAILURES and each.subject == job for each in health.problems)
    return not is_open and _last_success(reader.session, job) is not None


def _recovered(
    reader: FreshnessReader, job: str, recent: Sequence[Problem], past_alerts: list[Alert]
) -> Iterator[AlertCandidate]:
    was_alerted = bool(past_alerts) and past_alerts[0].kind is AlertKind.FAILED
    unalerted = [each for each in recent if each.closed_at and each.alerted_at is None]
    is_flapping = (
        len(past_alerts) == _FLAPPING
        and past_alerts[0].raised_at - past_alerts[-1].raised_at < _HOUR
    )
    failed_lately = any(each.seen_at > reader.now - _HOUR for each in recent)
    if not (was_alerted or unalerted) or (is_flapping and failed_lately):
        return
    lines = ["All of its tables have been built since it failed."]
    if (run := _last_success(reader.session, job)) and run.finished_at:
        lines = [f"Run {run.id} succeeded at {show(run.finished_at, 'UTC')}."]
    if count := _failed_runs(reader, job):
        lines.append(f"The last 24 hours had {counted(count, 'failure')}.")
    if not was_alerted:  # it failed and recovered between two checks
        lines += [f"The last was run {unalerted[-1].run_id}.", *_causes(reader, unalerted)]
    event = f"from alert {past_alerts[0].id}" if was_alerted else f"from problem {unalerted[-1].id}"
    yield AlertCandidate(
        AlertKind.JOB_RECOVERED, job, event, "\n".join(lines), problems=_ids(unalerted)
    )


def _last_success(session: Session, job: str) -> Run | None:
    """The job's latest run, if it succeeded."""
    last = run_search.last_ended(session, [job]).get(job)
    return last if last and last.status is Status.SUCCEEDED else None


def _failed_runs(reader: FreshnessReader, job: str) -> int:
    lately = col(Run.finished_at).between(reader.now - RECENT, reader.now)
    failed = select(func.count()).where(Run.job == job, col(Run.status).in_(BROKEN), lately)
    return reader.session.exec(failed).one()


def _ids(found: Sequence[Problem]) -> tuple[int, ...]:
    return tuple(each.id for each in found)


def _causes(reader: FreshnessReader, found: Sequence[Problem]) -> list[str]:
    """A line for each cause. Tables that failed with the same error share a line."""
    lines, tables_by_error = [], defaultdict(list)
    for problem in found:
        error = first_line(problem.text)
        if problem.kind is ProblemKind.FAILED:
            tables_by_error[error].append(problem.subject)
        elif problem.kind in STEP_FAILURES:
            tables = () if problem.closed_at else reader.health.held_up_by(problem)
            held_up = problem_text.holding_up(tables)
            lines.append(f"{problem.subject}: {error.rstrip('.')}. {held_up}".strip())
        else:
            lines.append(error)
    lines += sorted(f"{listed(sorted(set(names)))}: {e}" for e, names in tables_by_error.items())
    lines = list(dict.fromkeys(lines))
    if len(lines) > _MAX_CAUSES:
        lines[_MAX_CAUSES:] = [f"And {counted(len(lines) - _MAX_CAUSES, 'more cause')}."]
    return lines


def _sites_at_risk(reader: FreshnessReader, job: str) -> list[str]:
    """Each site's first deadline that the job has yet to deliver for, soonest first."""
    definitions = reader.definitions
    if job not in definitions.jobs:
        return []

    deadlines: dict[object, datetime | None] = {}
    due: dict[datetime, dict[str, Site]] = {}
    for name, site in definitions.sites.items():
        if (alike := (SiteCalendar.of(definitions, site), site.jobs)) not in deadlines:
            deadlines[alike] = _unmet_deadline(reader, site, job)
        if not site.planned and (at := deadlines[alike]):
            due.setdefault(at, {})[name] = site
    groups = sorted(due.items())
    lines = [
        f"{'Late since' if at <= reader.now else 'At risk by'} "
        f"{show(at, next(iter(sites.values())).zone)}: {listed(sites, 5)}."
        for at, sites in groups[:_MAX_DEADLINES]
    ]
    if later := sum(len(sites) for _, sites in groups[_MAX_DEADLINES:]):
        lines.append(f"And later, {counted(later, 'more site')}.")
    return lines


def _unmet_deadline(reader: FreshnessReader, site: Site, job: str) -> datetime | None:
    today = local(reader.now, site.zone).date()
    for ahead in range(_DAYS_AHEAD):
        promise = reader.plans.promise(site, today + timedelta(days=ahead), reader.now)
        is_owed = promise.status != "day_off" and job in serving_jobs(
            reader.definitions, site, promise
        )
        if is_owed and not delivered(promise, reader.job(job).data_through):
            return promise.deadline
    return None


def _link(session: Session, run_id: int | None) -> str:
    url = os.environ.get("BYNINE_PUBLIC_URL") or key_values.get(session, DASHBOARD_URL)
    return f"{url.rstrip('/')}/history?run={run_id}" if url else f"See `bynine log {run_id}`."
