"""Periodic tasks. With several engines, only the one that has been up longest runs them."""

from collections.abc import Callable
from dataclasses import dataclass

from core.engine import recurring
from core.maintenance import package_retention, retention
from core.monitoring import on_time, slowing
from core.monitoring.alerts import evaluate, send
from core.steps import integrity
from core.steps.dbt import project
from core.steps.extract import delivery
from core.store.workspace import Workspace


@dataclass(frozen=True)
class PeriodicTask:
    """A task that runs when the engine starts and then after each pause. It must be idempotent."""

    name: str
    seconds: float
    run: Callable[[Workspace], object]


ALL = [
    PeriodicTask("Pruning history", 600, retention.prune),
    PeriodicTask("Pruning packages", 600, package_retention.prune),
    PeriodicTask("Sending packages", 5, delivery.send_due),
    PeriodicTask("Repeating requests", 5, recurring.start_due),
    PeriodicTask("Checking the warehouse", 5, integrity.check_if_changed),
    PeriodicTask("Reading dbt projects", 15, project.refresh_all),
    PeriodicTask("Judging deadlines", 60, on_time.record_deadlines),
    PeriodicTask("Looking for slowing jobs", 3600, slowing.review),
    PeriodicTask("Looking for alerts", 20, evaluate.look),
    PeriodicTask("Sending alerts", 5, send.send_due),
]
