"""Working out which steps a run has, and which of them earlier runs have already done."""

from collections.abc import Iterable, Mapping

from sqlmodel import Session

from core.engine import step_state
from core.errors import BynineError, InputError, suggestion
from core.model.definitions import Definitions, named
from core.model.graph import matching
from core.model.steps import Layer
from core.store import problems, runs, table_state
from core.store.runs import Run, Stage, Status, StepRun
from core.store.table_state import TableState

# Each queue has its own concurrency limit on every worker, so that none can starve another.
JOB_QUEUES = ("job", "indicator")
QUEUES = (*JOB_QUEUES, "extract", "verify", "backfill")


def of_run(session: Session, definitions: Definitions, run: Run) -> tuple[str, list[StepRun]]:
    """The run's queue, and a new row for each of its steps."""

    def queued(name: str, layer: Layer, tables: Iterable[str]) -> StepRun:
        locked = sorted({table.lower() for table in tables})
        return StepRun(run_id=run.id, step=name, layer=layer, status=Status.QUEUED, tables=locked)

    def rows_for(names: Iterable[str]) -> dict[str, StepRun]:
        shared = definitions.graph.shared_models
        return {n: queued(n, definitions.steps[n].layer, [n, *shared.get(n, ())]) for n in names}

    if request := run.parsed_request:
        from core.steps.extract.request import tables_written

        return run.kind, [queued(run.kind, Layer.ODS, tables_written(definitions, request))]
    if backfill := run.backfill:
        steps = rows_for(backfill.steps(definitions))
        _skip_backfilled(session, definitions, run, steps)
        return run.kind, list(steps.values())
    job = named("job", definitions.jobs, run.job)
    if job.external:
        raise BynineError(f"Another scheduler now runs '{run.job}'.")
    steps = rows_for(definitions.steps_for(job.targets))
    if run.rerun_of or run.parsed_options.is_partial:
        _skip_done(session, definitions, run, steps)
    return "indicator" if definitions.is_indicator(job) else "job", list(steps.values())


def chosen(definitions: Definitions, job: str, names: Iterable[str]) -> set[str]:
    """The job's steps that match these names or patterns. Each must match at least one."""
    steps = definitions.steps_for(named("job", definitions.jobs, job).targets)
    for name in names:
        if not matching([name], steps):
            raise InputError(f"The job '{job}' has no step '{name}'.{suggestion(name, steps)}")
    return set(matching(names, steps))


def _skip_done(
    session: Session, definitions: Definitions, run: Run, steps: Mapping[str, StepRun]
) -> None:
    options = run.parsed_options
    only = chosen(definitions, run.job, options.only) or set(steps)
    starts = chosen(definitions, run.job, options.start_at)
    done: dict[str, tuple[int, StepRun | TableState]] = {}
    if earlier := _continued(session, run):
        for old in runs.steps_of(session, earlier):
            is_done = old.step in steps and old.is_done
            if is_done and old.definition_hash == definitions.step_hash(old.step):
                done[old.step] = (old.reused_from or old.run_id, old)
        starts |= only - done.keys()
    else:
        tables = table_state.of_tables(session, steps)
        done = {name: (table.run_id, table) for name, table in tables.items()}
        starts = starts or only
    for name in steps.keys() - (definitions.graph.downstream(starts, steps) & only):
        done_by, state = done.get(name, (None, None))
        # A table that has since failed or been blocked keeps its data-through, but is not done.
        is_broken = any(kind.breaks_tables for kind in problems.of_table(session, name).values())
        step_state.skip(steps[name], None if is_broken else done_by, state)


def _skip_backfilled(
    session: Session, definitions: Definitions, run: Run, steps: Mapping[str, StepRun]
) -> None:
    """For a backfill's rerun: skip what is done, unless it builds on a step that runs again."""
    earlier = _continued(session, run)
    done = {
        old.step: old
        for old in (runs.steps_of(session, earlier) if earlier else ())
        if old.step in steps and old.is_done
        if old.definition_hash == definitions.step_hash(old.step)
    }
    for name in steps.keys() - definitions.graph.downstream(steps.keys() - done.keys(), steps):
        step_state.skip(steps[name], done[name].reused_from or earlier, done[name])


def _continued(session: Session, run: Run) -> int | None:
    """The id of the run that a rerun continues, ignoring runs that ended before they began."""
    old = session.get(Run, run.rerun_of) if run.rerun_of else None
    return _continued(session, old) if old and old.stage is Stage.PENDING else run.rerun_of
