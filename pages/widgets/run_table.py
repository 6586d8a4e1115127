"""Tables of runs, steps and jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from pages.charts.colours import faded
from pages.widgets import status, viewer


def show(
    rows: Sequence[Mapping[str, object]],
    statuses: Sequence[str],
    *,
    column_config: Mapping[str, Any],
    alt: str,
    most_rows: int = 50,
) -> None:
    """Empty columns are left out, and each row's Status is tinted by its entry in `statuses`."""
    frame = pd.DataFrame(rows)
    frame = frame[[name for name in frame if any(row[str(name)] for row in rows)]]
    dark = viewer.is_dark()
    tints = [f"background-color: {faded(status.look(each).colour, dark, 0.2)}" for each in statuses]
    st.dataframe(
        frame.style.apply(lambda _: tints, subset=["Status"]),
        column_config=column_config,
        hide_index=True,
        height="content" if len(rows) <= most_rows else 35 * most_rows + 55,
        alt=alt,
    )
