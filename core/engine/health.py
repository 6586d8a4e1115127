"""Who is working, for the dashboard, the health check and the doctor."""

from dataclasses import dataclass
from datetime import datetime

from core.engine import recovery
from core.store import workers
from core.store.workspace import Workspace


@dataclass(frozen=True)
class WorkerStatus:
    id: str
    host: str
    pid: int
    is_engine: bool  # else a foreground command
    is_alive: bool
    started_at: datetime
    seen_at: datetime
    steps: tuple[tuple[int, str], ...]  # the run id and name of each that it is running


def worker_statuses(workspace: Workspace) -> list[WorkerStatus]:
    """Oldest first. A dead worker is listed until a living one takes its steps."""
    now = workspace.now()
    with workspace.store.read() as session:
        return [
            WorkerStatus(
                id=worker.id,
                host=worker.host,
                pid=worker.pid,
                is_engine=worker.is_engine,
                is_alive=worker.is_alive(now) and not recovery.is_provably_gone(worker),
                started_at=worker.started_at,
                seen_at=worker.seen_at,
                steps=tuple((s.run_id, s.step) for s in recovery.running_on(session, worker.id)),
            )
            for worker in workers.registered(session)
        ]


def scheduler_is_alive(workspace: Workspace) -> bool:
    """Whether some engine has lately completed a pass over the triggers."""
    now = workspace.now()
    with workspace.store.read() as session:
        passes = [engine.scheduled_at for engine in recovery.live_engines(session, now)]
    return any(at and now - at < workers.SILENCE for at in passes)
