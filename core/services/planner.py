"""Adopting a plan, and watching the jobs that follow it."""

from datetime import timedelta

from core.errors import InputError
from core.model.definitions import Definitions, Place
from core.model.fields import Frozen
from core.monitoring import measured_budget as measuring
from core.planning.measured_budget import MeasuredBudget
from core.services import definitions
from core.services.access import Caller, for_admins
from core.services.definitions import Change
from core.store.runtimes import job_runtimes


@for_admins
def adopt(
    caller: Caller, draft: Definitions, replaced: Definitions, *, dry_run: bool = False
) -> list[Change]:
    """Put the draft's plan and schedules in place of `replaced`, if that is still in force."""
    current = caller.workspace.definitions()
    if (current.plan, current.schedules) != (replaced.plan, replaced.schedules):
        raise InputError("Another plan was adopted meanwhile, so this one was not. Compare again.")
    if not draft.schedules:
        raise InputError("A plan needs at least one start.")
    if stranded := [
        f"The job '{name}' runs at the schedule '{job.trigger.schedule}', which this plan drops. "
        "Keep a start of that name, or change the job's trigger first."
        for name, job in current.jobs.items()
        if job.trigger.schedule and job.trigger.schedule not in draft.schedules
    ]:
        raise InputError(*stranded)
    given: dict[Place, Frozen | None] = {("plan", ""): draft.plan}
    given |= {("schedules", name): None for name in current.schedules}
    given |= {("schedules", name): schedule for name, schedule in draft.schedules.items()}
    expected = {p: replaced.schedules.get(p[1]) if p[1] else replaced.plan for p in given}
    return definitions.save(caller, given, dry_run=dry_run, expected=expected)


@for_admins
def slow_days(caller: Caller) -> dict[str, timedelta]:
    """The measured slow-day runtime of each job that follows the plan, outside jobs included."""
    jobs = caller.workspace.definitions().jobs
    with caller.workspace.store.read() as session:
        return {
            name: runtimes.slow
            for name, job in jobs.items()
            if job.follows_plan and (runtimes := job_runtimes(session, name))
        }


@for_admins
def measured_budget(caller: Caller) -> MeasuredBudget | None:
    """The budget that past runs justify. None until a job on the plan has enough of them."""
    with caller.workspace.store.read() as session:
        return measuring.measured_budget(caller.workspace, session)
