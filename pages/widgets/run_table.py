"""Tables of runs, steps and jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from pages.widgets import status


def show(
    rows: Sequence[Mapping[str, object]],
    statuses: Sequence[str],
    *,
    column_config: Mapping[str, Any],
    alt: str,
    most_rows: int = 50,
) -> None:
    """Empty columns are left out, and each row's Status is coloured by its entry in `statuses`."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    texts = list(map(str, columns["Status"]))
    columns["Status"] = [[text] for text in texts]
    st.dataframe(
        {name: cells for name, cells in columns.items() if any(cells)},
        column_config={
            **column_config,
            "Status": status.pills(dict(zip(texts, statuses, strict=True))),
        },
        hide_index=True,
        height="content" if len(rows) <= most_rows else 35 * most_rows + 55,
        alt=alt,
    )
