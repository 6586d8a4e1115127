"""Erasing the offending rows that runs keep of their failed checks."""

from collections.abc import Collection

from sqlalchemy import Text, cast
from sqlmodel import Session, select

from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.store.runs import StepRun


def erase(session: Session, definitions: Definitions, tables: Collection[str]) -> None:
    """Erase the samples of these tables, and of all that are built from them.

    A sample goes whole, since a query may show a hidden column under any name. Those of removed
    steps go too, since what they were built from is no longer known.
    """
    if not tables:
        return
    unaffected = definitions.steps.keys() - lineage_of(definitions).downstream(tables)
    has_sample = cast(StepRun.details, Text).contains('"sample": [{')
    for step in session.exec(select(StepRun).where(has_sample)):
        checks = [
            each if each["table"] in unaffected else each | {"sample": []}
            for each in step.details.get("checks", ())
        ]
        if checks:
            step.details = step.details | {"checks": checks}
