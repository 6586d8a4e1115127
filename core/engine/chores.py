"""Periodic work that one engine does for all of them."""

from collections.abc import Callable
from dataclasses import dataclass

from core.engine import daily_verify, package_retention, repeats, retention, verdicts
from core.engine.alerts import delivery, watch
from core.store.workspace import Workspace


@dataclass(frozen=True)
class Chore:
    """It runs when the engine starts, then after each pause. It must be safe to do twice."""

    name: str
    seconds: float
    run: Callable[[Workspace], object]


ALL = [
    Chore("Pruning history", 600, retention.prune),
    Chore("Pruning packages", 600, package_retention.prune),
    Chore("Repeating requests", 5, repeats.start_due),
    Chore("Verifying recent days", 300, daily_verify.start_due),
    Chore("Judging deadlines", 60, verdicts.settle),
    Chore("Looking for alerts", 20, watch.look),
    Chore("Sending alerts", 5, delivery.send_due),
]
