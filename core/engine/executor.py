"""This process as a worker: it runs steps, enforces their timeouts and sends heartbeats."""

import math
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TypeVar
from uuid import uuid4

from sqlmodel import Session, col, select

from core import pool, processes
from core.engine import liveness, run_state, step_state, submit
from core.engine.attempt import LOST, TIMED_OUT, Attempt
from core.engine.run_steps import JOB_QUEUES
from core.engine.warehouse_ages import WarehouseAges
from core.errors import log_errors
from core.steps.context import Outcome
from core.store import runs, table_state
from core.store.runs import Run
from core.store.workers import Worker
from core.store.workspace import Workspace
from core.timing.durations import format_duration

HEARTBEAT_SECONDS = 3
WATCH_SECONDS = 0.25
# After a store outage every worker's heartbeat is old. Wait this long before declaring any of them
# dead, so that the live ones can send a new heartbeat.
SETTLE_SECONDS = 10
SHUTDOWN_SECONDS = 20
TURN_SECONDS = 0.5

T = TypeVar("T")
ChooseNext = Callable[[Session], step_state.ReadyStep | None]
Start = Callable[[int, str, str | None], Attempt | None]


class Executor:
    def __init__(self, workspace: Workspace, *, is_engine: bool) -> None:
        self.workspace, self.is_engine = workspace, is_engine
        self.work_arrived = submit.work_arrived if is_engine else threading.Event()
        self.id = uuid4().hex[:12]
        self.storage: dict[str, str] = {}
        self.scheduled_at: datetime | None = None
        self._started_at = workspace.now()
        self._attempts: dict[int, Attempt] = {}
        self._ages = WarehouseAges(workspace)
        self._saving = threading.Lock()  # so that no log line is saved twice
        self._closing = threading.Event()
        self._gone = threading.Event()
        self._heartbeat_at = self._in_touch_since = time.monotonic()

    @property
    def is_busy(self) -> bool:
        return bool(self._attempts)

    @contextmanager
    def registered(self) -> Iterator[None]:
        """Register as a worker. On exit, running steps are stopped and queued again."""
        self.heartbeat()
        watcher = threading.Thread(target=self._watch, name="bynine-watch", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            self.wind_down()
            self._gone.set()
            watcher.join()
            # Steps that would not stop keep their locks until this process is seen to be gone.
            if not self._attempts:
                with log_errors("Signing off"), self.workspace.store.write() as session:
                    liveness.remove(self.workspace, session, self.id)

    def wind_down(self) -> None:
        self._closing.set()
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        while self._attempts and time.monotonic() < deadline:
            self._stop_those_due()
            time.sleep(0.02)

    def claim(self, run_id: int, step: str, workflow_id: str | None = None) -> Attempt | None:
        with self._claiming() as (session, start):
            if not session.get(Worker, self.id):  # it was declared dead, and is back
                session.add(self._row())
            return start(run_id, step, workflow_id)

    def execute(self, first: Attempt, choose_next: ChooseNext, seconds: float = math.inf) -> None:
        """Run the step, then each step that `choose_next` gives, for up to `seconds` of work."""
        attempt: Attempt | None = first
        while done := attempt:
            try:
                began, result = time.monotonic(), done.perform()
                seconds -= time.monotonic() - began
                attempt = self._end(done, result, choose_next if seconds > 0 else None)
                self._ages.after_step(done, attempt)
            finally:
                del self._attempts[done.fence]

    def run_enqueued(self, run_id: int, step: str, workflow_id: str) -> None:
        """Run a step from a DBOS queue, and then further small steps for a moment.

        Starting a DBOS workflow takes longer than a small step does, so several steps share one.
        """
        if attempt := self._retry("Starting a step", lambda: self.claim(run_id, step, workflow_id)):
            self.execute(attempt, partial(self._next_small_step, attempt.run.queue), TURN_SECONDS)
        self.work_arrived.set()

    def heartbeat(self) -> None:
        """Send a heartbeat, reconcile this worker's steps with the store, and reap the dead."""
        workspace = self.workspace
        with workspace.store.write() as session:
            session.merge(self._row())
            owned = {step.fence: step for step in runs.running_on(session, self.id)}
            attempts = dict(self._attempts)
            for fence in owned.keys() - attempts.keys():
                run_state.requeue_orphan(workspace, session, owned[fence])
        for fence, attempt in attempts.items():
            if fence not in owned:
                attempt.stop.request(LOST)
        now = time.monotonic()
        if now - self._heartbeat_at > 3 * HEARTBEAT_SECONDS:
            self._in_touch_since = now
        self._heartbeat_at = now
        settled = now - self._in_touch_since >= SETTLE_SECONDS
        if liveness.reap_dead_workers(workspace, self.id, heartbeats_reliable=settled):
            submit.work_arrived.set()

    def _next_small_step(self, queue: str | None, session: Session) -> step_state.ReadyStep | None:
        """The queue's next step, if it was quick last time. Slow steps wait for their turn."""
        if queue not in JOB_QUEUES:
            return None
        definitions = self.workspace.definitions(session)
        most = definitions.settings.parallel_steps
        free = step_state.startable(session, definitions, self.workspace.now(), most)
        step = next((each for each in free if each.queue == queue and not each.owner_worker), None)
        return (
            step if step and table_state.last_seconds(session, step.step) < TURN_SECONDS else None
        )

    @contextmanager
    def _claiming(self) -> Iterator[tuple[Session, Start]]:
        """A write transaction, and a function that claims a step in it.

        Each attempt is registered before the commit. Otherwise a heartbeat could find the step
        running in the store but not in memory, and queue it again.
        """
        fences: list[int] = []

        def start(run_id: int, step: str, workflow_id: str | None) -> Attempt | None:
            if self._closing.is_set():
                return None
            attempt = run_state.start_step(
                self.workspace, session, self.id, run_id, step, workflow_id
            )
            if attempt:
                fences.append(attempt.fence)
                self._attempts[attempt.fence] = attempt
            return attempt

        try:
            with self.workspace.store.write() as session:
                yield session, start
        except BaseException:
            for fence in fences:
                del self._attempts[fence]
            raise

    def _end(
        self, attempt: Attempt, result: Outcome | BaseException, choose_next: ChooseNext | None
    ) -> Attempt | None:
        # Only the first try claims a next step, so that an error in that claim cannot keep this
        # step's result from being recorded.
        once = [choose_next]

        def record() -> Attempt | None:
            choose = once.pop() if once else None
            with self._saving, self._claiming() as (session, start):
                released = run_state.end_step(session, attempt, result)
                step = choose(session) if choose and released is not None else None
                following = start(step.run_id, step.step, None) if step else None
            if released and released > bool(following):
                self.work_arrived.set()
            return following

        return self._retry("Recording a step", record)

    def _retry(self, what: str, action: Callable[[], T]) -> T | None:
        """Repeat the action until it succeeds, so that a store outage loses no finished work."""
        while True:
            with log_errors(what):
                return action()
            if self._closing.wait(1):
                return None

    @pool.enabled()
    def _watch(self) -> None:
        while not self._gone.wait(WATCH_SECONDS):
            pool.close_idle()
            self._stop_those_due()
            with log_errors("The heartbeat"):
                if time.monotonic() - self._heartbeat_at >= HEARTBEAT_SECONDS:
                    self.heartbeat()
            with log_errors("Watching steps"):
                self._sync_with_store(list(self._attempts.values()))

    def _stop_those_due(self) -> None:
        for attempt in list(self._attempts.values()):
            timeout = attempt.definition and attempt.definition.timeout
            with log_errors("Stopping a step"):
                # Repeat the request, since one that arrives between two queries has no effect.
                if attempt.stop.reason:
                    attempt.stop.request(attempt.stop.reason)
                elif self._closing.is_set():
                    attempt.stop.request(step_state.SHUTDOWN)
                elif timeout and attempt.elapsed > timeout:
                    attempt.stop.request(f"{TIMED_OUT} after {format_duration(timeout)}.")

    def _sync_with_store(self, attempts: list[Attempt]) -> None:
        """Stop the attempts whose runs were cancelled, and save new progress and log lines."""
        if not attempts:
            return
        with self.workspace.store.read() as session:
            cancelled = _cancelled(session, {attempt.run.id for attempt in attempts})
        for attempt in attempts:
            if attempt.run.id in cancelled:
                attempt.stop.request("It was cancelled.")
        if unsaved := [attempt for attempt in attempts if attempt.has_unsaved_output]:
            with self._saving, self.workspace.store.write() as session:
                for attempt in unsaved:
                    if step := attempt.own_row(session):
                        attempt.save_output(session, step)

    def _row(self) -> Worker:
        return Worker(
            id=self.id,
            host=socket.gethostname(),
            pid=os.getpid(),
            machine=processes.machine(),
            process=str(processes.identity(os.getpid())),
            is_engine=self.is_engine,
            started_at=self._started_at,
            seen_at=self.workspace.now(),
            scheduled_at=self.scheduled_at,
            storage=self.storage,
        )


def _cancelled(session: Session, run_ids: set[int]) -> set[int]:
    asked = select(Run.id).where(col(Run.id).in_(run_ids), col(Run.cancelled_by).is_not(None))
    return set(session.exec(asked))
