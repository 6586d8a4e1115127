"""A step's session with a source, and the caveats on what it read."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime

from core import sources
from core.errors import blaming
from core.model.problems import Hold, ProblemKind
from core.model.sources import Dataset
from core.sources import Selection
from core.steps.context import Outcome, StepContext
from core.store import hash_key
from core.text import counted
from core.timing.dates import show
from core.timing.windows import BEGINNING


@contextmanager
def session(context: StepContext, connection_name: str) -> Iterator[sources.Session]:
    """Open one snapshot of a source. Stopping the step interrupts it."""
    connection = context.definitions.connections[connection_name]
    try:
        with ExitStack() as stack:
            with blaming("connection", connection_name):
                opening = sources.connect(
                    context.workspace.source_url(connection),
                    connection.zone,
                    context.stop.check,
                    connection.timeout,
                    context.log,
                    context.definitions.datasets,
                    lambda: hash_key.get(context.workspace),
                    connection.filtered,
                )
                source = stack.enter_context(opening)
            with context.stop.interrupting(source.interrupt):
                yield source
    except sources.ReadInterruptedError:
        context.stop.check()
        raise


class Caveats:
    """Caveats on reads that succeeded: a replica's lag, and rows that have no cursor value."""

    def __init__(self) -> None:
        self._warnings: dict[str, str] = {}  # by dataset
        self._replayed: list[tuple[datetime, str]] = []
        self._hidden_lag: dict[str, str] = {}

    def note(self, source: sources.Session, name: str, dataset: Dataset, wanted: Selection) -> None:
        if replayed := source.replayed_through():
            self._replayed.append((replayed, dataset.connection))
        if why := source.hidden_lag():
            self._hidden_lag[name] = why
        if wanted.end is None or wanted.undated or not dataset.cursors:
            return
        columns = list(filter(None, [*dataset.cursors, dataset.slice_column]))
        undated = Selection(wanted.slices, wanted.end, wanted.end, undated=True, columns=columns)
        with source.read(dataset, undated) as stream:
            count = sum(map(len, stream))
        if count:
            example = json.dumps([*dataset.cursors, "created"], ensure_ascii=False)
            self._warnings[name] = (
                f"{name} has {counted(count, 'row')} with an empty cursor, which no dated delta "
                f"holds. Give it a column to fall back on, as in cursor = {example}."
            )

    def added_to(self, outcome: Outcome) -> Outcome:
        """Add the caveats to the outcome, and limit its data-through to what replicas replayed."""
        warnings = (*outcome.warnings, *self._warnings.values())
        outcome = replace(outcome, warnings=warnings, hidden_lag=self._hidden_lag)
        through = outcome.data_through
        if not (self._replayed and through and min(self._replayed)[0] < through):
            return outcome
        replayed, connection = min(self._replayed)
        is_known = replayed > BEGINNING
        state = f"has replayed only through {show(replayed, 'UTC')}" if is_known else "has stopped"
        text = f"The source '{connection}' is a replica that {state}."
        hold = Hold(ProblemKind.REPLICA, connection, text)
        return replace(outcome, data_through=replayed if is_known else None, held_back=hold)
