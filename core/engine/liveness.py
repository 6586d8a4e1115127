"""Tracking which workers are alive, and requeueing the steps of those that have died."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session

from core import processes
from core.engine import run_state, step_state
from core.store import runs, workers
from core.store.workers import Worker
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
    """Every worker, oldest first. A dead one is listed until another worker reaps it."""
    now = workspace.now()
    with workspace.store.read() as session:
        return [
            WorkerStatus(
                id=worker.id,
                host=worker.host,
                pid=worker.pid,
                is_engine=worker.is_engine,
                is_alive=worker.is_alive(now),
                started_at=worker.started_at,
                seen_at=worker.seen_at,
                steps=tuple((s.run_id, s.step) for s in runs.running_on(session, worker.id)),
            )
            for worker in workers.registered(session)
        ]


def scheduler_is_alive(workspace: Workspace) -> bool:
    """Whether some engine has recently checked the triggers."""
    now = workspace.now()
    with workspace.store.read() as session:
        passes = [engine.scheduled_at for engine in workers.live_engines(session, now)]
    return any(at and now - at < workers.SILENCE for at in passes)


def reap_dead_workers(workspace: Workspace, me: str, *, heartbeats_reliable: bool) -> bool:
    """Release the steps, locks and runs of dead workers. Returns whether there were any."""

    def dead(session: Session) -> list[Worker]:
        now = workspace.now()
        return [
            worker
            for worker in workers.registered(session)
            if worker.id != me
            if worker.is_provably_gone or (heartbeats_reliable and not worker.is_alive(now))
        ]

    with workspace.store.read() as session:
        found = dead(session)
        nearby = [worker for worker in found if worker.machine == processes.machine()]
        programs = [step.process for each in nearby for step in runs.running_on(session, each.id)]
    if not found:
        return False
    # A step's program outlives the worker that started it. End it before the step runs again.
    for program in programs:
        if program and not processes.is_gone(program):
            processes.end_tree(processes.pid_of(program))
    with workspace.store.write() as session:
        for worker in dead(session):
            if any(worker.id == each.id for each in found):
                remove(workspace, session, worker.id)
    return True


def remove(workspace: Workspace, session: Session, worker: str) -> None:
    for step in runs.running_on(session, worker):
        run_state.requeue_orphan(workspace, session, step)
    run_state.disown(workspace, session, worker)
    if row := session.get(Worker, worker):
        if row.is_engine:  # it may have taken steps from the queues, and not started them
            step_state.withdraw(session)
        session.delete(row)


def forget_workers(workspace: Workspace) -> None:
    """Queue again whatever was running or enqueued when the store was copied."""
    with workspace.store.write() as session:
        for worker in workers.registered(session):
            remove(workspace, session, worker.id)
        step_state.withdraw(session)
