"""A chart of one UTC day: each site's hours from midnight to its deadline, and the runs."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import plotly.graph_objects as go

from core.model.definitions import Definitions
from core.planning.coverage import Promise, coverage
from core.planning.starts import plan_starts
from core.text import listed
from core.timing.dates import zone_city
from core.timing.durations import about
from core.timing.windows import gmt_days
from core.timing.zones import local
from pages.charts import LEGEND_BELOW
from pages.charts import rows as row_names
from pages.charts.colours import schedule_colours
from pages.widgets import status
from pages.widgets.text import chart_text

MAX_ROWS = 60

_ROW_HEIGHT = 24
_DAY = timedelta(days=1)
# On an axis of dates, Plotly picks round hours to suit the width. Any date will do. It is sent as
# text with no zone, since a number would be shown on the browser's clock.
_MIDNIGHT = datetime.fromisoformat("2000-01-01")
_UTC_LABEL = {"yref": "paper", "y": 1, "yanchor": "bottom", "xshift": 24, "text": "UTC"}

Marks = dict[str, Any]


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
    """Group the day's working sites by their promise, with the largest groups first."""
    alike: dict[Promise, list[str]] = {}
    for name, promise in coverage(definitions, [day]).on(day).items():
        if promise.status != "day_off":
            alike.setdefault(promise, []).append(name)
    return sorted(map(Row._make, alike.items()), key=lambda row: -len(row.sites))


def figure(definitions: Definitions, day: date, shown: Sequence[Row], dark: bool) -> go.Figure:
    shown = sorted(shown, key=lambda row: (row.promise.cutoff, row.promise.deadline))
    chart = go.Figure(list(_site_bars(definitions, shown, dark)))
    beside = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 4, "showarrow": False}
    verdicts = [beside | {"y": i, "text": _mark(row.promise)} for i, row in enumerate(shown)]
    names = [_label(row.sites) for row in shown]
    return chart.update_layout(
        height=row_names.height(names, _ROW_HEIGHT) + 150,
        margin={"l": 0, "r": 84, "t": 24, "b": 0},
        barmode="overlay",
        xaxis={
            "type": "date",
            "range": [_MIDNIGHT, _MIDNIGHT + _DAY],
            "tickformat": "%H:%M",
            "tickangle": 0,
            "side": "top",
            "fixedrange": True,
        },
        yaxis=row_names.axis(names),
        legend=LEGEND_BELOW,
        shapes=_run_bands(definitions, day),
        annotations=[beside | _UTC_LABEL, *verdicts],
    )


def _site_bars(definitions: Definitions, shown: Sequence[Row], dark: bool) -> Iterator[go.Bar]:
    cells = [(i, row.promise, _hover(definitions, row)) for i, row in enumerate(shown)]
    windows = [Span(i, p.cutoff, p.deadline, hover) for i, p, hover in cells]
    yield _bars("Midnight to deadline", windows, 0.76, {"color": "#3A485B" if dark else "#D3DBE6"})
    gaps = [Span(i, p.cutoff - p.shortfall, p.cutoff, h) for i, p, h in cells if p.shortfall]
    hatch = {"shape": "/", "fgcolor": status.SHORT.colour, "size": 6, "solidity": 0.55}
    yield _bars("Missing from yesterday", gaps, 0.76, {"color": "rgba(0,0,0,0)", "pattern": hatch})
    for name, colour in schedule_colours(definitions.schedules).items():
        runs = [
            Span(i, p.ready_at - definitions.plan.budget, p.ready_at, hover)
            for i, p, hover in cells
            if p.schedule == name and p.ready_at
        ]
        schedule = definitions.schedules[name]
        label = f"{name}, {schedule.at:%H:%M} {zone_city(schedule.zone)}"
        yield _bars(row_names.legend_label(label), runs, 0.34, {"color": colour})


def _run_bands(definitions: Definitions, day: date) -> list[Marks]:
    """A band behind the bars for each of the day's runs."""
    colours = schedule_colours(definitions.schedules)
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below", "opacity": 0.14}
    return [
        band | {"fillcolor": colours[start.schedule], "line": {"width": 0}, "x0": x, "x1": x + wide}
        for start in plan_starts(definitions, gmt_days(day, day))
        for x, wide in _wrapped(start.at, start.at + definitions.plan.budget)
    ]


def _bars(name: str, spans: Iterable[Span], thickness: float, marker: Marks) -> go.Bar:
    pieces = [(span, *piece) for span in spans for piece in _wrapped(span.start, span.end)]
    return go.Bar(
        name=name,
        orientation="h",
        y=[span.row for span, _, _ in pieces],
        base=[x for _, x, _ in pieces],
        x=[width / timedelta(milliseconds=1) for _, _, width in pieces],
        hovertext=[span.hover for span, _, _ in pieces],
        hoverinfo="text",
        width=thickness,
        marker=marker,
    )


def _wrapped(start: datetime, end: datetime) -> Iterator[tuple[datetime, timedelta]]:
    """Where a span begins on the axis and how long it is: two pieces if it passes midnight."""
    since, width = timedelta(hours=start.hour, minutes=start.minute), min(end - start, _DAY)
    yield _MIDNIGHT + since, min(width, _DAY - since)
    if since + width > _DAY:
        yield _MIDNIGHT, since + width - _DAY


def _label(sites: Sequence[str]) -> str:
    return sites[0] + (f" +{len(sites) - 1:,}" if sites[1:] else "")


def _mark(promise: Promise) -> str:
    """The verdict, short enough for the margin."""
    if not promise.shortfall:
        return status.label("full")
    return f"<b>{status.look('partial').mark} {about(promise.shortfall)}</b>"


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
        f"{label} {local(at, zone):%a %H:%M} local time" for label, at in moments.items() if at
    ]
    return "<br>".join([f"<b>{chart_text(listed(row.sites))}</b>", _verdict(promise), *lines])
