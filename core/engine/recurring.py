"""Starting the runs of repeating requests, and the daily verification."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlmodel import Session

from core.engine import submit
from core.errors import InputError
from core.model.definitions import Definitions
from core.model.requests import VerifyRequest
from core.store import key_values, ledger, requests
from core.store.requests import StoredRequest
from core.store.runs import SCHEDULER, Run
from core.store.workspace import Workspace

# So that a daily cron job that ends a little sooner than yesterday's is not a day too soon.
_EARLY = timedelta(hours=2)


def start_due(workspace: Workspace) -> None:
    """One run for each repeat that is due, however many of its starts were missed."""
    with workspace.store.read() as session:
        if not requests.due_repeats(session, workspace.now()):
            return
    with workspace.store.write() as session:
        for request in requests.due_repeats(session, workspace.now()):
            _start(workspace, session, request)


def _start(workspace: Workspace, session: Session, request: StoredRequest) -> None:
    previous = session.get(Run, request.run_id) if request.run_id else None
    if previous and not previous.status.is_over:
        return  # it stays due, and starts when that run ends
    assert request.repeat
    due_at, request.due_at = request.due_at, request.repeat.next_after(workspace.now())
    try:
        run = submit.request(
            workspace,
            session,
            request.wanted.without_permissions().model_copy(update={"repeat": request.id}),
            requested_by=request.requested_by,
            reason=request.reason,
            due_at=due_at,
        )
    except InputError as error:
        request.state, request.due_at = requests.State.STOPPED, None
        request.note = f"It stopped by itself. {error}"
    else:
        request.run_id = run.id


def start_verifications(workspace: Workspace, datasets: Collection[str] | None = None) -> list[Run]:
    """Queue a run for each dataset that was last verified, or first loaded, a day ago or more."""
    definitions, now, started = workspace.definitions(), workspace.now(), []
    merged = {n: t for n, t in _merged_tables(definitions).items() if n in (datasets or [n])}
    if not definitions.settings.verify_days or not merged:
        return []
    with workspace.store.write() as session:
        for name, table in merged.items():
            if ledger.table_destination(table) not in ledger.destinations(session, name):
                continue
            last = key_values.get(session, f"verified {name}")
            days = (now + _EARLY - datetime.fromisoformat(last)).days if last else None
            if days != 0:
                key_values.put(session, f"verified {name}", now.isoformat())
            if days and days > 0:  # after downtime it also takes the shares of the days missed
                request = VerifyRequest(dataset=name, days=days, reload=True)
                started.append(
                    submit.request(
                        workspace,
                        session,
                        request,
                        requested_by=SCHEDULER,
                        reason="Daily verification",
                    )
                )
    return started


def _merged_tables(definitions: Definitions) -> dict[str, str]:
    """By dataset. One with no key or no cursor is replaced whole, so it can miss nothing."""
    merged = {name for name, each in definitions.datasets.items() if each.key and each.cursor}
    return {name: table for table, name in definitions.loaded_tables.items() if name in merged}
