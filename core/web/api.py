"""The JSON API. Its types and docstrings become the OpenAPI document."""

from datetime import date
from typing import Annotated

from pydantic import Field

from core.errors import NotFoundError
from core.model.fields import Frozen, Instant, Names
from core.model.requests import ExtractRequest
from core.services import (
    backfills,
    definitions,
    external_runs,
    freshness,
    jobs,
    packages,
    problems,
    request_progress,
    requests,
    runs,
    tables,
)
from core.services.runs import RunOptions, RunReport, Status
from core.web import reports
from core.web.endpoint import Call

Id = Annotated[int, Field(ge=0, lt=2**31)]


class FreshnessQuery(Frozen):
    site: str | None = None
    region: str | None = None
    at: Instant | None = None


def list_sites(call: Call, given: FreshnessQuery) -> list[freshness.Report]:
    """What each site has, now or at a past instant."""
    return [freshness.Report.of(each) for each in freshness.sites(call.caller, **dict(given))]


class TablesQuery(Frozen):
    name: str | None = Field(default=None, description="Just this table.")


def list_tables(call: Call, given: TablesQuery) -> list[tables.TableReport]:
    """Every table's state and lineage, worst first."""
    return tables.listing(call.caller, given.name)


def list_problems(call: Call) -> list[problems.ProblemReport]:
    """What is wrong, by root cause, most urgent first."""
    return problems.listing(call.caller)


def dismiss_problem(call: Call) -> list[problems.ProblemReport]:
    """Close a notice, and list what is still open."""
    problems.dismiss(call.caller, call.path["id"])
    return problems.listing(call.caller)


def list_jobs(call: Call) -> list[reports.Job]:
    """Every job, with its next start and latest run."""
    return [reports.Job.of(each) for each in jobs.statuses(call.caller)]


def get_job(call: Call) -> reports.Job:
    """One job."""
    return reports.Job.of(jobs.statuses(call.caller, call.path["job"])[0])


def list_job_steps(call: Call) -> list[reports.JobStep]:
    """A job's steps in layer order, with their needs spelt out."""
    (found,), defined = (
        jobs.statuses(call.caller, call.path["job"]),
        definitions.current(call.caller),
    )
    steps = {name: defined.graph.steps[name] for name in defined.steps_for(found.job.targets)}
    return [reports.JobStep(name, s.kind, s.layer, s.needs) for name, s in steps.items()]


def pause_job(call: Call) -> reports.Job:
    """Stop a job's trigger from starting it."""
    jobs.set_paused(call.caller, call.path["job"], True)
    return get_job(call)


def resume_job(call: Call) -> reports.Job:
    """Let a paused job's trigger start it again."""
    jobs.set_paused(call.caller, call.path["job"], False)
    return get_job(call)


class Reasoned(Frozen):
    reason: str = Field(default="", max_length=requests.MAX_TEXT)


class Rerun(Frozen):
    start_at: Names = Field(
        default=(), alias="from", description="Run these steps, and those that build on them."
    )
    allow_drop: bool = Field(default=False, description="Let a load remove most of its table.")
    take_over: bool = Field(
        default=False, description="Let this workspace own others' tables and destinations."
    )


class Start(Reasoned, Rerun):
    only: Names = Field(default=(), description="Run these steps and no others.")


def start_job(call: Call, given: Start) -> RunReport:
    """Queue a run of a job, or of part of it."""
    options = RunOptions(**given.model_dump(exclude={"reason"}))
    job, reason = call.path["job"], given.reason
    return RunReport.of(
        jobs.start(call.caller, job, token=call.once, reason=reason, options=options)
    )


class Backfill(Reasoned):
    first: date = Field(alias="from", description="The first GMT day.")
    last: date = Field(alias="to", description="The last GMT day, which is included.")
    only: Names = Field(
        default=(), description="Just these steps or dbt models, and what builds on them."
    )


def start_backfill(call: Call, given: Backfill) -> RunReport:
    """Queue a job's sql, command and dbt steps for a range of days, and what builds on them."""
    run = backfills.start(call.caller, call.path["job"], **dict(given), token=call.once)
    return RunReport.of(run)


class RunsQuery(Frozen):
    job: str | None = None
    status: Status | None = None
    before: Id | None = Field(default=None, description="The last run of the previous page.")
    n: int = Field(default=50, ge=1, le=1000)


def list_runs(call: Call, given: RunsQuery) -> list[RunReport]:
    """Runs, newest first."""
    filters = runs.RunFilter(job=given.job, status=given.status)
    found = runs.history(call.caller, filters, before=given.before, limit=given.n)
    return [RunReport.of(run) for run in found]


def get_run(call: Call) -> RunReport:
    """One run."""
    return RunReport.of(runs.get(call.caller, call.path["id"]))


def list_run_steps(call: Call) -> list[reports.RunStep]:
    """A run's steps. It has none until its turn comes."""
    return [reports.RunStep.of(each) for each in runs.detail(call.caller, call.path["id"]).steps]


class LogQuery(Frozen):
    step: str | None = None
    n: int = Field(default=1000, ge=1, le=100_000, description="How many of the last lines.")
    search: str = Field(default="", description="Only lines that hold this text.")


def get_log(call: Call, given: LogQuery) -> list[reports.LogLine]:
    """A run's log, oldest first."""
    lines = runs.log(call.caller, call.path["id"], given.step, given.n, given.search)
    return [reports.LogLine(line.at, line.step, line.text) for line in lines]


def cancel_run(call: Call) -> RunReport:
    """Ask a run to stop. It is marked cancelled once its steps have."""
    return RunReport.of(runs.cancel(call.caller, call.path["id"]))


def rerun(call: Call, given: Rerun) -> RunReport:
    """Queue a new run of what this one left undone, and of its steps that have changed since."""
    options = RunOptions(**given.model_dump())
    return RunReport.of(runs.rerun(call.caller, call.path["id"], options, call.once))


class OutsideRun(Frozen):
    job: str
    started: Instant
    finished: Instant
    through: Instant | None = None
    failed: bool = False


def record_run(call: Call, given: OutsideRun) -> RunReport:
    """Report a run that another scheduler made."""
    return RunReport.of(external_runs.record(call.caller, **dict(given)))


class OutsideStart(Frozen):
    job: str
    started: Instant
    through: Instant | None = None


def remove_run(call: Call, given: OutsideStart) -> external_runs.Removed:
    """Take back a run that another scheduler reported."""
    return external_runs.remove(call.caller, **dict(given))


class Extract(ExtractRequest, Reasoned):
    at: Instant | None = None


def request_extract(call: Call, given: Extract) -> reports.Request:
    """Request an extract. A super user's waits for approval."""
    request = ExtractRequest(**given.model_dump(exclude={"reason", "at"}))
    made = requests.submit(
        call.caller, request, reason=given.reason, due_at=given.at, token=call.once
    )
    return _request_report(call, made.id)


def get_request(call: Call) -> reports.Request:
    """An extract request's progress and packages."""
    return _request_report(call, call.path["id"])


class PackagesQuery(Frozen):
    run: Id | None = None
    slice: str | None = None
    before: Id | None = Field(default=None, description="The last package of the previous page.")
    n: int = Field(default=50, ge=1, le=1000)


def list_packages(call: Call, given: PackagesQuery) -> list[reports.Package]:
    """The packages that the caller may have, newest first."""
    found = packages.newest(
        call.caller, run_id=given.run, slice_id=given.slice, before=given.before, limit=given.n
    )
    return [reports.Package.of(each) for each in found]


def no_such_route(call: Call) -> None:
    raise NotFoundError(f"The API has no such route: {call.path['rest']}")


def _request_report(call: Call, request_id: int) -> reports.Request:
    progress = request_progress.get(call.caller, request_id)
    made = packages.newest(call.caller, run_id=progress.run, limit=100_000) if progress.run else []
    return reports.Request.of(progress, made[::-1])
