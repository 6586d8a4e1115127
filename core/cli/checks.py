"""What `run` and `extract` say of how their tables compared with the source."""

from collections.abc import Iterable

from core.services.runs import StepRun


def proofs(steps: Iterable[StepRun]) -> dict[str, str]:
    """A sentence for each table, or each dataset of a package, that was proved equal."""
    return {name: said for step in steps for name, said in step.details.get("proofs", {}).items()}


def not_compared(steps: Iterable[StepRun]) -> dict[str, str]:
    """A sentence for each table or dataset that was loaded without comparing every row."""
    found = (step.details.get("not_compared", {}) for step in steps)
    return {name: said for each in found for name, said in each.items()}
