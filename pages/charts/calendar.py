"""The site-by-day calendar."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from core.planning.site_days import Flags
from core.timing.durations import about
from core.timing.offsets import Seconds
from pages.charts import LEGEND_BELOW
from pages.charts import rows as row_names
from pages.charts.colours import BANDS, band
from pages.widgets import status

_ROW_HEIGHT = 22

# A cell's kind is the index of its band of shortfall, or one of these.
_FULL, _ACCEPTED, _DAY_OFF = 0, len(BANDS), len(BANDS) + 1


class CalendarRow(NamedTuple):
    site: str
    working: Flags
    shortfall: Seconds
    accepted: Flags

    @property
    def kinds(self) -> list[int]:
        partial = np.where(self.accepted, _ACCEPTED, band(self.shortfall))
        return [int(kind) for kind in np.where(self.working, partial, _DAY_OFF)]


def figure(
    rows: Sequence[CalendarRow], days: Sequence[date], marked: date, dark: bool
) -> go.Figure:
    kinds = [row.kinds for row in rows]
    key = [
        ("Full", BANDS[_FULL].colour),
        *((f"{each.label} missing", each.colour) for each in BANDS[1:]),
        ("Accepted", status.look("accepted").colour),
        ("Day off", "#222D3B" if dark else "#EDF1F6"),
    ]
    cells = {
        "type": "heatmap",
        "x": [day.isoformat() for day in days],
        "z": kinds,
        # Each kind lies in the middle of its own stretch of the colour scale.
        "zmin": -0.5,
        "zmax": len(key) - 0.5,
        "colorscale": [
            [(i + edge) / len(key), colour] for i, (_, colour) in enumerate(key) for edge in (0, 1)
        ],
        "showscale": False,
        "ygap": 3,
        "text": [
            list(map(_words, own, row.shortfall.tolist()))
            for row, own in zip(rows, kinds, strict=True)
        ],
        "hovertemplate": "<b>%{y}</b><br>%{x|%a %e %b}: %{text}<extra></extra>",
    }
    legend = [_swatch(*key[kind]) for kind in sorted(set().union(*kinds))]
    layout = _layout(rows) | {
        "annotations": [_count(position, own) for position, own in enumerate(kinds)],
        "shapes": [_line(marked, dark)],
    }
    return go.Figure({"data": [cells, *legend], "layout": layout}, _validate=False)


@cache
def _words(kind: int, seconds: int) -> str:
    if not seconds:
        return "day off" if kind == _DAY_OFF else "full"
    return f"{about(timedelta(seconds=seconds))} missing{', accepted' if kind == _ACCEPTED else ''}"


def _swatch(label: str, colour: str) -> dict[str, Any]:
    marker = {"symbol": "square", "size": 12, "color": colour}
    return {"x": [None], "y": [None], "mode": "markers", "name": label, "marker": marker}


def _count(position: int, kinds: list[int]) -> dict[str, Any]:
    text = f"{kinds.count(_FULL)} / {len(kinds) - kinds.count(_DAY_OFF)}"
    place = {"x": 1, "xref": "paper", "xanchor": "left", "xshift": 6, "y": position}
    return {"text": text, "showarrow": False, "font": {"size": 12}, **place}


def _line(day: date, dark: bool) -> dict[str, Any]:
    line = {"color": "#F2F6FA" if dark else "#18222E", "width": 1, "dash": "dot"}
    ends = {"x0": day.isoformat(), "x1": day.isoformat(), "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "line", "line": line, **ends}


def _layout(rows: Sequence[CalendarRow]) -> dict[str, Any]:
    names = [row.site for row in rows]
    months = {"type": "date", "side": "top", "nticks": 13, "tickformat": "%b"}
    return {
        "height": row_names.height(names, _ROW_HEIGHT) + 100,
        "margin": {"l": 0, "r": 70, "t": 30, "b": 50},
        "xaxis": {**months, "ticklabelmode": "period", "fixedrange": True, "showgrid": False},
        "yaxis": row_names.axis(names),
        "showlegend": True,
        "legend": LEGEND_BELOW,
    }
