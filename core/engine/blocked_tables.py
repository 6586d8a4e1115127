"""Tables that a run skipped because of a failure. They stay blocked until they are built."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, col, select

from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.problems import STEP_FAILURES, ProblemKind
from core.store import problems, table_state
from core.store.problems import Problem
from core.store.runs import UNFINISHED, Run, StepRun
from core.text import listed


def mark(
    session: Session,
    definitions: Definitions,
    run: Run,
    steps: Sequence[StepRun],
    left_out: Sequence[str],
    now: datetime,
) -> None:
    """Attach each table that an ending run never built to the failure that blocked it."""
    failures = [step for step in steps if step.status.is_broken]
    left = definitions.steps.keys() & left_out
    if not (failures and left):
        return
    graph = definitions.graph
    left.update([table for name in left for table in graph.models_of.get(name, ())])
    # Another job may have built some of them meanwhile.
    failed_at = max(step.finished_at or now for step in failures)
    built = table_state.of_tables(session, left)
    left -= {name for name, state in built.items() if state.started_at > failed_at}

    by_cause = defaultdict(list)
    for table in (each for step in failures for each in step.failed_tables):
        known = problems.of_table(session, table)
        if cause := next((id for id, kind in known.items() if kind in STEP_FAILURES), None):
            by_cause[cause].append(table)
        elif blocked := graph.blocked_by([table], left) & left:
            _report_not_rebuilt(session, definitions, table, sorted(blocked), run.id, now)
    for cause, failed in by_cause.items():
        blocked = graph.blocked_by(failed, left) & left
        problems.attach(session, cause, blocked, is_skipped=True)


def release_mended(session: Session, definitions: Definitions, now: datetime) -> None:
    """Close each problem whose cause is fixed, and whose only remaining tables were skipped.

    The skipped tables get a NOT_REBUILT problem in its place. If unfinished runs are about to build
    them all, the problem is left for those runs to close.
    """
    links = problems.links(session)
    still_failing = {link.problem_id for link in links if not link.is_skipped}
    skipped = defaultdict(list)
    for link in links:
        if link.problem_id not in still_failing:
            skipped[link.problem_id].append(link.name)
    if not skipped:
        return
    coming = set(session.exec(select(StepRun.step).where(col(StepRun.status).in_(UNFINISHED))))
    step_of = lineage_of(definitions).step_of
    for id, tables in skipped.items():
        problem = session.get_one(Problem, id)
        if (
            problem.kind is not ProblemKind.NOT_REBUILT
            and not {step_of.get(t) for t in tables} <= coming
        ):
            problems.close(session, problem, now)
            _report_not_rebuilt(session, definitions, problem.subject, tables, problem.run_id, now)


def _report_not_rebuilt(
    session: Session,
    definitions: Definitions,
    subject: str,
    tables: Sequence[str],
    run_id: int | None,
    now: datetime,
) -> None:
    jobs_of = lineage_of(definitions).jobs_of_table
    jobs = sorted({job for table in tables for job in jobs_of.get(table, [])[:1]})
    text = (
        f"What was wrong with {subject} is mended, but it blocked tables that are not built yet. "
        f"Run {listed(jobs)}."
    )
    problem = problems.report(
        session, ProblemKind.NOT_REBUILT, subject, text, now, run_id, can_pass=True
    )
    problems.attach(session, problem.id, tables, is_skipped=True)
