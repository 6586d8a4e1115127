"""The mirror's first step: a list of the database's tables, with a tick for each to be loaded."""

from typing import Any

import streamlit as st

from core.importers.mirror.choice import whole_parents
from core.services.mirror import Source, Standing
from core.sources.survey import SourceTable
from pages.widgets import lists
from pages.widgets.forms import Form


def tables(form: Form[Any], source: Source, standing: Standing) -> list[str]:
    """Returns the ticked names. The first time all start ticked, and later only the loaded ones."""
    found, loaded = source.survey.tables, standing.loaded
    is_first = not (loaded or standing.earlier.seen)
    new = set(standing.appeared)
    # A partition is not listed, since it is loaded with its parent table.
    names = [name for name in found if name in loaded or not whole_parents(found, name)]
    names += sorted(loaded - found.keys())  # those that the source has dropped
    names.sort(key=lambda name: name not in new)  # new tables first
    if not names:
        st.warning("This user sees no tables. Check the database's name and grants.")
        return []

    def state(name: str) -> str:
        if name in loaded:
            return "Mirrored" if name in found else "No longer in the source"
        return "New" if name in new else "Left out"

    rows = [
        _row(found.get(name) or SourceTable(name)) | ({} if is_first else {"State": state(name)})
        for name in names
    ]
    picked = lists.show(
        rows,
        alt="The database's tables and views",
        key=form.key("tables"),
        sortable=["Table", "Kind", "Rows, about"],
        searchable=True,
        page_size=20,
        ticked=[name for name in names if name in (new if is_first else loaded)],
    )
    st.caption(
        f"{len(picked):,} of {len(names):,} ticked. Partitions come with their table."
        if picked
        else "Tick at least one table."
    )
    return picked


def _row(table: SourceTable) -> dict[str, object]:
    return {
        "Table": table.name,
        "Kind": "View" if table.is_view else "Table",
        "Columns": len(table.columns) or None,
        "Rows, about": table.rows,
    }
