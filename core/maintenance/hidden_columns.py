"""What masking or excluding a column sets off, and the sentences that say so."""

from collections.abc import Iterator
from datetime import datetime

from sqlmodel import Session

from core.model.definitions import Definitions, Place
from core.model.steps import SelectStep
from core.store import check_samples, hidden_copies, ledger, table_state
from core.text import listed


def follow(
    session: Session, old: Definitions, new: Definitions, at: datetime
) -> Iterator[tuple[Place, str]]:
    unmasked_before = set(_unmasked_links(old))
    for child, column, parent in _unmasked_links(new):
        if (child, column, parent) not in unmasked_before:
            is_own = old.datasets.get(child) != new.datasets[child]
            yield (
                ("datasets", child if is_own else parent),
                f"{parent} masks its key, but {column} of {child} has the same values in clear, "
                "and the two will not join. Mask that column too.",
            )
    hiding_tables = []
    for name, now in new.datasets.items():
        if (was := old.datasets.get(name, now)) == now:
            continue
        lost = [
            each for each in was.columns or now.exclude if was.reads(each) and not now.reads(each)
        ]
        lost += [each for each, mask in now.mask.items() if was.mask.get(each) != mask]
        if now.columns and not was.columns:
            lost.append("every column that is not listed")
        if not lost:
            continue
        tables = [table for table, each in new.loaded_tables.items() if each == name]
        hiding_tables += tables
        if ledger.destinations(session, name):
            erased = ""
            if tables:
                erased = f"The next load erases them from {listed(tables)}, for good. "
            yield (
                ("datasets", name),
                f"{name} no longer gives the values of {listed(lost, 10)}. {erased}"
                "Packages that exist and backups keep them, as do other tables until rebuilt.",
            )
        for sentence in _histories(session, old, new, name, at):
            yield ("datasets", name), sentence
    check_samples.erase(session, new, hiding_tables)


def _histories(
    session: Session, old: Definitions, new: Definitions, dataset: str, now: datetime
) -> Iterator[str]:
    """Mark the histories' copies of the dataset's hidden columns, to be erased by their steps."""
    copies, untraced = hidden_copies.trace(session, old, dataset, new.datasets[dataset], now)
    hidden_copies.mark(session, copies)
    steps_now, built = new.steps_of(SelectStep), table_state.of_tables(session, untraced)
    for name, step in old.steps_of(SelectStep).items():
        if not (history := step.history_of(name)):
            continue
        if columns := listed(dict.fromkeys(copy.column for copy in copies.get(name, ())), 10):
            if name in steps_now and steps_now[name].history:
                yield f"The next run of {name} erases {columns} from all of {history}, for good."
            else:
                yield f"No step writes {history} now, so erase its {columns} with a sql step."
        if name in untraced and name in built:
            yield (
                f"bynine cannot trace every column of {history}. If its earlier versions have "
                "those values, erase them with a sql step."
            )


def _unmasked_links(definitions: Definitions) -> Iterator[tuple[str, str, str]]:
    """(child, column, parent) for each unmasked column that holds a parent's masked key."""
    for name, child in definitions.datasets.items():
        if child.parent:
            parent = definitions.datasets[child.parent.dataset]
            for column, key in zip(child.parent.on, parent.key, strict=True):
                if key in parent.mask and column not in child.mask:
                    yield name, column, child.parent.dataset
