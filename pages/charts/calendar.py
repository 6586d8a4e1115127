"""The site-by-day calendar."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from core.planning.site_days import Flags
from core.timing.offsets import Seconds
from pages.charts.colours import BANDS, band
from pages.widgets import status
from pages.widgets.text import chart_text

_ROW_HEIGHT = 22
_ACCEPTED, _DAY_OFF = len(BANDS), len(BANDS) + 1


class CalendarRow(NamedTuple):
    site: str
    working: Flags
    shortfall: Seconds
    accepted: Flags


def figure(
    rows: Sequence[CalendarRow], days: Sequence[date], marked: date, dark: bool
) -> go.Figure:
    working, shortfall, accepted = (np.array(part) for part in list(zip(*rows, strict=True))[1:])
    kinds = np.where(working, np.where(accepted, _ACCEPTED, band(shortfall)), _DAY_OFF)
    key = [
        ("Full", BANDS[0].colour),
        *((f"{each.label} missing", each.colour) for each in BANDS[1:]),
        ("Accepted", status.look("accepted").colour),
        ("Day off", "#222D3B" if dark else "#EDF1F6"),
    ]
    names = [chart_text(row.site) for row in rows]
    cells = {
        "type": "heatmap",
        "x": [day.isoformat() for day in days],
        "z": kinds.astype(np.int8),
        "y": names,
        # Each kind lies in the middle of its own stretch of the colour scale.
        "zmin": -0.5,
        "zmax": len(key) - 0.5,
        "colorscale": [
            [(i + edge) / len(key), colour] for i, (_, colour) in enumerate(key) for edge in (0, 1)
        ],
        "showscale": False,
        "ygap": 3,
        "text": [
            list(map(_words, *row)) for row in zip(kinds.tolist(), shortfall.tolist(), strict=True)
        ],
        "hovertemplate": "<b>%{y}</b><br>%{x|%a %e %b}: %{text}<extra></extra>",
    }
    legend = [
        {"type": "scatter", "x": [None], "y": [None], "mode": "markers", "name": label,
         "marker": {"symbol": "square", "size": 12, "color": colour}}
        for kind, (label, colour) in enumerate(key)
        if (kinds == kind).any()
    ]  # fmt: skip
    counts = [
        {"text": f"{full} / {total}", "x": 1, "xref": "paper", "xanchor": "left", "xshift": 6,
         "y": position, "showarrow": False, "font": {"size": 12}}
        for position, (full, total) in enumerate(zip((kinds == 0).sum(axis=1), working.sum(axis=1), strict=True))
    ]  # fmt: skip
    layout = {
        "height": len(rows) * _ROW_HEIGHT + 90,
        "margin": {"l": 0, "r": 70, "t": 30, "b": 0},
        "xaxis": {
            "type": "date",
            "side": "top",
            "dtick": "M1",
            "tickformat": "%b",
            "ticklabelmode": "period",
            "fixedrange": True,
            "showgrid": False,
        },
        "yaxis": {
            "type": "category",
            "autorange": "reversed",
            "dtick": 1,
            "fixedrange": True,
            "showgrid": False,
            "automargin": True,
        },
        "showlegend": True,
        "legend": {
            "orientation": "h",
            "y": 0,
            "yanchor": "top",
            "x": 0.5,
            "xanchor": "center",
            "itemclick": False,
            "itemdoubleclick": False,
        },
        "annotations": counts,
        "shapes": [
            {
                "type": "line",
                "x0": marked.isoformat(),
                "x1": marked.isoformat(),
                "yref": "paper",
                "y0": 0,
                "y1": 1,
                "line": {"color": "#F2F6FA" if dark else "#18222E", "width": 1, "dash": "dot"},
            }
        ],
    }
    return go.Figure({"data": [cells, *legend], "layout": layout}, _validate=False)


def _words(kind: int, seconds: int) -> str:
    if not seconds:
        return "day off" if kind == _DAY_OFF else "full"
    return f"{seconds / 60:.0f} min missing{', accepted' if kind == _ACCEPTED else ''}"
