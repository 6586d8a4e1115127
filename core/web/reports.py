"""Stored records in the shapes that the API gives."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Self

from core.model.problems import TableStatus
from core.model.sources import Format
from core.model.steps import Layer
from core.services.jobs import JobStatus
from core.services.request_progress import Progress
from core.services.runs import RunReport
from core.store.packages import Package as StoredPackage
from core.store.runs import Status, StepRun
from core.web import address


@dataclass(frozen=True)
class Report:
    @classmethod
    def _from(cls, record: object, **others: Any) -> Self:
        """Build a report. Fields that are not given are copied from the record by name."""
        shared = (each.name for each in fields(cls) if each.name not in others)
        return cls(**{name: getattr(record, name) for name in shared}, **others)


@dataclass(frozen=True)
class Job(Report):
    job: str
    targets: tuple[str, ...]
    trigger: dict[str, Any]
    external: bool
    paused: bool
    is_failing: bool
    health: TableStatus
    next_start: datetime | None
    latest_run: RunReport | None

    @classmethod
    def of(cls, status: JobStatus) -> Self:
        run = status.current or status.last
        return cls._from(
            status,
            job=status.name,
            targets=status.job.targets,
            trigger=status.job.trigger.written(),
            external=status.job.external,
            next_start=status.next_start and status.next_start.at,
            latest_run=run and RunReport.of(run),
        )


@dataclass(frozen=True)
class JobStep:
    step: str
    kind: str
    layer: Layer
    needs: tuple[str, ...]


@dataclass(frozen=True)
class RunStep(Report):
    step: str
    layer: Layer
    status: Status
    attempts: int
    started_at: datetime | None
    finished_at: datetime | None
    rows: int | None
    window_start: datetime | None
    window_end: datetime | None
    data_through: datetime | None
    error: str | None
    reused_from: int | None
    details: dict[str, Any]

    @classmethod
    def of(cls, step: StepRun) -> Self:
        return cls._from(step)


@dataclass(frozen=True)
class LogLine:
    at: datetime
    step: str | None
    text: str


@dataclass(frozen=True)
class Package(Report):
    id: int
    run: int
    step: str
    slice: str
    format: Format
    created_at: datetime
    start: datetime | None
    end: datetime | None
    rows: dict[str, int]
    size: int
    download: str

    @classmethod
    def of(cls, package: StoredPackage) -> Self:
        return cls._from(
            package,
            run=package.run_id,
            start=package.window_start,
            end=package.window_end,
            download=address.path(f"api/packages/{package.id}"),
        )


@dataclass(frozen=True)
class Request(Report):
    id: int
    status: str
    run: int | None
    rows: int | None
    error: str | None
    reason: str
    requested_by: str
    decided_by: str | None
    note: str
    packages: list[Package]

    @classmethod
    def of(cls, progress: Progress, made: list[StoredPackage]) -> Self:
        return cls._from(progress, packages=[Package.of(each) for each in made])
