"""Backfills: running a job's steps again for a range of days."""

from collections.abc import Sequence
from datetime import date

from core.engine import submit
from core.model import backfill
from core.model.backfill import Backfill
from core.model.validation import validated
from core.services.access import Caller, for_admins
from core.store import runs
from core.store.runs import Run


@for_admins
def choices(caller: Caller, job: str) -> list[str]:
    """The steps and dbt models that a backfill of the job may start from."""
    return backfill.choices(caller.workspace.definitions(), job)


@for_admins
def start(
    caller: Caller,
    job: str,
    first: date,
    last: date,
    only: Sequence[str] = (),
    *,
    reason: str = "",
    token: str | None = None,
) -> Run:
    """Queue a backfill of these GMT days, both included. The same token gives the same run."""
    wanted = validated(Backfill, {"job": job, "first": first, "last": last, "only": tuple(only)})
    with caller.workspace.store.write() as session:
        if earlier := runs.with_key(session, token):
            return earlier
        run = submit.backfill(
            caller.workspace, session, wanted, requested_by=caller.name, reason=reason, key=token
        )
        days = {"from": first.isoformat(), "to": last.isoformat()}
        caller.audit(session, "backfill", job, run=run.id, reason=reason, only=list(only), **days)
        return run
