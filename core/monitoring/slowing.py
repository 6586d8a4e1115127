"""Telling admins, a month ahead, that a job is on course to outgrow the budget."""

from datetime import timedelta

from core.freshness.outcomes import trigger_of
from core.model.problems import ProblemKind
from core.monitoring.trends import MONTH, job_trend
from core.store import problems
from core.store.workspace import Workspace

# The date moves a little with every run, so an open notice stays until it is clearly further off.
_STAYS_WITHIN = 2 * MONTH
# A notice that was dismissed or closed is not raised again for this long.
_QUIET_FOR = timedelta(days=14)


def review(workspace: Workspace) -> None:
    """Open, update or close the notice of each job that follows the plan."""
    now = workspace.now()
    with workspace.store.read() as session:
        triggers = {
            name: trigger_of(job) for name, job in workspace.definitions(session).jobs.items()
        }
        trends = {
            name: job_trend(workspace, session, name)
            for name, trigger in triggers.items()
            if trigger.plan or trigger.schedule
        }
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
