"""A job's steps, or a table's lineage, as boxes in columns with arrows between them.

This decides what is in the graph. pages/widgets/graph.js lays it out for the width.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from core.model.steps import Layer, Step

MAX_BOXES = 36
_MAX_PER_LAYER = 6
_MAX_CHAIN = 10


class Box(NamedTuple):
    id: str
    title: str
    status: str
    note: str = ""
    table: str | None = None  # the table that a click opens
    is_focus: bool = False


class Arrow(NamedTuple):
    source: str
    target: str
    is_critical: bool = False
    is_layer_wait: bool = False  # the target waited only because the source's layer runs first


class Column(NamedTuple):
    heading: str
    boxes: list[Box]


class Graph(NamedTuple):
    """Every arrow leads from one column to a later one."""

    columns: list[Column]
    arrows: list[Arrow]


def is_folded(steps: Mapping[str, Step]) -> bool:
    """Whether the job is too large to give every step a box of its own."""
    return len(steps) > MAX_BOXES or _longest_chain(steps) > _MAX_CHAIN


def of_job(
    steps: Mapping[str, Step],
    states: Mapping[str, str],
    notes: Mapping[str, str],
    *,
    critical: Sequence[str],
    focus: str | None,
) -> Graph:
    """In a large job, steps that need no attention share one box for each layer and status."""
    alone = _singled_out(steps, states, critical, focus) if is_folded(steps) else set(steps)
    box_of = {n: n if n in alone else f"{step.layer} {states[n]}" for n, step in steps.items()}
    sizes = Counter(box_of.values())

    def box(name: str) -> Box:
        if (size := sizes[box_of[name]]) > 1:
            return Box(box_of[name], f"{size:,} steps", states[name])
        return Box(box_of[name], name, states[name], notes.get(name, ""), name, name == focus)

    needs = dict.fromkeys(
        (box_of[need], box_of[name]) for name, step in steps.items() for need in step.needs
    )
    on_path = dict.fromkeys(pair for pair in pairwise(critical) if alone.issuperset(pair))
    arrows = [Arrow(*pair, pair in on_path, pair not in needs) for pair in needs | on_path]
    columns = []
    for layer in Layer:
        boxes = dict.fromkeys(box(name) for name, step in steps.items() if step.layer is layer)
        columns += _columns(layer, boxes, arrows)
    return _graph(columns, arrows)


def of_lineage(
    inputs: Mapping[str, Sequence[str]], states: Mapping[str, str], *, focus: str
) -> Graph:
    """Draw the tables in `inputs`, with an arrow for each input that is also drawn."""
    boxes = [Box(name, name, states[name], table=name, is_focus=name == focus) for name in inputs]
    arrows = [Arrow(each, name) for name in inputs for each in inputs[name] if each in inputs]
    return _graph(_columns("", boxes, arrows), arrows)


def _columns(heading: str, boxes: Collection[Box], arrows: Iterable[Arrow]) -> list[Column]:
    """Put each box one column after the last of these boxes that it needs."""
    sources: dict[str, list[str]] = {box.id: [] for box in boxes}
    for arrow in arrows:
        if arrow.source in sources and arrow.target in sources:
            sources[arrow.target].append(arrow.source)
    depths: dict[str, int] = {}

    def depth(box_id: str) -> int:
        if box_id not in depths:
            depths[box_id] = -1  # a shared box can need itself, which must not recurse for ever
            depths[box_id] = 1 + max(map(depth, sources[box_id]), default=-1)
        return depths[box_id]

    return [
        Column(heading, [box for box in boxes if depths[box.id] == level])
        for level in sorted(set(map(depth, sources)))
    ]


def _graph(columns: list[Column], arrows: Iterable[Arrow]) -> Graph:
    """Leave out arrows that lead backwards, which only a shared box can cause."""
    place = {box.id: number for number, column in enumerate(columns) for box in column.boxes}
    return Graph(columns, [each for each in arrows if place[each.source] < place[each.target]])


def _singled_out(
    steps: Mapping[str, Step], states: Mapping[str, str], critical: Sequence[str], focus: str | None
) -> set[str]:
    """The steps of a large job that keep a box of their own."""
    if focus and focus in steps:
        users = [name for name, step in steps.items() if focus in step.needs]
        wanted = [focus, *steps[focus].needs, *users]
    else:
        urgent = ("failed", "crashed", "retrying", "waiting", "running")
        wanted = [name for state in urgent for name in steps if states[name] == state]
        if len(critical) <= _MAX_CHAIN:
            wanted += [name for name in critical if name in steps]
    unique = list(dict.fromkeys(wanted))
    by_layer = ([name for name in unique if steps[name].layer is layer] for layer in Layer)
    return {name for names in by_layer for name in names[:_MAX_PER_LAYER]}


def _longest_chain(steps: Mapping[str, Step]) -> int:
    depths: dict[str, int] = {}
    for name in TopologicalSorter({n: step.needs for n, step in steps.items()}).static_order():
        depths[name] = 1 + max((depths[need] for need in steps[name].needs), default=0)
    return max(depths.values())
