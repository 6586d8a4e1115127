"""A chart of the best coverage for each number of starts and each budget."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby

import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from core.planning.coverage import percent
from core.planning.optimiser.search import FrontierPoint
from core.timing.durations import about
from pages.charts import LEGEND_BELOW
from pages.widgets import status


def figure(
    frontier: Sequence[FrontierPoint], own: FrontierPoint, unit: str, dark: bool
) -> go.Figure:
    """Draw a line for each budget. `own` is the viewer's plan: it and its budget stand out."""
    lines: dict[timedelta, list[FrontierPoint]] = {
        budget: list(some) for budget, some in groupby(frontier, lambda each: each.budget)
    }
    ink = "#E6ECF3" if dark else "#18222E"
    shades = sample_colorscale("Teal", [0.3 + 0.55 * i / len(lines) for i in range(len(lines))])
    chart = go.Figure()
    for (budget, points), shade in zip(lines.items(), shades, strict=True):
        picked, name = budget == own.budget, f"{about(budget)} budget"
        chart.add_scatter(
            x=[each.starts for each in points],
            y=[each.share for each in points],
            text=[percent(each.share) for each in points],
            name=name,
            mode="lines+markers+text" if picked else "lines+markers",
            textposition="bottom right",
            textfont={"color": ink},
            line={"color": status.SHORT.colour if picked else shade, "width": 4 if picked else 2},
            marker={"size": 10 if picked else 6},
            zorder=int(picked),
            hovertemplate=f"{name}: %{{text}}<extra></extra>",
        )
    chart.add_scatter(
        x=[own.starts],
        y=[own.share],
        name="This plan",
        mode="markers",
        marker={"symbol": "diamond-open", "size": 16, "color": ink, "line": {"width": 2}},
        zorder=2,
        hovertemplate=f"This plan: {percent(own.share)}<extra></extra>",
    )
    return chart.update_layout(
        height=440,
        margin={"l": 0, "r": 0, "t": 10, "b": 0},
        legend=LEGEND_BELOW,
        hovermode="x unified",
        xaxis={"title": "Starts a day", "dtick": 1, "fixedrange": True},
        yaxis={
            "title": f"{unit.capitalize()} in full",
            "tickformat": ".0%",
            "fixedrange": True,
        },
    )
