"""A UTC day round the clock: each site's hours from midnight to its deadline, against the runs."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import plotly.graph_objects as go

from core.model.definitions import Definitions
from core.model.requests import some_of
from core.planning.coverage import Promise, coverage
from core.planning.starts import plan_starts
from core.timing.dates import zone_city
from core.timing.durations import about
from core.timing.windows import gmt_days
from core.timing.zones import local
from pages.charts.colours import schedule_colours
from pages.widgets import status
from pages.widgets.text import chart_text

MOST_ROWS = 60

_ROW_HEIGHT = 24
_HOUR = timedelta(hours=1)


class Row(NamedTuple):
    """The working sites that share one promise."""

    promise: Promise
    sites: list[str]


class Span(NamedTuple):
    row: int
    start: datetime
    end: datetime
    hover: str


def rows(definitions: Definitions, day: date) -> list[Row]:
    """Those with the most sites first."""
    alike: dict[Promise, list[str]] = {}
    for name, promise in coverage(definitions, [day]).on(day).items():
        if promise.status != "day_off":
            alike.setdefault(promise, []).append(name)
    return sorted(map(Row._make, alike.items()), key=lambda row: -len(row.sites))


def figure(definitions: Definitions, day: date, shown: Sequence[Row], dark: bool) -> go.Figure:
    shown = sorted(shown, key=lambda row: (row.promise.cutoff, row.promise.deadline))
    hovers = [_hover(definitions, row) for row in shown]
    cells = [(i, row.promise, hovers[i]) for i, row in enumerate(shown)]
    colours, budget = schedule_colours(definitions.schedules), definitions.plan.budget
    windows = [Span(i, p.cutoff, p.deadline, hover) for i, p, hover in cells]
    bars = [
        _bars("Midnight to deadline", windows, 0.76, {"color": "#3A485B" if dark else "#D3DBE6"})
    ]
    for name, colour in colours.items():
        runs = [
            Span(i, p.ready_at - budget, p.ready_at, hover)
            for i, p, hover in cells
            if p.schedule == name and p.ready_at
        ]
        bars.append(_bars(f"{chart_text(name)} run", runs, 0.34, {"color": colour}))
    gaps = [
        Span(i, p.cutoff - p.shortfall, p.cutoff, hover) for i, p, hover in cells if p.shortfall
    ]
    hatched = {"shape": "/", "fgcolor": status.SHORT.colour, "size": 6, "solidity": 0.55}
    bars.insert(
        1,
        _bars("Missing from yesterday", gaps, 0.76, {"color": "rgba(0,0,0,0)", "pattern": hatched}),
    )

    bands, notes = [], []
    for start in plan_starts(definitions, gmt_days(day, day)):
        colour, schedule = colours[start.schedule], definitions.schedules[start.schedule]
        pieces = list(_wrapped(start.at, start.at + budget))
        bands += [
            {"type": "rect", "x0": x, "x1": x + width, "yref": "paper", "y0": 0, "y1": 1,
             "fillcolor": colour, "opacity": 0.14, "line": {"width": 0}, "layer": "below"}
            for x, width in pieces
        ]  # fmt: skip
        x, width = max(pieces, key=lambda piece: piece[1])
        label = f"<b>{chart_text(start.schedule[:24])}</b><br>{schedule.at:%H:%M} {zone_city(schedule.zone)}"
        notes.append(
            {
                "text": label,
                "x": x + width / 2,
                "yref": "paper",
                "y": 1,
                "yanchor": "bottom",
                "showarrow": False,
            }
        )
    notes += [
        {"text": _verdict(p), "xref": "paper", "x": 1, "xanchor": "left", "xshift": 8, "y": i, "showarrow": False}
        for i, p, _ in cells
    ]  # fmt: skip
    hours = list(range(0, 25, 2))
    layout = {
        "height": len(shown) * _ROW_HEIGHT + 150,
        "margin": {"l": 0, "r": 160, "t": 44, "b": 0},
        "barmode": "overlay",
        "xaxis": {
            "title": {"text": "UTC", "standoff": 4},
            "range": [0, 24],
            "tickvals": hours,
            "ticktext": [f"{hour:02}:00" for hour in hours],
            "fixedrange": True,
        },
        "yaxis": {
            "tickvals": list(range(len(shown))),
            "ticktext": [chart_text(some_of([s[:24] for s in row.sites], 2)) for row in shown],
            "range": [len(shown) - 0.4, -0.6],
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
        },
        "legend": {"orientation": "h", "yref": "container", "y": 0, "x": 0.5, "xanchor": "center"},
        "shapes": bands,
        "annotations": notes,
    }
    return go.Figure(bars, layout)


def _bars(name: str, spans: Iterable[Span], thickness: float, marker: dict[str, Any]) -> go.Bar:
    pieces = [(span, *piece) for span in spans for piece in _wrapped(span.start, span.end)]
    return go.Bar(
        name=name,
        orientation="h",
        y=[span.row for span, _, _ in pieces],
        base=[x for _, x, _ in pieces],
        x=[width for _, _, width in pieces],
        hovertext=[span.hover for span, _, _ in pieces],
        hoverinfo="text",
        width=thickness,
        marker=marker,
    )


def _wrapped(start: datetime, end: datetime) -> Iterator[tuple[float, float]]:
    """Where a span begins and how long it is, in hours: two pieces if it passes midnight."""
    x, width = start.hour + start.minute / 60, min((end - start) / _HOUR, 24)
    yield x, min(width, 24 - x)
    if x + width > 24:
        yield 0, x + width - 24


def _verdict(promise: Promise) -> str:
    if not promise.shortfall:
        return status.label("full")
    return f"<b>{status.look('partial').mark} {about(promise.shortfall)} missing</b>"


def _hover(definitions: Definitions, row: Row) -> str:
    zone, promise = definitions.sites[row.sites[0]].zone, row.promise
    moments = {
        "Data through": promise.data_through,
        "Ready": promise.ready_at,
        "Deadline": promise.deadline,
    }
    lines = [
        f"{label} {local(at, zone):%a %H:%M} {zone_city(zone)}"
        for label, at in moments.items()
        if at
    ]
    return "<br>".join([f"<b>{chart_text(some_of(row.sites))}</b>", _verdict(promise), *lines])
