"""Periodic work that one engine does for all of them."""

from collections.abc import Callable
from dataclasses import dataclass

from core.engine import package_retention, repeats, retention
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
]
