"""How each step went in several runs, without the details that make a step's row large."""

from collections.abc import Collection

from sqlalchemy.orm import load_only
from sqlmodel import Session, col, select

from core.store.runs import BROKEN, StepRun

_OUTCOME = ("status", "attempts", "failures", "reused_from", "started_at", "finished_at", "rows")


def step_names(session: Session, run_ids: Collection[int]) -> set[str]:
    names = select(StepRun.step).where(col(StepRun.run_id).in_(run_ids)).distinct()
    return set(session.exec(names))


def failed_steps(session: Session, run_ids: Collection[int]) -> set[str]:
    found = select(StepRun.step).where(col(StepRun.run_id).in_(run_ids))
    # concat() keeps SQLite from using the status index, which would scan every failure in the
    # history.
    return set(session.exec(found.where(col(StepRun.status).concat("").in_(BROKEN))))


def outcomes(session: Session, run_ids: Collection[int], steps: Collection[str]) -> list[StepRun]:
    """These steps' rows in these runs, with only the columns that say how each went."""
    found = select(StepRun).where(col(StepRun.run_id).in_(run_ids), col(StepRun.step).in_(steps))
    columns = load_only(*(getattr(StepRun, name) for name in _OUTCOME), raiseload=True)
    return list(session.exec(found.options(columns)))
