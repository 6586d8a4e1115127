"""Starting the runs of repeating requests."""

from sqlmodel import Session

from core.engine import submit
from core.errors import InputError
from core.store import requests
from core.store.requests import StoredRequest
from core.store.runs import Run
from core.store.workspace import Workspace


def start_due(workspace: Workspace) -> None:
    """Queue one run for each repeating request that is due, however many starts it missed."""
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
