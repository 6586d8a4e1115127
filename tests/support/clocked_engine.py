"""An engine that moves the injected clock from one event to the next.

The scheduler and all bookkeeping are the real ones. Only DBOS and the threads are left out.
"""

from datetime import timedelta

from sqlmodel import func, select

from core.engine import run_state, scheduler, step_state
from core.store.job_state import JobState
from core.store.runs import Status, StepRun
from core.store.workers import Worker
from tests.support.clock import at

# For simulated work, which never opens these sources and so sees no row change in them.
# More steps may follow.
TWO_EXTRACTS = """
[connections]
shop = { url = "sqlite:///shop.db", stale_after = "never" }
crm = { url = "sqlite:///crm.db", stale_after = "never" }
[datasets]
orders = { connection = "shop", table = "orders", key = "id" }
people = { connection = "crm", table = "people", key = "id" }
[steps]
orders = { layer = "ods", extract = "orders" }
people = { layer = "ods", extract = "people" }
"""

_NEXT_EVENTS = select(
    select(func.min(JobState.next_at)).scalar_subquery(),
    select(func.min(JobState.recover_at)).where(~JobState.paused).scalar_subquery(),
)
_PAUSES_END = select(StepRun.ready_at).where(StepRun.status == Status.QUEUED)


def real_work(attempt):
    return timedelta(), attempt.perform()


class ClockedEngine:
    """`work(attempt)` gives how long a step takes, and its outcome or error."""

    def __init__(self, workspace, clock, work=real_work, name="clocked"):
        self.workspace, self.clock, self.work, self.name = workspace, clock, work, name
        self._running = []  # when each attempt ends, the attempt, and its result

    def run_until(self, when):
        end = at(when) if isinstance(when, str) else when
        while True:
            scheduler.tick(self.workspace)
            coming = self._end_and_start_steps()
            if coming > end:
                break
            self.clock.set(max(coming, self.clock()))
        self.clock.set(end)
        self.heartbeat()

    def heartbeat(self):
        now = self.clock()
        row = {"host": "test", "pid": 0, "machine": "none", "process": "", "is_engine": True}
        with self.workspace.store.write() as session:
            session.merge(Worker(id=self.name, started_at=now, seen_at=now, **row))

    def _end_and_start_steps(self):
        """Returns when the next thing happens."""
        workspace, now = self.workspace, self.clock()
        with workspace.store.write() as session:
            for each in list(self._running):
                ends_at, attempt, result = each
                is_cancelled = session.get(type(attempt.run), attempt.run.id).cancelled_by
                if ends_at <= now or is_cancelled:
                    self._running.remove(each)
                    run_state.end_step(session, attempt, Exception() if ends_at > now else result)
            for run in run_state.next_up(session, now):
                run_state.expand(workspace, session, run)
            attempts = [
                run_state.start_step(workspace, session, self.name, step.run_id, step.step)
                for step in list(step_state.ready(session, now))
            ]
            pauses = [each for each in session.exec(_PAUSES_END) if each and each > now]
            booked = [each for each in session.exec(_NEXT_EVENTS).one() if each]
        for attempt in filter(None, attempts):
            took, result = self.work(attempt)
            self._running.append((now + took, attempt, result))
        ends = [ends_at for ends_at, _, _ in self._running]
        return min([*pauses, *booked, *ends], default=now + timedelta(days=36_500))
