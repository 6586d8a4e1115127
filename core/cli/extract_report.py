"""What `bynine extract` prints: bounds, a progress bar, and the packages."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from core.cli import checks
from core.cli.common import print_json, print_table
from core.model.requests import ExtractKind, ExtractRequest, bounds_text
from core.services import extracts, packages, requests
from core.services.access import Caller
from core.services.requests import Run, StepRun
from core.text import counted, listed
from core.timing.durations import about


def show_bounds(caller: Caller, request: ExtractRequest, as_json: bool) -> None:
    preview = extracts.preview(caller, request)
    _note_never_full(preview.never_full)
    if not as_json:
        rows = [(b.dataset, listed(b.slices), bounds_text(b.start, b.end)) for b in preview.bounds]
        print_table(["Dataset", "Slices", "Would take"], rows)
        return
    by_slice: dict[str, list[extracts.Bounds]] = {}
    for bounds in preview.bounds:
        for id in bounds.slices:
            by_slice.setdefault(id, []).append(bounds)
    planned: list[dict[str, object]] = [
        {
            "slice": id,
            "path": None,
            "start": max((each.start for each in found if each.start), default=None),
            "end": min((each.end for each in found if each.end), default=None),
            "rows": {},
        }
        for id, found in by_slice.items()
    ]
    print_json({"run": None, "status": "dry_run", "packages": planned, "bounds": preview.bounds})


def run(caller: Caller, request: ExtractRequest, reason: str, as_json: bool) -> bool:
    """Run the extract and report it. Returns whether it succeeded."""
    if request.kind in (ExtractKind.DATED, ExtractKind.LAST_DAYS):
        _note_never_full(extracts.preview(caller, request).never_full)
    steps: list[StepRun] = []
    with _progress_bar(listed(request.datasets)) as advance:

        def on_progress(latest: list[StepRun]) -> None:
            steps[:] = latest
            for step in latest:
                advance(step)

        finished = requests.run_here(caller, request, reason, on_progress)
    (_print_json if as_json else _print_text)(caller, request, finished, steps)
    for warning in finished.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    if finished.error:
        typer.echo(f"Run {finished.id} {finished.status}: {finished.error}", err=True)
    return finished.status == "succeeded"


def _undeclared(steps: list[StepRun]) -> int:
    return sum(step.details.get("undeclared_rows", 0) for step in steps)


def _note_never_full(never_full: list[str]) -> None:
    if never_full:
        typer.echo(
            f"Note: no full extract yet for slice {listed(never_full)}, so older rows are "
            "missing. Start with --full.",
            err=True,
        )


def _print_json(caller: Caller, _: ExtractRequest, run: Run, steps: list[StepRun]) -> None:
    made = [
        {
            "slice": p.slice,
            "path": path,
            "start": p.window_start,
            "end": p.window_end,
            "rows": p.rows,
            "sequence": p.sequence,
            "deleted": p.deleted or 0,
        }
        for p, path in packages.folders(caller, run.id)
    ]
    print_json(
        {
            "run": run.id,
            "status": run.status,
            "packages": made,
            "rows": run.rows,
            "undeclared_rows": _undeclared(steps),
            "proofs": checks.proofs(steps),
            "not_compared": checks.not_compared(steps),
            "error": run.error,
            "warnings": run.warnings,
        }
    )


def _print_text(caller: Caller, request: ExtractRequest, run: Run, steps: list[StepRun]) -> None:
    if run.status != "succeeded" or not run.started_at or not run.finished_at:
        return
    made = packages.folders(caller, run.id)
    if made:
        rows = [(p.slice, f"{sum(p.rows.values()):,}", path) for p, path in made]
        print_table(["Slice", "Rows", "Package"], rows)
        for text in sorted({bounds_text(p.window_start, p.window_end) for p, _ in made})[:3]:
            typer.echo(f"{text}.")
    for name, said in (checks.proofs(steps) | checks.not_compared(steps)).items():
        typer.echo(f"{name}: {said}.")
    if undeclared := _undeclared(steps):
        typer.echo(f"Rows of no declared slice, which are in no package: {undeclared:,}.")
    took, done = about(run.finished_at - run.started_at), "loaded" if request.load else "delivered"
    typer.echo(f"Run {run.id} {done} {counted(run.rows or 0, 'row')} in {took}.")


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[StepRun], None]]:
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.completed:,.0f} rows"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda step: bar.update(task, completed=step.rows or 0, total=step.expected_rows)
