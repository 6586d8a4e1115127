"""Is a job that follows the plan outgrowing the budget?"""

from datetime import timedelta
from typing import Literal

from core.model.definitions import Definitions
from core.model.jobs import Job

Pressure = Literal["near", "over"]

NEAR = 0.9


def budget_pressure(definitions: Definitions, job: Job, slow: timedelta) -> Pressure | None:
    """Judge a measured slow-day runtime. A job off the plan has no budget to keep."""
    budget = definitions.plan.budget
    if not job.follows_plan or slow < budget * NEAR:
        return None
    return "over" if slow > budget else "near"
