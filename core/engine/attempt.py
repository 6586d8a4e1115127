"""One attempt at one step: its work, progress and log, kept in the worker's memory."""

import threading
import time
from collections import deque
from datetime import datetime, timedelta

from sqlalchemy import bindparam, event, insert
from sqlmodel import Session, select

from core import processes, steps
from core.errors import BynineError, can_pass, logger
from core.freshness.data_through import oldest
from core.model.definitions import Definitions, named
from core.model.steps import CommandStep, DbtStep
from core.steps import integrity
from core.steps.context import Outcome, StepContext, Stop, StoppedError
from core.store import table_state
from core.store.runs import LogLine, Run, StepRun
from core.store.workspace import Workspace

# A longer log keeps this many lines from its start, and as many from its end.
KEPT_LINES = 5000
MAX_LINE = 4000
TIMED_OUT = "It timed out"
LOST = "This worker was declared dead, and the step has gone to another."

_FENCE = select(StepRun.fence).filter_by(run_id=bindparam("run"), step=bindparam("name"))
_ADD_LINES = insert(LogLine)


class Attempt:
    def __init__(
        self, workspace: Workspace, definitions: Definitions, run: Run, step: StepRun
    ) -> None:
        self.workspace, self.definitions, self.run, self.step = workspace, definitions, run, step
        self.inputs_through: list[datetime | None] = []
        self.changed_since: datetime | None = None
        self.committed: set[str] = set()  # the warehouse tables that this attempt has written
        self.warehouse_lost_tables = False
        self.fence = step.fence or 0
        self.started_at = workspace.now()
        self.definition = None if run.request else definitions.steps.get(step.step)
        self.stop = Stop()
        self.has_unsaved_output = False
        self._began = time.monotonic()
        self._progress: tuple[int | None, int | None] = (None, None)
        self._lock = threading.Lock()
        self._line_count = 0
        self._head: list[tuple[datetime, str]] = []
        self._tail: deque[tuple[datetime, str]] = deque(maxlen=KEPT_LINES)

    @property
    def elapsed(self) -> timedelta:
        return timedelta(seconds=time.monotonic() - self._began)

    def perform(self) -> Outcome | BaseException:
        """Do the step's work. Whatever goes wrong is returned, not raised."""
        context = StepContext(
            workspace=self.workspace,
            definitions=self.definitions,
            run_id=self.run.id,
            job=self.run.job,
            name=self.step.step,
            log=self.log,
            progress=self._report_progress,
            fence=self.fence,
            confirm_lock=self.confirm_lock,
            stop=self.stop,
            waits=self.step.waits,
            spawned=self._note_process,
            committed=self.committed.add,
            allow_drop=self.run.parsed_options.allows_drop(self.definitions, self.step.step),
            take_over=self.run.parsed_options.take_over,
            inputs_through=self.inputs_through,
            changed_since=self.changed_since,
            backfill=self.run.backfill,
        )
        try:
            work = self.run.parsed_request or named("step", self.definitions.steps, context.name)
            self.warehouse_lost_tables = integrity.check_before(context, work)
            # The inputs' data-through was read before the loss was found, so read it again.
            if self.warehouse_lost_tables and self.inputs_through:
                with self.workspace.store.read() as session:
                    inputs = self.definitions.graph.table_inputs[context.name]
                    current = table_state.tables_through(session, inputs)
                self.inputs_through[:] = map(oldest, zip(self.inputs_through, current, strict=True))
            return steps.run(context, work)
        except BaseException as error:  # a Rust driver's panic is not an Exception
            logger.debug("Step %s of run %s failed", self.step.step, self.run.id, exc_info=True)
            return error

    def describe(self, error: BaseException) -> str:
        """The error message to show to people.

        For a step that was stopped, that is the reason for the stop, and not the driver's complaint
        about being interrupted.
        """
        if self.stop.reason:
            return self.stop.reason
        plain = isinstance(error, BynineError)
        return self.fit_to_store(str(error) if plain else f"{type(error).__name__}: {error}")

    def can_pass(self, error: BaseException) -> bool:
        """Whether the error is transient, so that a later try may succeed.

        A timeout is transient, except in a command or dbt step: a program that hangs counts as one
        that exited with an error.
        """
        if self.stop.reason.startswith(TIMED_OUT):
            return not isinstance(self.definition, CommandStep | DbtStep)
        return can_pass(error)

    def log(self, text: str) -> None:
        now = self.workspace.now()
        with self._lock:
            self._line_count += 1
            kept = self._head if self._line_count <= KEPT_LINES else self._tail
            kept.append((now, text[: 2 * MAX_LINE]))  # cut again once secrets are masked
            self.has_unsaved_output = self.has_unsaved_output or kept is self._head

    def save_output(self, session: Session, step: StepRun, *, final: bool = False) -> None:
        """Store the progress and log lines so far. The lines stay in memory until the commit."""
        with self._lock:
            self.has_unsaved_output = False
            saved, lines = len(self._head), list(self._head)
            if final and (left_out := self._line_count - 2 * KEPT_LINES) > 0:
                lines.append((self._tail[0][0], f"... {left_out:,} lines left out ..."))
            if final:
                lines.extend(self._tail)
        step.rows, step.expected_rows = self._progress
        if lines:
            place = {"run_id": step.run_id, "step": step.step}
            rows = [place | {"at": at, "text": self.fit_to_store(text)} for at, text in lines]
            session.connection().execute(_ADD_LINES, rows)
        if lines and not final:
            event.listen(
                session, "after_commit", lambda _: self._drop_saved_lines(saved), once=True
            )

    def own_row(self, session: Session) -> StepRun | None:
        """The step's row, or None if this attempt no longer has the step's lock."""
        row = session.get(StepRun, (self.step.run_id, self.step.step), populate_existing=True)
        return row if row and row.fence == self.fence else None

    def _drop_saved_lines(self, count: int) -> None:
        with self._lock:
            del self._head[:count]

    def _report_progress(self, rows: int, expected: int | None) -> None:
        self._progress, self.has_unsaved_output = (rows, expected), True

    def confirm_lock(self, session: Session) -> None:
        place = {"run": self.step.run_id, "name": self.step.step}
        if session.connection().scalar(_FENCE, place) != self.fence:
            raise StoppedError(LOST)

    def _note_process(self, pid: int) -> None:
        with self.workspace.store.write() as session:
            if not (row := self.own_row(session)):
                raise StoppedError(LOST)
            row.process = processes.identity(pid)

    def fit_to_store(self, text: str) -> str:
        # PostgreSQL refuses NUL, and both stores refuse a lone surrogate from a file's name.
        text = self.definitions.scrub(text)[:MAX_LINE].replace("\0", "")
        return text.encode(errors="replace").decode()
