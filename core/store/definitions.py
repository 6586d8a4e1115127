"""The definitions, one row for each entry, and the plans that have been in force."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from sqlalchemy import JSON, Column
from sqlmodel import Field, Session, SQLModel, col, select

from core.model.dbt_project import Project
from core.model.definitions import SECTIONS, Definitions, Place, secrets_of
from core.model.fields import Frozen
from core.model.plan import Plan, Schedule
from core.model.sql_tables import TablesRead, tables_read
from core.model.steps import DbtStep, Step
from core.store import key_values
from core.store.vault import Vault

_REVISION = "definitions"


class Entry(SQLModel, table=True):
    __tablename__ = "definition"

    section: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    position: int
    body: dict[str, Any] = Field(sa_type=JSON)
    sealed: dict[str, str] = Field(sa_type=JSON)
    # What was read from a step's SQL, or from its dbt project.
    tables_read: Any = Field(default=None, sa_column=Column(JSON(none_as_null=True)))


class PlanVersion(SQLModel, table=True):
    __tablename__ = "plan_version"

    id: int | None = Field(default=None, primary_key=True)
    since: datetime
    plan: dict[str, Any] = Field(sa_type=JSON)
    schedules: dict[str, Any] = Field(sa_type=JSON)


def revision(session: Session) -> str | None:
    """A token that changes whenever the definitions do. It is read once per session."""
    if _REVISION not in session.info:
        session.info[_REVISION] = key_values.get(session, _REVISION)
    found: str | None = session.info[_REVISION]
    return found


def load(session: Session, vault: Vault) -> Definitions:
    entries, parsed, projects = {}, {}, {}
    for row in session.exec(select(Entry).order_by(col(Entry.position))):
        secrets = {key: vault.unseal(sealed) for key, sealed in row.sealed.items()}
        entry = SECTIONS[row.section].model_validate(row.body | secrets)
        entries[row.section, row.name] = entry
        if isinstance(entry, Step) and entry.query and row.tables_read:
            parsed[entry.query] = TablesRead(*row.tables_read)
        elif isinstance(entry, DbtStep) and row.tables_read:
            projects[row.name] = Project.model_validate(row.tables_read)
    return replace(Definitions.of(entries), parsed_sql=parsed, dbt_projects=projects)


def save(session: Session, vault: Vault, changes: Mapping[Place, Frozen | None]) -> None:
    """Write the changed entries; None removes one."""
    rows = {(row.section, row.name): row for row in session.exec(select(Entry))}
    last = max((row.position for row in rows.values()), default=0)
    for position, ((section, name), entry) in enumerate(changes.items(), last + 1):
        row = rows.get((section, name))
        if entry is None:
            session.delete(row)
            continue
        row = row or Entry(section=section, name=name, position=position, body={}, sealed={})
        keeps_project = isinstance(entry, DbtStep) and "dbt" in row.body
        row.body = entry.written()
        if isinstance(entry, Step) and not keeps_project:
            row.tables_read = entry.query and tables_read(entry.query)
        row.sealed = {k: vault.seal(s.given) for k, s in secrets_of(entry) if str(s) != s.given}
        session.add(row)
    mark_changed(session)


def mark_changed(session: Session) -> None:
    """Have every process load the definitions again."""
    key_values.put(session, _REVISION, uuid4().hex)
    session.info.pop(_REVISION, None)


def record_plan(session: Session, definitions: Definitions, since: datetime) -> None:
    schedules = {name: each.written() for name, each in definitions.schedules.items()}
    session.add(PlanVersion(since=since, plan=definitions.plan.written(), schedules=schedules))


def plan_history(session: Session) -> list[tuple[datetime, Plan, dict[str, Schedule]]]:
    """Each plan that has been in force and when it began, oldest first."""
    return [
        (
            row.since,
            Plan.model_validate(row.plan),
            {name: Schedule.model_validate(each) for name, each in row.schedules.items()},
        )
        for row in session.exec(select(PlanVersion).order_by(col(PlanVersion.id)))
    ]
