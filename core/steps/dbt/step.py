"""One `dbt build`: read the project, choose the models, run dbt, and record what it made."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from core.errors import BynineError
from core.model.dbt_project import Model, qualified
from core.model.steps import Dbt, DbtStep
from core.steps import connect, program, source_tables
from core.steps.context import Outcome, StepContext
from core.steps.dbt import invoke, project, results
from core.steps.dbt.plan import Plan
from core.store import table_state
from core.text import counted, listed
from core.warehouse import dbt_models, embedded_file, ownership
from core.warehouse.base import Warehouse


def run(context: StepContext, step: DbtStep) -> Outcome:
    dbt = step.dbt
    with project.artifacts_lock(context):
        try:
            project.refresh(context, dbt)
        except program.ExitStatusError as error:
            raise BynineError(f"dbt built nothing. {error}") from None
        projects = context.workspace.definitions().dbt_projects
        if projects != context.definitions.dbt_projects:
            context = replace(
                context, definitions=replace(context.definitions, dbt_projects=projects)
            )
        models = context.definitions.graph.models_of.get(context.name, {})
        plan = Plan(context, missing=set() if dbt.target else _check_warehouse(context, models))
        _refuse_unbuilt_microbatches(context, plan)
        given, failure = _build(context, dbt, plan) if plan.wanted or not models else ([], None)
    dbt_results = results.read(context, plan, given)
    if not (models or failure) and all(each.kind == "operation" for each in dbt_results):
        raise BynineError(
            f"dbt found nothing to build{f' for {dbt.select}' if dbt.select else ''}."
        )
    if not {table for each in dbt_results for table in each.tables}.issuperset(plan.wanted):
        project.forget_fingerprint(context)  # a model may be switched off by the environment
    built = {
        table: models[table] for each in dbt_results if each.has_built for table in each.tables
    }
    columns, rows = _record(context, built) if built else ({}, {})
    return results.outcome(context, plan, dbt_results, failure, columns, rows)


def _check_warehouse(context: StepContext, models: Mapping[str, Model]) -> set[str]:
    """Refuse to replace tables that are not dbt's. Return the built models that are missing."""
    with context.workspace.store.read() as session:
        built = table_state.of_tables(session, models)
    with connect.warehouse(context) as warehouse:
        _refuse_others(context, warehouse, models)
        return built.keys() - dbt_models.columns(warehouse, models).keys()


def _refuse_others(context: StepContext, warehouse: Warehouse, models: Mapping[str, Model]) -> None:
    definitions, records = context.definitions, ownership.records(warehouse)
    of_steps = {
        qualified((warehouse.schema, table)): name
        for name, step in definitions.steps.items()
        for table in source_tables.written_by(definitions, name, step)
    }
    ownership.refuse_others(warehouse, context.name, records.get(context.name.lower()), "sql")
    for table, model in models.items():
        if step := of_steps.get(qualified(model.relation)):
            raise ownership.NotOwnedError(
                f"dbt would replace {qualified(model.relation)}, which is the table of the step "
                f"{step}. Rename the step, or give the model another alias or schema."
            )
        record = records.get(table.lower())
        is_others = record and not record.belongs_to(warehouse.lease.owner)
        if record and is_others and not context.take_over:
            raise ownership.NotOwnedError(
                f"The model {table} belongs to another workspace ({record.owner_home}), so dbt was "
                "not run. Give this workspace a schema of its own, or run with --take-over."
            )


def _refuse_unbuilt_microbatches(context: StepContext, plan: Plan) -> None:
    """Refuse to backfill a microbatch model that has never been built.

    It would get only the backfilled days, and later runs would never add the earlier ones.
    """
    unbuilt = [t for t in plan.wanted if plan.models[t].is_microbatch and not plan.is_built(t)]
    if context.backfill and unbuilt:
        raise BynineError(f"Run the job before you backfill it, to build {listed(unbuilt)} whole.")


def _build(
    context: StepContext, dbt: Dbt, plan: Plan
) -> tuple[list[dict[str, Any]], BynineError | None]:
    """Returns dbt's results, and the error if it ended with one."""
    folder, failure = invoke.folder_of(context), None
    is_embedded = bool(embedded_file(context.workspace.warehouse_of(context.definitions)))
    command = ["build", *_selection(context, dbt, plan, restores_views=not is_embedded)]
    if context.backfill:
        command += ["--event-time-start", context.backfill.window.start.date().isoformat()]
        command += ["--event-time-end", context.backfill.window.end.date().isoformat()]
    (folder / "run_results.json").unlink(missing_ok=True)
    invoke.write_profile(context, dbt, folder)
    with ExitStack() as stack:
        if is_embedded:  # bynine releases the file to all programs, but only one dbt can open it
            stack.enter_context(invoke.locked(context, folder.parent / "duckdb.lock"))
        # dbt parses the project before it opens a DuckDB file, so keep the file free throughout.
        keep_turn = stack.enter_context(connect.released(context))
        try:
            invoke.run(context, dbt, folder, command, plan.window, keep_turn)
        except program.ExitStatusError as error:
            failure = error
    if not (folder / "run_results.json").exists():
        raise BynineError(f"dbt built nothing. {failure or 'The log has its output.'}")
    return invoke.artifact(folder / "run_results.json")["results"], failure


def _selection(context: StepContext, dbt: Dbt, plan: Plan, *, restores_views: bool) -> list[str]:
    models = plan.models
    if len(plan.wanted) == len(models):
        return invoke.selection([dbt.select], [dbt.exclude])
    context.log(f"Building {len(plan.wanted):,} of {counted(len(models), 'model')}.")
    chosen = [*plan.wanted, *(plan.views_to_restore() if restores_views else ())]
    source_tests = sorted({test for table in plan.wanted for test in models[table].source_tests})
    # Excluding the blocked models also leaves out the tests that compare others with them.
    blocked = [models[table].selector for table in plan.blocked if table not in chosen]
    selectors = [models[table].selector for table in chosen]
    return invoke.selection([*selectors, *source_tests], [dbt.exclude, *blocked])


def _record(
    context: StepContext, built: Mapping[str, Model]
) -> tuple[dict[str, dbt_models.Columns], dict[str, int]]:
    """Record the models in `_bynine_tables`. Return their columns and row counts."""
    with connect.warehouse(context) as warehouse:
        columns = dbt_models.columns(warehouse, built)
        present = {table: built[table] for table in columns}
        if present:  # empty if the step's own dbt target is another database
            dbt_models.claim(warehouse, context.name, present)
        return columns, dbt_models.count_rows(warehouse, present)
