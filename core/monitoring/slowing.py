"""Telling admins, a month ahead, that a job is on course to outgrow the budget."""

from datetime import timedelta

from core.freshness.outcomes import trigger_of
from core.model.problems import ProblemKind
from core.monitoring.trends import MONTH, Trend, job_trend
from core.store import problems
from core.store.workspace import Workspace

# The date moves a little with every run, so an open notice stays until it is clearly further off.
_STAYS_WITHIN = 2 * MONTH
# A notice that was dismissed or closed is not raised again for this long.
_QUIET_FOR = timedelta(days=14)


def plan_trends(workspace: Workspace) -> dict[str, Trend]:
    """The trend of each job that follows the plan, and so has a budget to keep."""
    with workspace.store.read() as session:
        jobs = workspace.definitions(session).jobs
        return {
            name: job_trend(workspace, session, name)
            for name, job in jobs.items()
            if trigger_of(job).kind in ("plan", "schedule")
        }


def review(workspace: Workspace) -> None:
    """Open, update or close each job's notice."""
    now, trends = workspace.now(), plan_trends(workspace)
    with workspace.store.read() as session:
        is_any_open = bool(problems.open_problems(session, ProblemKind.SLOWING))
    if not is_any_open and not any(trend.needs_warning for trend in trends.values()):
        return
    with workspace.store.write() as session:
        for notice in problems.open_problems(session, ProblemKind.SLOWING):
            trend = trends.pop(notice.subject, None)
            if trend and trend.over_budget_at and trend.over_budget_at <= now + _STAYS_WITHIN:
                notice.text, notice.seen_at = trend.sentence, now
            else:
                problems.close(session, notice, now)
        for name, trend in trends.items():
            is_quiet = any(
                past.kind is ProblemKind.SLOWING
                and past.closed_at
                and now - past.closed_at < _QUIET_FOR
                for past in problems.about(session, name, limit=100)
            )
            if trend.needs_warning and not is_quiet:
                problems.report(session, ProblemKind.SLOWING, name, trend.sentence, now, job=name)
