"""The whole engine: the loop that schedules and enqueues, and the threads of periodic tasks."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from sqlalchemy import bindparam, exists, select
from sqlmodel import col

from core.engine import periodic, run_state, scheduler, shared_storage, step_state
from core.engine.executor import Executor
from core.engine.queues import Queues, launched
from core.engine.submit import work_arrived
from core.errors import BynineError, log_errors, logger
from core.store import workers
from core.store.job_state import JobState
from core.store.key_values import Value
from core.store.runs import Run, Stage, Status, StepRun
from core.store.workspace import Workspace

POLL_SECONDS = 0.25
_JOIN_SECONDS = 5
# A queue has twice the slots that one run may use, so that no single run can fill it.
_SLOTS_IN_RUNS = 2


class PendingWork(NamedTuple):
    revision: str | None  # of the definitions
    trigger_is_due: bool
    run_is_due: bool
    step_is_ready: bool


_PENDING_WORK = select(
    select(col(Value.text)).where(col(Value.name) == "definitions").scalar_subquery(),
    exists().where(col(JobState.next_at) <= bindparam("now"))
    | exists().where(col(JobState.recover_at) <= bindparam("now"), ~col(JobState.paused)),
    exists().where(
        col(Run.status) == Status.QUEUED,
        col(Run.stage) == Stage.PENDING,
        col(Run.due_at) <= bindparam("now"),
    ),
    exists().where(col(StepRun.status) == Status.QUEUED, col(StepRun.ready_at) <= bindparam("now")),
)


def pending_work(workspace: Workspace) -> PendingWork:
    """What the engine has to do now. An idle engine makes only this one cheap query."""
    now = workspace.now()
    with workspace.store.read() as session:
        return PendingWork(*session.connection().execute(_PENDING_WORK, {"now": now}).one())


def dispatch(workspace: Workspace, queues: Queues) -> None:
    """Expand the runs whose turn has come, and enqueue the steps that may start."""
    with workspace.store.write() as session:
        most = workspace.definitions(session).settings.parallel_steps
        for run in run_state.next_up(session, workspace.now()):
            run_state.expand(workspace, session, run)
        now = workspace.now()
        enqueued = Counter(step.queue for step in step_state.enqueued(session))
        # Enqueue only enough to fill every worker's slots. Running workflows pick up further small
        # steps themselves.
        room = _SLOTS_IN_RUNS * most * max(len(workers.live_engines(session, now)), 1)
        for step in list(step_state.startable(session, workspace.definitions(session), now, most)):
            # A foreground command runs its own steps, so they are never enqueued.
            if not step.owner_worker and enqueued[step.queue] < room:
                step_state.mark_enqueued(session, step, queues.enqueue(session, step))
                enqueued[step.queue] += 1
    queues.wake(enqueued)


@contextmanager
def running(workspace: Workspace) -> Iterator["Engine"]:
    """Run the engine in the background, one per process. On exit, its steps are requeued."""
    engine = Engine(workspace)
    if refusal := engine.storage_mismatch():
        raise BynineError(refusal)
    threading.Thread(target=engine.serve, name="bynine-engine", daemon=True).start()
    try:
        engine.wait_until_up()
        yield engine
    finally:
        engine.stop()


class Engine:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.executor = Executor(workspace, is_engine=True)
        self._revision: str | None = "none seen"
        self._differences = 0
        self._failure: Exception | None = None
        self._up, self._stopping, self._down = (threading.Event() for _ in range(3))

    def wait(self) -> None:
        """Block for as long as the engine runs. Raises the cause if it has to give up."""
        while not self._down.wait(1):  # short waits let Ctrl-C through on Windows
            pass
        if self._failure:
            raise self._failure

    def wait_until_up(self) -> None:
        self._up.wait()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self._stopping.set()
        work_arrived.set()
        self._down.wait()

    def serve(self) -> None:
        executor = self.executor
        try:
            with (
                executor.registered(),
                launched(self.workspace, executor.id, executor.run_enqueued) as queues,
            ):
                threads = self._start_periodic_tasks(queues)
                try:
                    self._run(queues)
                finally:
                    self._stopping.set()
                    executor.wind_down()
                for thread in threads:
                    thread.join(_JOIN_SECONDS)
        except Exception as error:
            self._failure = error
        finally:
            self._up.set()
            self._down.set()

    def storage_mismatch(self) -> str | None:
        """How this worker's storage conflicts with the other engines', or None if it does not."""
        self.executor.storage = shared_storage.seen(self.workspace)
        return shared_storage.refusal(self.executor.id, self.executor.storage, self._engines())

    def _start_periodic_tasks(self, queues: Queues) -> list[threading.Thread]:
        tidy = periodic.PeriodicTask("Tidying the queues", 30, queues.tidy)
        threads = [
            self._every(task.seconds, task.name, partial(self._do, task))
            for task in (tidy, *periodic.ALL)
        ]
        if not self.workspace.store.is_sqlite:
            threads.append(self._every(10, "Comparing folders", self._leave_on_storage_mismatch))
        return threads

    def _run(self, queues: Queues) -> None:
        while not self._stopping.is_set():
            work_arrived.clear()
            with log_errors("Scheduling"):
                self._schedule(queues)
                if not self._up.is_set():
                    self.executor.heartbeat()
            self._up.set()
            work_arrived.wait(POLL_SECONDS)

    def _schedule(self, queues: Queues) -> None:
        found = pending_work(self.workspace)
        if changed := found.revision != self._revision:
            most = self.workspace.definitions().settings.parallel_steps
            queues.set_concurrency(_SLOTS_IN_RUNS * most)
        fired = scheduler.tick(self.workspace) if changed or found.trigger_is_due else []
        self._revision = found.revision
        if fired or found.run_is_due or found.step_is_ready:
            work_arrived.clear()  # the tick set it, for the work that is dispatched next
            dispatch(self.workspace, queues)
        self.executor.scheduled_at = self.workspace.now()

    def _every(self, seconds: float, name: str, action: Callable[[], object]) -> threading.Thread:
        """Repeat a task in its own thread, since it may block on a mail server or file share."""

        def repeat() -> None:
            self._up.wait()
            while not self._stopping.is_set():
                with log_errors(name):
                    action()
                self._stopping.wait(seconds)

        thread = threading.Thread(target=repeat, name=f"bynine: {name}", daemon=True)
        thread.start()
        return thread

    def _do(self, task: periodic.PeriodicTask) -> None:
        """Run a periodic task, if this is the engine that has been up longest."""
        if [worker.id for worker in self._engines()[:1]] == [self.executor.id]:
            task.run(self.workspace)

    def _leave_on_storage_mismatch(self) -> None:
        refusal = self.storage_mismatch()
        # What the others last saw may be a few seconds old, so one difference proves nothing.
        self._differences = self._differences + 1 if refusal else 0
        if refusal and self._differences >= 3:
            logger.error("%s", refusal)
            self._failure = BynineError(refusal)
            self._stopping.set()

    def _engines(self) -> list[workers.Worker]:
        with self.workspace.store.read() as session:
            return workers.live_engines(session, self.workspace.now())
