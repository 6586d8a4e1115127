"""What the end of a step means for its tables: their states, and the problems that block them."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from sqlmodel import Session

from core.engine import stale_sources
from core.engine.attempt import Attempt
from core.errors import BynineError
from core.freshness.data_through import oldest
from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.problems import STEP_FAILURES, Hold, ProblemKind
from core.steps.context import DetailedError, Outcome, StoppedError, TableOutcome
from core.store import pending_changes, problems, runs, series_state, table_state
from core.store.database import upsert
from core.store.problems import Problem
from core.store.runs import Run, Status, StepRun
from core.store.table_state import TableState

# Building a table does not close these problems. They close when the source recovers or the
# packages are sent.
_NOT_CLOSED_BY_SUCCESS = (*stale_sources.PROBLEM_KINDS, ProblemKind.WAITING)
_VALUES = re.compile(r"'[^']*'|\"[^\"]*\"|[\d,.]*\d")


def record(
    session: Session, attempt: Attempt, step: StepRun, result: Outcome | BaseException
) -> None:
    """Write the state of every table of a step that has succeeded, or has failed for good."""
    definitions, now = attempt.definitions, attempt.workspace.now()
    run = runs.get(session, step.run_id)
    if not run.request and step.step not in attempt.workspace.definitions(session).steps:
        return  # it was removed while it ran
    if run.backfill:
        _record_backfill(session, attempt, step, result)
        return
    if not isinstance(result, Outcome):
        if isinstance(result, DetailedError) and result.tables:
            _record_parts(session, attempt, step, result)
        else:
            record_failure(session, run, step, now, result, can_pass=attempt.can_pass(result))
        stale_sources.check(session, definitions, run, now, [step.step])
        return

    if run.request:
        built = _finish_request(session, attempt, step, result)
    else:
        built = {step.step: step.data_through}
        _record_parts(session, attempt, step, result)
    for name, through in built.items():
        values = _state_values(session, name, step, result)
        _record_built(session, attempt, name, name, through, values, result.held_back)
    _report_column_changes(session, run, result, now)
    for table, said in result.details.get("drift", {}).items():
        problems.report(session, ProblemKind.DRIFT, table, said, now, run.id, variant=str(run.id))
    if "packages" in result.details and not run.request:
        series_state.update_waiting_problems(session, step.step, now)
    for held_back in stale_sources.check(session, definitions, run, now, built, result.hidden_lag):
        if step.step in held_back.tables:
            step.data_through = oldest([step.data_through, held_back.through])


def record_failure(
    session: Session,
    run: Run,
    step: StepRun,
    now: datetime,
    cause: BaseException | None,
    *,
    can_pass: bool = False,
) -> None:
    """Report a step's failure under its root cause. `cause` is None if its worker died."""
    text = step.error or ""
    if run.request or run.backfill:
        kind = ProblemKind.REQUEST_FAILED
        problems.report(session, kind, run.job, text, now, run.id, job=run.job, can_pass=can_pass)
        return
    if isinstance(cause, BynineError) and cause.culprit and not isinstance(cause, StoppedError):
        kind, subject = ProblemKind(cause.culprit[0]), cause.culprit[1]
        problem = problems.report(
            session, kind, subject, text, now, run.id, job=run.job, can_pass=can_pass
        )
        _set_cause(session, step.step, problem, now)
    else:
        problem = _report_failed(session, run, step.step, text, now, can_pass=can_pass)
    problems.attach(session, problem.id, table_state.parts_of(session, step.step), is_skipped=True)


def _record_backfill(
    session: Session, attempt: Attempt, step: StepRun, result: Outcome | BaseException
) -> None:
    """Record a backfill's step, which changes only its tables' row counts.

    The exception is a dbt model that failed, as when its committed rows fail a test. It is marked
    as failed. The backfill does not run other jobs' steps, so their next windows reach back to it.
    """
    now, definitions, backfill = attempt.workspace.now(), attempt.definitions, attempt.run.backfill
    assert backfill
    own_steps = lineage_of(definitions).tables_of_job.get(backfill.job, ())
    pending_changes.note(session, definitions, step.step, backfill.window.start, own_steps)
    parts = dict(result.tables) if isinstance(result, Outcome | DetailedError) else {}
    if isinstance(result, Outcome):
        parts[step.step] = TableOutcome(rows=result.details.get("table_rows"))
    else:
        record_failure(session, attempt.run, step, now, result)
    for name, state in table_state.of_tables(session, parts).items():
        if error := parts[name].error:
            _report_failed(session, attempt.run, name, attempt.fit_to_store(error), now)
        elif parts[name].rows is not None:
            state.rows = parts[name].rows


def _report_failed(
    session: Session, run: Run, table: str, error: str, now: datetime, *, can_pass: bool = False
) -> Problem:
    # Errors that differ only in their numbers and quoted values count as one problem.
    variant = _VALUES.sub("", error.partition("\n")[0])[:200]
    problem = problems.report(
        session,
        ProblemKind.FAILED,
        table,
        error,
        now,
        run.id,
        variant=variant,
        job=run.job,
        can_pass=can_pass,
    )
    _set_cause(session, table, problem, now)
    return problem


def _set_cause(session: Session, table: str, problem: Problem, now: datetime) -> None:
    """Make this the reason why the table was not built, in place of any earlier one."""
    problems.attach(session, problem.id, [table])
    replaced = (*STEP_FAILURES, ProblemKind.NOT_REBUILT)
    earlier = [id for id, kind in problems.of_table(session, table).items() if kind in replaced]
    problems.detach(session, table, set(earlier) - {problem.id}, now)


def _record_built(
    session: Session,
    attempt: Attempt,
    name: str,
    step: str,
    through: datetime | None,
    values: Mapping[str, Any],
    hold: Hold | None = None,
) -> None:
    now, run = attempt.workspace.now(), attempt.run
    own_hash = attempt.step.definition_hash or attempt.definitions.step_hash(step)
    upsert(
        session,
        TableState,
        name=name,
        step=step,
        run_id=run.id,
        started_at=attempt.started_at,
        finished_at=now,
        data_through=through,
        quiet_since=None,
        **{"definition_hash": own_hash, **values},
    )
    known = problems.of_table(session, name)
    mended = {id for id, kind in known.items() if kind not in _NOT_CLOSED_BY_SUCCESS}
    if hold:
        mended.discard(problems.report_hold(session, hold, [name], now, run.id, run.job).id)
    problems.detach(session, name, mended, now)


def _state_values(session: Session, name: str, step: StepRun, outcome: Outcome) -> dict[str, Any]:
    """The `TableState` columns that the outcome sets. Other columns keep their stored values."""
    is_own, details = name == step.step, outcome.details
    proofs = details.get("proofs", {})
    said = [f"{of}: {text}" for of, text in proofs.items()] if is_own else []
    values: dict[str, Any] = {"evidence": proofs.get(name) or ". ".join(said) or None}
    if details.get("table_rows") is not None and is_own:
        values["rows"] = details["table_rows"]
    # An input of unknown age may still gain rows of any age, so the window advances only when the
    # step's data-through is known.
    if step.data_through and is_own:
        values["window_end"] = outcome.window_end
    columns = {
        of: pairs
        for of, pairs in details.get("columns", {}).items()
        if (is_own or of == name) and of not in outcome.tables
    }
    if columns:
        before = table_state.of_tables(session, [name]).get(name)
        values["columns"] = ((before and before.columns) or {}) | columns
    return values


def _record_parts(
    session: Session, attempt: Attempt, step: StepRun, result: Outcome | DetailedError
) -> None:
    """Record each table of a step that has several, such as dbt's. Some may have failed."""
    if not result.tables:
        return
    now, causes = attempt.workspace.now(), set()
    for name, part in result.tables.items():
        if part.error:
            error = attempt.fit_to_store(part.error)
            causes.add(_report_failed(session, attempt.run, name, error, now).id)
        elif not part.blocked_by:
            values = {
                "rows": part.rows,
                "columns": {name: result.details.get("columns", {}).get(name, [])},
                "definition_hash": part.definition_hash,
            }
            _record_built(session, attempt, name, step.step, part.data_through, values)
    for name, part in result.tables.items():
        known = problems.of_table(session, part.blocked_by) if part.blocked_by else {}
        for id, kind in known.items():
            if kind in STEP_FAILURES:
                problems.attach(session, id, [name], is_skipped=True)
                causes.add(id)
    if step.status is Status.SUCCEEDED:
        return
    if not causes:  # the failure that blocked them has been mended meanwhile
        error = step.error or ""
        causes.add(_report_failed(session, attempt.run, step.step, error, now, can_pass=True).id)
    for id in causes:
        problems.attach(session, id, [step.step], is_skipped=True)
    blocked = {name for name, part in result.tables.items() if part.blocked_by}
    _drop_earlier_causes(session, step.step, blocked, causes, now)


def _drop_earlier_causes(
    session: Session, step: str, blocked: Collection[str], causes: Collection[int], now: datetime
) -> None:
    """Detach a step and its blocked tables from earlier failures that no longer block them."""
    earlier = {each.id for each in problems.open_problems(session, *STEP_FAILURES)} - {*causes}
    for link in problems.links(session):
        is_affected = link.name == step or (link.name in blocked and link.is_skipped)
        if is_affected and link.problem_id in earlier:
            problems.detach(session, link.name, [link.problem_id], now)


def _finish_request(
    session: Session, attempt: Attempt, step: StepRun, outcome: Outcome
) -> dict[str, datetime | None]:
    """Close the request's earlier failure.

    Returns the data-through of each table that it loaded.
    """
    run, now, definitions = attempt.run, attempt.workspace.now(), attempt.definitions
    problems.close(session, problems.find(session, ProblemKind.REQUEST_FAILED, run.job), now)
    if outcome.data_through is None:
        return {}
    return {
        table: _with_inputs(session, definitions, table, outcome.data_through)
        for table in _loaded(definitions, step.tables, outcome.details.get("proofs", {}))
    }


def _loaded(
    definitions: Definitions, locked: Collection[str], proven: Collection[str]
) -> list[str]:
    return [name for name in proven if name in definitions.loaded_tables and name.lower() in locked]


def _with_inputs(
    session: Session, definitions: Definitions, table: str, through: datetime
) -> datetime | None:
    return oldest(
        [through, *table_state.tables_through(session, definitions.graph.table_inputs[table])]
    )


def _report_column_changes(session: Session, run: Run, outcome: Outcome, now: datetime) -> None:
    for name, changes in outcome.details.get("column_changes", {}).items():
        if changes:
            said = " ".join(f"{each.rstrip('.')}." for each in changes)
            text = f"The columns that are read for {name} have changed. {said}"
            problems.report(
                session, ProblemKind.COLUMNS, name, text, now, run.id, variant=str(run.id)
            )
