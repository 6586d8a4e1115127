"""Shows a graph of steps or tables. A click on a box opens its table.

graph.js draws it from left to right where that fits, and otherwise with one box on each line.
Text keeps its size either way.
"""

from pathlib import Path

import streamlit as st

from pages.charts.graph import Box, Graph
from pages.widgets import cells, navigation, status

_component = st.components.v2.component(
    "graph",
    css=Path(__file__).with_suffix(".css").read_text(encoding="utf-8"),
    js=Path(__file__).with_suffix(".js").read_text(encoding="utf-8"),
)


def show(graph: Graph, *, alt: str, key: str) -> None:
    """`alt` says what the graph holds, for screen readers and tests."""
    columns = [
        {"heading": column.heading, "boxes": [_drawn(box) for box in column.boxes]}
        for column in graph.columns
    ]
    result = _component(
        key=key,
        data={"alt": alt, "columns": columns, "arrows": [each._asdict() for each in graph.arrows]},
        # Streamlit passes on only the values that have a callback.
        on_opened_change=lambda: None,
    )
    if result.opened:
        navigation.open_page("tables", table=result.opened)


def _drawn(box: Box) -> dict[str, object]:
    return {
        "id": box.id,
        "title": box.title,
        "status": status.label(box.status),
        "note": box.note,
        "colour": status.look(box.status).colour,
        "isFocus": box.is_focus,
        "table": box.table,
        "url": cells.table(box.table).look["url"] if box.table else None,
    }
