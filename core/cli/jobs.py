"""Running, pausing and cancelling jobs, and their coming starts."""

from collections.abc import Callable
from typing import Annotated

import typer

from core.cli import checks
from core.cli.common import AsJson, RunId, TakeOver, print_json, print_table
from core.model.validation import validated
from core.services import definitions, episodes, jobs, runs
from core.services.access import Caller, local_admin
from core.services.runs import Run, RunOptions, StepRun
from core.text import counted
from core.timing.dates import parse_instant, show
from core.timing.durations import about

commands = typer.Typer(rich_markup_mode=None)

Job = Annotated[str, typer.Argument(metavar="JOB")]
StartAt = Annotated[
    list[str] | None,
    typer.Option(
        "--from", metavar="STEP", help="Run this step and all that builds on it. May be repeated."
    ),
]
AllowDrop = Annotated[
    bool, typer.Option("--allow-drop", help="Let a load remove over half of a table's rows.")
]


@commands.command()
def run(
    job: Job,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="Run just this step, or pattern. May be repeated."),
    ] = None,
    start_at: StartAt = None,
    allow_drop: AllowDrop = False,
    take_over: TakeOver = False,
    reason: Annotated[str, typer.Option(help="Kept with the run.")] = "",
    as_json: AsJson = False,
) -> None:
    """Run a job now, and wait for it."""
    caller = local_admin()
    allowed = {"allow_drop": allow_drop, "take_over": take_over}
    options = validated(RunOptions, {"only": only or (), "start_at": start_at or (), **allowed})
    follow(caller, jobs.start(caller, job, reason=reason, options=options).id, as_json)


@commands.command()
def rerun(
    run_id: RunId,
    start_at: StartAt = None,
    allow_drop: AllowDrop = False,
    take_over: TakeOver = False,
    as_json: AsJson = False,
) -> None:
    """Do what a run left undone, and its steps that have changed since, and wait for it."""
    caller = local_admin()
    allowed = {"allow_drop": allow_drop, "take_over": take_over}
    options = validated(RunOptions, {"start_at": start_at or (), **allowed})
    follow(caller, runs.rerun(caller, run_id, options).id, as_json)


@commands.command()
def cancel(run_id: RunId, as_json: AsJson = False) -> None:
    """Stop a queued or running run, and wait until its work has stopped."""
    caller = local_admin()
    runs.cancel(caller, run_id)
    ended = runs.finish(caller, run_id)
    if as_json:
        print_json(runs.RunReport.of(ended))
    else:
        typer.echo(f"Run {ended.id} of {ended.job} is marked {ended.status}.")


@commands.command("next")
def next_starts(
    job: Job,
    after: Annotated[str | None, typer.Option(metavar="INSTANT", help="Default: now.")] = None,
    count: Annotated[int, typer.Option("-n", metavar="N", help="How many starts to show.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show a job's coming starts."""
    caller = local_admin()
    starts = jobs.next_starts(caller, job, count, parse_instant(after) if after else None)
    if as_json:
        print_json([due.at for due in starts])
        return
    if not starts:
        typer.echo(f"{job} has no coming start. {jobs.statuses(caller, job)[0].why_no_start}.")
        return
    defined = definitions.current(caller)
    trigger, rows = defined.jobs[job].trigger, []
    for due in starts:
        zone = defined.schedules[due.schedule].zone if due.schedule else trigger.zone or "UTC"
        shown = show(due.at, zone, seconds=bool(trigger.every or trigger.delay))
        rows.append([shown, f"{due.at:%Y-%m-%dT%H:%M:%SZ}", due.schedule])
    print_table(["Start", "In UTC", "Schedule" if starts[0].schedule else ""], rows)


@commands.command()
def pause(job: Job) -> None:
    """Stop a job's trigger from starting it. A run under way carries on."""
    jobs.set_paused(local_admin(), job, True)
    typer.echo(f"{job} is paused.")


@commands.command()
def resume(job: Job) -> None:
    """Let a paused job's trigger start it again."""
    jobs.set_paused(local_admin(), job, False)
    typer.echo(f"{job} is no longer paused.")


def progress_printer(*, brief: bool = False) -> Callable[[list[StepRun]], None]:
    """A progress callback that prints each step's outcome once."""
    told: set[str] = set()

    def tell(steps: list[StepRun]) -> None:
        for step in sorted(steps, key=lambda each: (not each.finished_at, each.finished_at)):
            if (line := _progress_line(step, brief)) and line not in told:
                told.add(line)
                typer.echo(line, err=True)

    return tell


def outcome(run: Run, *, with_error: bool = True) -> str:
    took = run.started_at and run.finished_at and f" in {about(run.finished_at - run.started_at)}"
    verb = "was cancelled" if run.status == "cancelled" else run.status
    error = run.error if with_error and run.error else ""
    return f"Run {run.id} of {run.job} {verb}{took or ''}. {error}".strip()


def follow(caller: Caller, run_id: int, as_json: bool) -> None:
    ended = runs.finish(caller, run_id, None if as_json else progress_printer())
    steps = runs.detail(caller, run_id).steps
    set_aside = [each | {"step": s.step} for s in steps for each in s.details.get("set_aside", ())]
    for warning in ended.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    if as_json:
        details = {"set_aside": set_aside, "proofs": checks.proofs(steps)}
        details["not_compared"] = checks.not_compared(steps)
        print_json(vars(runs.RunReport.of(ended)) | details)
    else:
        typer.echo(outcome(ended))
        episode = episodes.of_runs(caller, [ended]).get(ended.id)
        if episode and episode.recovery and episode.recovery.next_at:
            typer.echo(f"A worker tries again on {show(episode.recovery.next_at, 'UTC')}.")
    if ended.status != "succeeded":
        raise typer.Exit(1)


def _progress_line(step: StepRun, brief: bool) -> str | None:
    if step.status == "queued" and step.waits:
        return f"{step.step}: no file yet at look {step.waits}"
    if step.status == "queued" and step.failures:
        return f"{step.step}: failed, with retry {step.failures} to come"
    if not (step.status.is_over and step.started_at and step.finished_at):
        return None
    rows = "" if step.rows is None else f", {counted(step.rows, 'row')}"
    lines = [f"{step.step}: {step.status} in {about(step.finished_at - step.started_at)}{rows}"]
    proofs = {} if brief else checks.proofs([step]) | checks.not_compared([step])
    lines += (f"{said}." if of == step.step else f"{of}: {said}." for of, said in proofs.items())
    return "\n  ".join(lines)
