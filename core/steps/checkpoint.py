"""A step's data-through and warnings, saved with its commit in case the step runs again.

A resumed step that finds its work already committed does not read the source again. Without this
record it could not tell, for example, that the source was a replica that was behind.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlmodel import Session

from core.model.problems import Hold, ProblemKind
from core.steps.context import Outcome, StepContext
from core.store.runs import StepRun

_KEY = "checkpoint"


def save(context: StepContext, session: Session, known: Outcome) -> None:
    """Save what `known` says of the data. Call it in the transaction that commits the work."""
    if step := session.get(StepRun, (context.run_id, context.name)):
        saved = {
            "data_through": known.data_through and known.data_through.isoformat(),
            "held_back": known.held_back,
            "hidden_lag": dict(known.hidden_lag),
            "warnings": known.warnings,
        }
        step.details = step.details | {_KEY: saved}


def restore(context: StepContext, session: Session, outcome: Outcome) -> Outcome:
    """Add to the outcome what was saved by the attempt that committed the work."""
    step = session.get(StepRun, (context.run_id, context.name))
    if not (step and (saved := step.details.get(_KEY))):
        return outcome
    through, hold = saved["data_through"], saved["held_back"]
    return replace(
        outcome,
        data_through=through and datetime.fromisoformat(through),
        held_back=hold and Hold(ProblemKind(hold[0]), *hold[1:]),
        hidden_lag=saved["hidden_lag"],
        warnings=tuple(saved["warnings"]),
    )


def kept(details: dict[str, Any]) -> dict[str, Any]:
    """The part of a step's details that must outlive a failed attempt."""
    return {key: value for key, value in details.items() if key == _KEY}
