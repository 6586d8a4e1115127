"""Runs, their steps and their logs."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, BigInteger, Column, Enum, Index, UniqueConstraint, text
from sqlmodel import Field, Session, SQLModel, col, select

from core.errors import NotFoundError
from core.model.backfill import Backfill
from core.model.definitions import Definitions
from core.model.fields import Frozen, Names
from core.model.graph import reachable
from core.model.requests import ExtractRequest, Request, VerifyRequest
from core.model.steps import SelectStep
from core.store.database import by_id

SCHEDULER = "scheduler"
MAX_WARNINGS = 100


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CRASHED = "crashed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"

    @property
    def is_over(self) -> bool:
        return self not in UNFINISHED

    @property
    def is_broken(self) -> bool:
        return self in BROKEN

    @property
    def can_be_rerun(self) -> bool:
        return self.is_broken or self is Status.CANCELLED


UNFINISHED = (Status.QUEUED, Status.RUNNING)
BROKEN = (Status.FAILED, Status.CRASHED)


class Stage(StrEnum):
    """How far the engine has taken a run. In both stages it shows as queued until a step starts."""

    PENDING = "pending"  # it waits for its time, or for its job's previous run
    EXPANDED = "expanded"  # its turn has come, and it has a row for each step


class RunOptions(Frozen):
    """What was asked of one run, beyond its job."""

    only: Names = ()  # steps or patterns: run these and no others
    start_at: Names = ()  # run these, and the steps that build on them
    allow_drop: bool = False
    drop_only: Names = ()  # the steps that `allow_drop` is meant for; by default, all
    take_over: bool = False
    backfill: Backfill | None = None

    @property
    def is_partial(self) -> bool:
        return bool(self.only or self.start_at)

    def allows_drop(self, definitions: Definitions, step: str) -> bool:
        """Whether this step may remove most of its table's rows.

        A `select` that is built from one of `drop_only` loses the same rows, so it may too. A step
        that reads a source of its own has to ask for itself.
        """
        if not (self.allow_drop and self.drop_only) or step in self.drop_only:
            return self.allow_drop
        is_select = isinstance(definitions.steps.get(step), SelectStep)
        upstream = reachable([step], definitions.graph.inputs)
        return is_select and not upstream.isdisjoint(self.drop_only)


class RunKind(StrEnum):
    JOB = "job"
    OUTSIDE = "outside"
    EXTRACT = "extract"
    VERIFY = "verify"
    BACKFILL = "backfill"


def stored_as_text(kind: type[StrEnum]) -> Any:
    """A column type that keeps an enum's values, so a new member needs no migration."""
    return Enum(kind, native_enum=False, length=20, values_callable=lambda e: [m.value for m in e])


_WARNINGS = Column("warnings", JSON, nullable=False, server_default="[]")
_RUNNING_JOB = text("status = 'running' AND kind = 'job'")
_ENQUEUED = text("workflow_id IS NOT NULL")
_RERUN = text("rerun_of IS NOT NULL")
_RECOVERY = text("recovers IS NOT NULL")


class Run(SQLModel, table=True):
    __table_args__ = (
        Index(
            "one_running_run",
            "job",
            unique=True,
            sqlite_where=_RUNNING_JOB,
            postgresql_where=_RUNNING_JOB,
        ),
        UniqueConstraint("idempotency_key", name="uq_run_token"),
        Index("ix_run_rerun_of", "rerun_of", sqlite_where=_RERUN, postgresql_where=_RERUN),
        Index("ix_run_recovers", "recovers", sqlite_where=_RECOVERY, postgresql_where=_RECOVERY),
        Index("ix_run_job_id", "job", "id"),
        Index("ix_run_job_finished", "job", "status", "finished_at"),
        Index("ix_run_requested", "requested_at", "id"),
        *(
            Index(f"ix_run_{by}_requested", by, "requested_at", "id")
            for by in ("job", "status", "kind")
        ),
        {"sqlite_autoincrement": True},  # a pruned run's id is never given out again
    )

    id: int = Field(default=None, primary_key=True)
    kind: RunKind = Field(sa_type=stored_as_text(RunKind))
    job: str  # for a request or backfill, a label such as "extract tickets"
    status: Status = Field(sa_type=stored_as_text(Status))
    requested_by: str  # a user's name, or SCHEDULER
    requested_at: datetime
    due_at: datetime  # the scheduled start; it never starts earlier
    schedule: str | None = None
    reason: str = ""
    idempotency_key: str | None = None  # the same key twice makes one run
    request: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    options: dict[str, Any] | None = Field(default=None, sa_column=Column(JSON(none_as_null=True)))
    rerun_of: int | None = None
    recovers: int | None = None  # on a recovery run: the run that fell short
    started_at: datetime | None = None
    finished_at: datetime | None = None
    data_through: datetime | None = None
    rows: int | None = Field(default=None, sa_type=BigInteger)
    error: str | None = None
    warnings: list[str] = Field(default_factory=list, sa_column=_WARNINGS)
    skips: int = 0  # on a skipped run: how many consecutive starts it stands for
    cancelled_by: str | None = None  # set at once; the status follows when the work has stopped
    stage: Stage = Field(default=Stage.PENDING, sa_type=stored_as_text(Stage))
    queue: str | None = None  # the queue that its steps go to
    owner_worker: str | None = None  # the foreground command that runs it, in place of the engine

    def warn(self, texts: Iterable[str]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *texts]))[:MAX_WARNINGS]

    @property
    def parsed_options(self) -> RunOptions:
        return RunOptions.model_validate(self.options or {})

    @property
    def backfill(self) -> Backfill | None:
        return self.parsed_options.backfill if self.kind is RunKind.BACKFILL else None

    @property
    def takes_over(self) -> bool:
        return self.parsed_options.take_over or bool((self.request or {}).get("take_over"))

    @property
    def parsed_request(self) -> Request | None:
        if self.kind is RunKind.EXTRACT:
            return ExtractRequest.model_validate(self.request)
        return VerifyRequest.model_validate(self.request) if self.kind is RunKind.VERIFY else None


class StepRun(SQLModel, table=True):
    __tablename__ = "step_run"
    __table_args__ = (
        Index("ix_step_run_step_finished", "step", "status", "finished_at"),
        Index("ix_step_run_status_ready", "status", "ready_at", "run_id", "step"),
        Index(
            "ix_step_run_enqueued",
            "workflow_id",
            sqlite_where=_ENQUEUED,
            postgresql_where=_ENQUEUED,
        ),
    )

    run_id: int = Field(primary_key=True, foreign_key="run.id", ondelete="CASCADE")
    step: str = Field(primary_key=True)
    layer: str
    status: Status = Field(sa_type=stored_as_text(Status))
    attempts: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None
    window_start: datetime | None = None
    window_end: datetime | None = None
    rows: int | None = Field(default=None, sa_type=BigInteger)  # so far, while it runs
    expected_rows: int | None = Field(default=None, sa_type=BigInteger)
    data_through: datetime | None = None
    details: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    error: str | None = None

    tables: list[str] = Field(default_factory=list, sa_type=JSON)  # locked while it runs
    ready_at: datetime | None = None  # from when it may start; None until its needs are met
    workflow_id: str | None = None  # in DBOS, while it is enqueued
    worker: str | None = None
    # The running attempt's fencing token.
    fence: int | None = Field(default=None, sa_type=BigInteger)
    process: str | None = None  # the program that the running attempt started
    failures: int = 0
    crashes: int = 0
    waits: int = 0
    reused_from: int | None = None  # on a skipped step: the run that did the work
    definition_hash: str | None = None  # the step's hash when the work was done

    @property
    def failed_tables(self) -> list[str]:
        """The dbt models that a failed step left unbuilt, or else the step's own table."""
        return self.details.get("unbuilt") or [self.step]

    @property
    def is_stopped_by_drop(self) -> bool:
        """Whether it was refused because it would have removed too many rows."""
        return "--allow-drop" in (self.error or "")

    @property
    def is_done(self) -> bool:
        """Whether this run did the step, or reused an earlier run's result."""
        return self.status is Status.SUCCEEDED or self.reused_from is not None


class LogLine(SQLModel, table=True):
    __tablename__ = "log_line"

    id: int | None = Field(default=None, primary_key=True)
    run_id: int = Field(index=True, foreign_key="run.id", ondelete="CASCADE")
    step: str | None = None
    at: datetime
    text: str


def get(session: Session, run_id: int) -> Run:
    run = by_id(session, Run, run_id)
    if run is None:
        raise NotFoundError(f"There is no run {run_id}.")
    return run


def steps_of(session: Session, run_id: int) -> list[StepRun]:
    return list(session.exec(select(StepRun).where(StepRun.run_id == run_id)))


def unfinished(session: Session, job: str) -> list[Run]:
    """The job's queued and running runs, oldest first."""
    runs = select(Run).where(Run.job == job, Run.kind == RunKind.JOB)
    # Sorted here, or SQLite walks the job's whole history in id order.
    return sorted(session.exec(runs.where(col(Run.status).in_(UNFINISHED))), key=lambda r: r.id)


def running_on(session: Session, worker: str) -> list[StepRun]:
    running = select(StepRun).where(StepRun.status == Status.RUNNING, StepRun.worker == worker)
    return list(session.exec(running))


def with_key(session: Session, idempotency_key: str | None) -> Run | None:
    found = select(Run).where(Run.idempotency_key == idempotency_key)
    return session.exec(found).first() if idempotency_key else None


def recoveries_of(session: Session, *run_ids: int) -> list[Run]:
    """The recovery runs for these runs, oldest first."""
    found = session.exec(select(Run).where(col(Run.recovers).in_(run_ids)))
    return sorted(found, key=lambda run: run.id)


def reruns_of(session: Session, *run_ids: int) -> list[Run]:
    """The reruns of these runs, oldest first."""
    found = session.exec(select(Run).where(col(Run.rerun_of).in_(run_ids)))
    return sorted(found, key=lambda run: run.id)
