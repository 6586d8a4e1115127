"""A table's size after each run, as a line."""

from collections.abc import Sequence

import plotly.graph_objects as go

from core.services.table_detail import Build
from core.timing.dates import zone_label
from core.timing.zones import local
from pages.widgets import status


def line(builds: Sequence[Build], zone: str) -> go.Figure:
    """The axis starts at zero, so that a small change does not look like a large one."""
    trace = go.Scatter(
        x=[local(each.started_at, zone).replace(tzinfo=None) for each in builds],
        y=[each.rows for each in builds],
        customdata=[each.run for each in builds],
        mode="lines+markers",
        line={"color": status.BUSY.colour, "shape": "hv"},
        cliponaxis=False,
        hovertemplate="Run %{customdata}: %{y:,} rows<extra></extra>",
    )
    layout = {
        "height": 220,
        "margin": {"l": 0, "r": 10, "t": 10, "b": 0},
        "xaxis": {"title": zone_label(zone), "fixedrange": True},
        "yaxis": {"rangemode": "tozero", "fixedrange": True},
    }
    return go.Figure([trace], layout)
