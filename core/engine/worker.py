"""The whole engine: scheduler, dispatcher, queues, heartbeat and chores."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile

from core.engine import chores, durable, places, pulse, recovery, scheduler, wake
from core.engine.dispatcher import Dispatcher
from core.engine.executor import Executor
from core.engine.loops import logger, surviving
from core.errors import BynineError
from core.store import workers
from core.store.workspace import Workspace

LOOK_SECONDS = 0.25
# DBOS frees a lane's place just after a step ends, and must be woken later than that.
_PLACE_FREED_SECONDS = 0.02
_JOIN_SECONDS = 5


@contextmanager
def running(workspace: Workspace) -> Iterator["Engine"]:
    """Run the engine in the background, one to a process. Leaving requeues its running steps."""
    engine = Engine(workspace)
    if refusal := engine.misplaced():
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
        wake.signal.set()
        self._down.wait()

    def serve(self) -> None:
        executor = self.executor
        try:
            with (
                executor.present(),
                durable.queues(self.workspace, executor.id, self._work) as queues,
            ):
                try:
                    self._run(Dispatcher(self.workspace, queues))
                finally:
                    self._stopping.set()
                    executor.wind_down()
        except Exception as error:
            self._failure = error
        finally:
            self._up.set()
            self._down.set()

    def misplaced(self) -> str | None:
        """Why this worker must not work beside those that were there first, if it must not."""
        self.executor.places = places.seen(self.workspace)
        older = takewhile(lambda worker: worker.id != self.executor.id, self._engines())
        return places.difference(self.executor.places, older)

    def _run(self, dispatcher: Dispatcher) -> None:
        upkeep = [
            self._every(5, "Looking for lost steps", dispatcher.reissue_lost),
            self._every(
                30,
                "Pruning the queues",
                self._if_senior(partial(dispatcher.queues.prune, self._worker_ids)),
            ),
            *(
                self._every(c.seconds, c.name, self._if_senior(partial(c.run, self.workspace)))
                for c in chores.ALL
            ),
        ]
        if not self.workspace.store.is_sqlite:
            upkeep.append(self._every(10, "Comparing folders", self._leave_if_misplaced))
        while not self._stopping.is_set():
            wake.signal.clear()
            backlog: set[str] = set()
            with surviving("Scheduling"):
                backlog = self._schedule(dispatcher)
                if not self._up.is_set():
                    self.executor.beat()
            self._up.set()
            if backlog:
                time.sleep(_PLACE_FREED_SECONDS)
                dispatcher.queues.wake(backlog)
            wake.signal.wait(LOOK_SECONDS)
        for thread in upkeep:
            thread.join(_JOIN_SECONDS)

    def _schedule(self, dispatcher: Dispatcher) -> set[str]:
        found, backlog = pulse.take(self.workspace), set()
        if changed := found.revision != self._revision:
            dispatcher.resize()
        fired = scheduler.tick(self.workspace) if changed or found.trigger_is_due else []
        self._revision = found.revision
        if fired or found.run_is_due or found.step_is_ready:
            wake.signal.clear()  # set by the tick, for what is about to be done anyway
            backlog = dispatcher.dispatch()
        self.executor.scheduled_at = self.workspace.now()
        return backlog

    def _work(self, run_id: int, step: str, ticket: str) -> None:
        with surviving("Starting a step"):
            if attempt := self.executor.claim(run_id, step, ticket):
                self.executor.execute(attempt)
        wake.signal.set()

    def _every(self, seconds: float, name: str, action: Callable[[], object]) -> threading.Thread:
        """Each has a thread of its own, because one may wait long on a mail server or a share."""

        def repeat() -> None:
            self._up.wait()
            while not self._stopping.is_set():
                with surviving(name):
                    action()
                self._stopping.wait(seconds)

        thread = threading.Thread(target=repeat, name=f"bynine: {name}", daemon=True)
        thread.start()
        return thread

    def _if_senior(self, action: Callable[[], object]) -> Callable[[], object]:
        """The action, done only by the engine that has been up longest."""
        return lambda: (
            [worker.id for worker in self._engines()[:1]] == [self.executor.id] and action()
        )

    def _leave_if_misplaced(self) -> None:
        if refusal := self.misplaced():
            logger.error("%s", refusal)
            self._failure = BynineError(refusal)
            self._stopping.set()

    def _engines(self) -> list[workers.Worker]:
        with self.workspace.store.read() as session:
            return recovery.live_engines(session, self.workspace.now())

    def _worker_ids(self) -> set[str]:
        with self.workspace.store.read() as session:
            return {worker.id for worker in workers.registered(session)}
