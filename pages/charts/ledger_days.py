"""The ledger: a row for each slice and a cell for each GMT day."""

from collections.abc import Sequence
from datetime import date

import plotly.graph_objects as go

from core.services.ledger import SliceLedger
from core.timing.windows import Window, gmt_days
from pages.charts import LEGEND_BELOW, rows
from pages.widgets import status

_ROW_HEIGHT = 30
_WORDS = ("Delivered", "Part of the day", "Waiting", "Hole", "Not extracted")
_MARKS = {"Waiting": status.SHORT.mark, "Hole": status.BAD.mark}


def figure(
    names: Sequence[str], slices: Sequence[SliceLedger], days: Sequence[date], dark: bool
) -> go.Figure:
    windows = [gmt_days(day, day) for day in days]
    kinds = [[_kind(each, day) for day in windows] for each in slices]
    colours = [status.GOOD.colour, "#8FD5C1", status.SHORT.colour, status.BAD.colour]
    colours.append("#222D3B" if dark else "#E3E9F1")
    is_roomy = len(days) < 100
    cells = go.Heatmap(
        x=list(days),
        z=kinds,
        zmin=0,
        zmax=len(colours) - 1,
        colorscale=colours,
        showscale=False,
        xgap=1 if is_roomy else 0,
        ygap=6,
        text=[[_MARKS.get(_WORDS[kind], "") for kind in row] for row in kinds],
        texttemplate="%{text}" if is_roomy else None,
        textfont={"color": "white", "size": 11},
        customdata=[[_WORDS[kind] for kind in row] for row in kinds],
        hovertemplate="%{x|%a %e %b %Y} GMT: %{customdata}<extra></extra>",
    )
    legend = [
        go.Scatter(
            x=[None], y=[None], mode="markers", name=word,
            marker={"symbol": "square", "size": 12, "color": colour},
        )
        for word, colour in zip(_WORDS, colours, strict=True)
    ]  # fmt: skip
    still = {"fixedrange": True, "showgrid": False, "zeroline": False}
    return go.Figure(
        [cells, *legend],
        layout={
            "height": rows.height(names, _ROW_HEIGHT) + 100,
            "margin": {"l": 0, "r": 0, "t": 30, "b": 0},
            "xaxis": {"type": "date", "side": "top", "tickformat": "%e %b", **still},
            "yaxis": rows.axis(names),
            "legend": LEGEND_BELOW,
        },
    )


def _kind(ledger: SliceLedger, day: Window) -> int:
    def touches(windows: list[Window]) -> bool:
        return any(each.start < day.end and day.start < each.end for each in windows)

    if touches(ledger.holes):
        return _WORDS.index("Hole")
    if ledger.unsent and ledger.unsent.sent_through < day.end and touches(ledger.windows):
        return _WORDS.index("Waiting")
    if any(each.start <= day.start and day.end <= each.end for each in ledger.windows):
        return _WORDS.index("Delivered")
    return _WORDS.index("Part of the day" if touches(ledger.windows) else "Not extracted")
