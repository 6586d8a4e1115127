"""The columns that still show values which a dataset has since masked or excluded.

A `select` step's table loses those values when it is built again. A history does not, so when a
column is hidden, it is traced through the queries to every history that has it. Each table on the
way is marked until it is built from inputs that are not, and a history is erased at that moment.
"""

import json
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlmodel import Session

from core.model import sql_columns
from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.sources import Dataset
from core.model.steps import SelectStep
from core.store import key_values, table_state

_MARKS = "hidden_copies"


class Copy(NamedTuple):
    """A table's column that shows the values of a dataset's hidden column."""

    column: str
    dataset: str
    source_column: str
    hidden_at: str

    @property
    def origin(self) -> tuple[str, str]:
        return self.dataset, self.source_column


class Trace(NamedTuple):
    copies: dict[str, list[Copy]]  # by step
    untraced: set[str]  # the steps that may have copies besides those


def trace(session: Session, old: Definitions, name: str, new: Dataset, now: datetime) -> Trace:
    """Follow the columns that a change to a dataset hides, as far as the last history."""
    lineage, selects, was = lineage_of(old), old.steps_of(SelectStep), old.datasets[name]
    loaded = [table for table, dataset in old.loaded_tables.items() if dataset == name]
    built = lineage.downstream(loaded)
    on_the_way = built & lineage.upstream(n for n in built & selects.keys() if selects[n].history)
    found = Trace({}, set())
    if not on_the_way:
        return found
    columns = _columns(session, old)
    for step in (each for each in lineage.in_order if each in on_the_way):
        copies, is_complete = list[Copy](), False
        if step in loaded and step in columns:
            hidden = (each for each in columns[step] if _is_newly_hidden(each, was, new))
            copies = [Copy(each.lower(), name, each, now.isoformat()) for each in hidden]
            is_complete = True
        elif step in selects and step in columns:
            copies, is_complete = _carried(old, step, selects[step], columns, found.copies)
        if not (is_complete and found.untraced.isdisjoint(lineage.inputs[step])):
            found.untraced.add(step)
        if copies:
            found.copies[step] = copies
    return found


def _is_newly_hidden(column: str, was: Dataset, new: Dataset) -> bool:
    is_excluded = was.reads(column) and not new.reads(column) and column != new.slice_column
    return is_excluded or new.mask.get(column) not in (None, was.mask.get(column))


def _columns(session: Session, definitions: Definitions) -> dict[str, list[str]]:
    """The columns of each step's table and history, as they were last built."""
    step_of = definitions.graph.step_of_table
    return {
        table: [name for name, _ in pairs]
        for step, state in table_state.of_tables(session, definitions.steps).items()
        for table, pairs in (state.columns or {}).items()
        if step_of.get(table) == step
    }


def _carried(
    definitions: Definitions,
    name: str,
    step: SelectStep,
    columns: dict[str, list[str]],
    known: dict[str, list[Copy]],
) -> tuple[list[Copy], bool]:
    """The copies in a select step's table and history, and whether those are surely all."""
    inputs = lineage_of(definitions).inputs[name]
    step_of = {t: s for t, s in definitions.graph.step_of_table.items() if s in inputs}
    tables = {t.lower(): [*map(str.lower, columns[t])] for t in step_of if t in columns}
    if (origins := sql_columns.origins(step.select, tables)) is None:
        return [], False
    in_inputs = {
        (table.lower(), copy.column, copy)
        for table, each in step_of.items()
        for copy in known.get(each, ())
    }
    stored = {*map(str.lower, [*columns[name], *columns.get(step.history_of(name) or "", ())])}
    copies = {
        copy._replace(column=column)
        for column in stored & origins.keys()
        for table, input_column, copy in in_inputs
        if (table, input_column) in origins[column]
    }
    # A history keeps the columns that its query used to have. Those are known only by name.
    dropped = stored - origins.keys() - {"_valid_from", "_valid_to"}
    copies |= {copy for each in known.values() for copy in each if copy.column in dropped}
    return sorted(copies), dropped <= {copy.column for copy in copies}


def mark(session: Session, copies: dict[str, list[Copy]]) -> None:
    marks = _marks(session)
    for step, added in copies.items():
        marks[step] = [*marks.get(step, ()), *added]
    key_values.put(session, _MARKS, json.dumps(marks))


def due(session: Session, definitions: Definitions, step: str) -> list[Copy]:
    """The step's copies whose values its inputs no longer have. Ask before it reads them."""
    marks = _marks(session)
    if step not in marks:
        return []
    upstream = lineage_of(definitions).upstream([step]) - {step}
    clearable = definitions.loaded_tables.keys() | definitions.steps_of(SelectStep).keys()
    remaining = {copy.origin for each in upstream & clearable for copy in marks.get(each, ())}
    return [copy for copy in marks[step] if copy.origin not in remaining]


def masks(definitions: Definitions, copies: list[Copy]) -> dict[str, tuple[str, str]]:
    """For each column whose source is still hidden: its mask, and when it was last hidden.

    A column may have several copies, but must be hashed only once.
    """
    found: dict[str, tuple[str, str]] = {}
    for copy in copies:
        if dataset := definitions.datasets.get(copy.dataset):
            source = copy.source_column
            if mask := dataset.mask.get(source) if dataset.reads(source) else "blank":
                is_blank = copy.column in found and found[copy.column][0] == "blank"
                found[copy.column] = "blank" if is_blank else mask, copy.hidden_at
    return found


def clear(session: Session, step: str, copies: Collection[Copy] | None = None) -> None:
    """Remove these marks from the step's table, or all of them."""
    marks = _marks(session)
    if step in marks:
        marks[step] = [each for each in marks[step] if copies is not None and each not in copies]
        key_values.put(session, _MARKS, json.dumps({k: v for k, v in marks.items() if v}))


def _marks(session: Session) -> dict[str, list[Copy]]:
    stored = json.loads(key_values.get(session, _MARKS) or "{}")
    return {step: [Copy(*each) for each in copies] for step, copies in stored.items()}
