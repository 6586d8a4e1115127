"""What happens when a package would take a small tenant's last rows of a dataset.

That may be a fault in the source, so somebody is asked. But it may well be meant, so only that
tenant waits for the answer, and the others get their packages. Larger losses stop the whole step:
see `core.sync.guards`.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from core.errors import BynineError
from core.sync.catch_up import Result
from core.text import listed

# A tenant that keeps rows of other datasets may lose fewer than this with only a warning.
FEW_ROWS = 10


class EmptiedSlicesError(BynineError):
    def __init__(self, reasons: Mapping[str, str]) -> None:
        """`reasons` has a sentence for each slice that must wait."""
        said = " ".join(list(reasons.values())[:10])
        super().__init__(f"{said} Nothing was changed. If that is meant, repeat with --allow-drop.")
        self.reasons = reasons


def check(results: Mapping[str, Result]) -> list[str]:
    """Given each dataset's catch-up, raise if a slice must wait. Otherwise return any warnings."""
    losses: dict[str, dict[str, int]] = defaultdict(dict)
    for dataset, result in results.items():
        for id, rows in result.emptied.items():
            losses[id][dataset] = rows
    reasons, warnings = {}, []
    for id, lost in sorted(losses.items()):
        what = listed([f"{dataset} ({rows:,})" for dataset, rows in lost.items()])
        keeps_rows = any(result.rows_by_slice.get(id) for result in results.values())
        if keeps_rows and sum(lost.values()) < FEW_ROWS:
            warnings.append(f"Slice {id} has lost all its rows of {what}.")
        else:
            reasons[id] = f"Slice {id} would lose all its rows of {what}."
    if reasons:
        raise EmptiedSlicesError(reasons)
    return warnings


def qualified(proofs: Mapping[str, str], withheld: Collection[str]) -> dict[str, str]:
    """Add to each dataset's "equal to the source" that some slices were left out, if any were."""
    exception = f", with slice {listed(withheld)} left out" if withheld else ""
    return {dataset: said + exception for dataset, said in proofs.items()}


def question(job: str, step: str, reason: str) -> str:
    """What an admin is told about a slice that was left out of a step's packages."""
    return (
        f"{reason} So it got no package of {step}. If the source really has lost them, run "
        f"`bynine run {job} --allow-drop`."
    )
