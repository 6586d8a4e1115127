"""Shows a graph of steps or tables. A click on a box opens its table.

graph.js draws it from left to right where that fits, and otherwise with one box on each line.
Text keeps its size either way.
"""

from pages.charts.graph import Box, Graph
from pages.widgets import component, navigation, status

_component = component.declare("graph", __file__)


def show(graph: Graph, *, alt: str, key: str) -> None:
    """`alt` says what the graph holds, for screen readers and tests."""
    columns = [
        {"heading": column.heading, "boxes": [_drawn(box) for box in column.boxes]}
        for column in graph.columns
    ]
    _component(
        key=key,
        data={"alt": alt, "columns": columns, "arrows": [each._asdict() for each in graph.arrows]},
    )


def _drawn(box: Box) -> dict[str, object]:
    return {
        "id": box.id,
        "title": box.title,
        "status": status.label(box.status),
        "note": box.note,
        "colour": status.look(box.status).colour,
        "isFocus": box.is_focus,
        "url": box.table and navigation.page_url("tables", table=box.table),
    }
