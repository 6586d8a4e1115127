"""How jobs stand to the plan: which starts they follow, and whether they outgrow the budget."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Literal

from core.model.definitions import Definitions
from core.model.jobs import Job
from core.timing.durations import about

Pressure = Literal["near", "over"]

NEAR = 0.9


def budget_pressure(definitions: Definitions, job: Job, slow: timedelta) -> Pressure | None:
    """Judge a measured slow-day runtime. A job off the plan has no budget to keep."""
    budget = definitions.plan.budget
    if not job.follows_plan or slow < budget * NEAR:
        return None
    return "over" if slow > budget else "near"


def followers(definitions: Definitions, schedule: str) -> dict[str, Job]:
    return {
        name: job
        for name, job in definitions.jobs.items()
        if job.trigger.plan or job.trigger.schedule == schedule
    }


def cautions(definitions: Definitions, slow_days: Mapping[str, timedelta]) -> Iterator[str]:
    """Why the jobs might not deliver what this plan promises."""
    budget = about(definitions.plan.budget)
    for name, slow in slow_days.items():
        if pressure := budget_pressure(definitions, definitions.jobs[name], slow):
            yield f"On a slow day '{name}' takes {about(slow)}, {pressure} the budget of {budget}."
    if any(job.follows_plan for job in definitions.jobs.values()):
        for name in definitions.schedules:
            if not followers(definitions, name):
                yield f"No job runs at '{name}', so its sites would not get what is promised."
