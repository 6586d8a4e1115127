"""Whose rows each table holds: by a column of its own, or by a foreign key to a sliced table."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from core.model.sources import Dataset
from core.sources.survey import SourceTable

# Who last edited a row does not own it.
_AUTHOR = re.compile(r"(?i:_by|_by_?(user_?)?id)$|By(User)?(Id|ID)?$")


def slice_columns(tables: Mapping[str, SourceTable], column: str) -> dict[str, str]:
    """The tables that have the column, and the tenants' own table, which it refers to."""
    found = {
        name: each
        for name, table in tables.items()
        for each in sorted(table.readable, key=column.__eq__)
        if each.lower() == column.lower()
    }
    for name, own in list(found.items()):
        for key in tables[name].foreign_keys:
            if key.columns == (own,) and len(key.referred) == 1 and key.table in tables:
                found.setdefault(key.table, key.referred[0])
    return found


def nearest_parents(
    waiting: Mapping[str, SourceTable],
    sliced: Mapping[str, tuple[str, Dataset]],
    tables: Mapping[str, SourceTable],
) -> dict[str, dict[str, Any]]:
    """A `parent` for the next tables that lead to a sliced one. Ask again until there are none.

    A link that may be empty leaves rows with no tenant, so it is taken only as a last resort.
    So does one to a table with rows that are nobody's, such as products that all tenants share.
    """
    links = list(_links(waiting, sliced))
    firm = [(name, to) for name, to in links if waiting[name].required.issuperset(to["on"])]
    if firm:
        datasets = {name: (dataset, tables[table]) for table, (name, dataset) in sliced.items()}
        owned = [link for link in firm if _is_all_owned(link[1]["dataset"], datasets)]
        return dict(reversed(owned or firm))
    # One that hangs firmly from another of these waits for that one.
    names = {name for name, _ in links}
    return dict(sorted(links, key=lambda link: _hangs_from(waiting[link[0]], names))[:1])


def _links(
    waiting: Mapping[str, SourceTable], sliced: Mapping[str, tuple[str, Dataset]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, table in waiting.items():
        for key in table.foreign_keys:
            if key.table not in sliced or any(map(_AUTHOR.search, key.columns)):
                continue
            if not set(key.columns) <= set(table.readable):
                continue
            dataset, parent = sliced[key.table]
            if parent.key and sorted(key.referred) == sorted(parent.key):
                on = [key.columns[key.referred.index(each)] for each in parent.key]
                yield name, {"dataset": dataset, "on": on}


def _is_all_owned(name: str, datasets: Mapping[str, tuple[Dataset, SourceTable]]) -> bool:
    """Whether the catalogue promises that every row has a tenant."""
    if name not in datasets:
        return False
    dataset, table = datasets[name]
    if dataset.parent is None:
        return dataset.slice_column in {*table.required, *table.key}
    is_firm = table.required.issuperset(dataset.parent.on)
    return is_firm and _is_all_owned(dataset.parent.dataset, datasets)


def _hangs_from(table: SourceTable, others: set[str]) -> bool:
    firm = (key for key in table.foreign_keys if table.required.issuperset(key.columns))
    return any(key.table in others - {table.name} for key in firm)
