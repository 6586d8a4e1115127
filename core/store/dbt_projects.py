"""Storing what was read from a dbt project beside its step's definition, for pages to use."""

from dataclasses import replace

from sqlmodel import Session, col, delete

from core.model.dbt_project import Project
from core.model.lineage import lineage_of
from core.model.steps import DbtStep
from core.store import definitions, job_problems
from core.store.definitions import Entry
from core.store.table_state import TableState
from core.store.workspace import Workspace


def save(workspace: Workspace, session: Session, step: str, project: Project) -> None:
    """Store the project. Models that are no longer in it lose their states and problems."""
    old = workspace.definitions(session)
    if not isinstance(old.steps.get(step), DbtStep):
        return  # it was removed while dbt read its project
    session.get_one(Entry, ("steps", step)).tables_read = project.written()
    definitions.mark_changed(session)
    new = replace(old, dbt_projects={**old.dbt_projects, step: project})
    gone = lineage_of(old).step_of.keys() - lineage_of(new).step_of.keys()
    session.exec(delete(TableState).where(col(TableState.name).in_(gone)))
    job_problems.close_for_removed(session, new, workspace.now())
