"""A job's runs by how long they took, against the budget and with any trend."""

from datetime import datetime, timedelta
from typing import Any

import plotly.graph_objects as go

from core.services.runtimes import Trend
from core.timing.dates import show, zone_label
from core.timing.durations import in_minutes
from core.timing.zones import local
from pages.charts.bars import budget_line
from pages.widgets import status

_UNITS = (("Hours", 3600), ("Minutes", 60), ("Seconds", 1))
# The trend is drawn on to the budget, but no further ahead than this.
_MAX_AHEAD = timedelta(days=60)


def durations(trend: Trend, zone: str) -> go.Figure:
    def wall(instant: datetime) -> str:
        return local(instant, zone).replace(tzinfo=None).isoformat()

    runs = [run for run in trend.history.runs if run.is_whole]
    longest = max(run.ended - run.began for run in runs)
    # Beside a far larger budget, the runs would all lie on the axis.
    budget = trend.budget if trend.budget and trend.budget < 5 * longest else None
    reach = max(longest, budget or longest).total_seconds()
    unit, size = next((each for each in _UNITS if reach >= 3 * each[1]), _UNITS[-1])
    traces: list[dict[str, Any]] = []
    for name, look, symbol, succeeded in (
        ("Succeeded", status.GOOD, "circle", True),
        ("Did not succeed", status.BAD, "x", False),
    ):
        if own := [run for run in runs if run.succeeded is succeeded]:
            traces.append({
                "type": "scatter", "mode": "markers", "name": name,
                "x": [wall(run.began) for run in own],
                "y": [(run.ended - run.began).total_seconds() / size for run in own],
                "hovertext": [
                    f"Run {run.id}: {in_minutes(run.ended - run.began)}<br>{show(run.began, zone)}"
                    for run in own
                ],
                "hoverinfo": "text",
                "marker": {"color": look.colour, "size": 7, "symbol": symbol},
            })  # fmt: skip
    if growth := trend.growth:
        end = min(trend.over_budget_at or growth.until, growth.until + _MAX_AHEAD)
        ends = growth.since, max(end, growth.until)
        traces.append({
            "type": "scatter", "mode": "lines", "name": "Trend", "hoverinfo": "skip",
            "x": [wall(at) for at in ends],
            "y": [growth.at(at).total_seconds() / size for at in ends],
            "line": {"color": status.BUSY.colour, "width": 2},
        })  # fmt: skip
    layout = {
        "height": 300,
        "margin": {"l": 0, "r": 10, "t": 34, "b": 0},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": {"type": "date", "title": zone_label(zone)},
        "yaxis": {"title": unit, "range": [0, 1.12 * reach / size or 1]},
    }
    figure = go.Figure(traces, layout)
    if budget:
        figure.add_hline(budget.total_seconds() / size, **budget_line(budget))
    return figure
