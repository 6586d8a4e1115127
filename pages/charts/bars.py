"""The timeline of runs, and the Gantt chart of one run's steps."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import plotly.graph_objects as go

from core.services.runs import Run, RunDetail
from core.timing.dates import show, zone_label
from core.timing.durations import about
from core.timing.zones import local
from pages.charts import LEGEND_BELOW, rows
from pages.charts.colours import faded
from pages.widgets import status
from pages.widgets.text import chart_text

MAX_STEPS = 24
CONFIG = {"displayModeBar": False}

_ROW_HEIGHT = 26
_LEAST_SPAN = timedelta(minutes=2)
_UNITS = (("hours", 3600), ("minutes", 60), ("seconds", 1))


class _Bar(NamedTuple):
    row: int
    start: float
    length: float
    hover: str


def timeline(runs: Sequence[Run], now: datetime, zone: str) -> go.Figure:
    """One lane for each job. Every run also has a mark, as most are too short for a bar."""
    lanes = sorted({run.job for run in runs})
    by_status = defaultdict(list)
    for run in runs:
        by_status[run.status].append(run)
    traces = []
    for name, group in by_status.items():
        x, y, hovers, ids = [], [], [], []
        for run in group:
            start, end = _start_and_end(run, now)
            hover = f"Run {run.id}: {status.word(name)}<br>{show(start, zone, seconds=True)}"
            x += [_wall(start, zone), _wall(end, zone), None]
            y += [lanes.index(run.job)] * 2 + [None]
            hovers += [f"{hover}<br>{about(end - start)}" if run.started_at else hover] * 3
            ids += [run.id] * 3
        colour = status.look(name).colour
        traces.append({
            "type": "scatter", "mode": "lines+markers", "name": status.word(name),
            "x": x, "y": y, "text": hovers, "customdata": ids,
            "hovertemplate": "%{text}<extra></extra>",
            "line": {"color": colour, "width": 10},
            "marker": {"color": colour, "size": 10, "symbol": "square"},
            "zorder": int(status.look(name) is status.BAD),
        })  # fmt: skip
    axis: dict[str, Any] = {"type": "date", "title": zone_label(zone)}
    first, *_, last = sorted(at for run in runs for at in _start_and_end(run, now))
    if last - first < _LEAST_SPAN:
        # Or the ticks would be fractions of a second, whose labels are too long to fit.
        axis["range"] = [_wall(first - _LEAST_SPAN, zone), _wall(first + 2 * _LEAST_SPAN, zone)]
    return _figure(traces, lanes, axis)


def gantt(detail: RunDetail, dark: bool) -> go.Figure:
    """Draw a run's steps. With many, only the failed, critical and slowest ones are shown."""
    spans, critical = detail.spans, set(detail.critical)
    zero = min(span.start for span in spans.values())
    length = max(span.end for span in spans.values()) - zero
    # Beside a far larger budget, the bars would be too short to see.
    budget = detail.budget if detail.budget and detail.budget < 4 * length else None
    reach = max(length, budget or length).total_seconds()
    unit, size = next((each for each in _UNITS if reach >= 3 * each[1]), _UNITS[-1])
    broken = {step.step for step in detail.steps if status.look(step.status) is status.BAD}
    slowest = sorted(
        spans, key=lambda n: (n not in broken, n not in critical, spans[n].start - spans[n].end)
    )
    kept = set(slowest[:MAX_STEPS])

    colours = {
        "On the critical path": status.BUSY.colour,
        "Had time to spare": faded(status.QUIET.colour, dark, 0.7),
        "Waiting for a file": status.SHORT.colour,
        "Failed": status.BAD.colour,
    }
    on_path, spare, waiting, failed = colours
    bars: dict[str, list[_Bar]] = defaultdict(list)
    steps = [step for step in detail.steps if step.step in kept]
    for row, step in enumerate(steps):
        span = spans[step.step]
        start, took = (span.start - zero).total_seconds(), (span.end - span.start).total_seconds()
        waited = min(step.details.get("waited_seconds", took if step.waits else 0), took)
        hover = f"<b>{chart_text(step.step)}</b> ({step.layer})<br>{about(span.end - span.start)}"
        if waited:
            hover += f", of which {about(timedelta(seconds=waited))} waiting"
            bars[waiting].append(_Bar(row, start, waited, hover))
        kind = failed if step.step in broken else on_path if step.step in critical else spare
        bars[kind].append(_Bar(row, start + waited, max(took - waited, reach / 300), hover))
    traces = [
        {
            "type": "bar", "orientation": "h", "name": kind, "width": 0.65,
            "y": [bar.row for bar in bars[kind]],
            "base": [bar.start / size for bar in bars[kind]],
            "x": [bar.length / size for bar in bars[kind]],
            "hovertext": [bar.hover for bar in bars[kind]], "hoverinfo": "text",
            "marker": {"color": colour, "cornerradius": 3},
        }
        for kind, colour in colours.items() if kind in bars
    ]  # fmt: skip
    axis = {"title": f"{unit.capitalize()} from the start", "range": [0, 1.04 * reach / size or 1]}
    figure = _figure(traces, [step.step for step in steps], axis)
    if budget:
        # The label goes on the side of the line that has more room.
        side = "top left" if budget > length / 2 else "top right"
        figure.add_vline(budget.total_seconds() / size, **budget_line(budget, side))
    return figure


def budget_line(budget: timedelta, label_at: str = "top left") -> dict[str, Any]:
    """How every chart draws and labels the budget."""
    return {
        "line": {"color": status.BAD.colour, "dash": "dash", "width": 2},
        "annotation_text": f" Budget {about(budget)} ",
        "annotation_position": label_at,
    }


def _start_and_end(run: Run, now: datetime) -> tuple[datetime, datetime]:
    if run.started_at is None:
        return run.requested_at, run.requested_at
    return run.started_at, run.finished_at or now


def _wall(instant: datetime, zone: str) -> str:
    return local(instant, zone).replace(tzinfo=None).isoformat()


def _figure(traces: list[dict[str, Any]], lanes: list[str], axis: dict[str, Any]) -> go.Figure:
    layout = {
        "height": rows.height(lanes, _ROW_HEIGHT) + 110,
        "margin": {"l": 0, "r": 10, "t": 0, "b": 0},
        "barmode": "overlay",
        "showlegend": True,
        "legend": LEGEND_BELOW,
        "xaxis": axis | {"showgrid": True, "side": "top", "tickangle": 0},
        "yaxis": rows.axis(lanes),
    }
    return go.Figure(traces, layout)
