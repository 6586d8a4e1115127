"""A job's steps and what each needs, as Graphviz text. Step names are safe to put in it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

from core.model.steps import Layer, Step
from pages.charts.colours import faded
from pages.widgets import status

MOST_BOXES = 36
_MOST_PER_LAYER = 6
_MOST_ACROSS = 8


def is_folded(steps: Mapping[str, Step]) -> bool:
    return len(steps) > MOST_BOXES or max(_depths(steps).values()) >= _MOST_ACROSS + 4


def dot(
    steps: Mapping[str, Step],
    states: Mapping[str, str],
    notes: Mapping[str, str],
    *,
    critical: Sequence[str],
    focus: str | None,
    dark: bool,
) -> str:
    """In a big job, steps that need no attention share one box for each layer and status."""
    shown = _singled_out(steps, states, critical, focus) if is_folded(steps) else set(steps)
    box = {n: n if n in shown else f"{step.layer} {states[n]}" for n, step in steps.items()}
    sizes = Counter(box.values())
    ink, line = ("#E6ECF3", "#66758A") if dark else ("#18222E", "#9AA5B1")
    lines = [
        'digraph { rankdir=LR; bgcolor="transparent"; nodesep=0.15; ranksep=0.4; newrank=true',
        f'graph [fontname="Helvetica" fontsize=11 fontcolor="{ink}" style=rounded color="{faded(line, dark)}"]',
        f'node [shape=box style="rounded,filled" fontname="Helvetica" fontsize=11 fontcolor="{ink}" margin="0.14,0.06"]',
        f'edge [color="{line}" arrowsize=0.6]',
    ]
    anchors = []
    for layer in Layer:
        members = {box[n]: n for n, step in steps.items() if step.layer is layer}
        if not members:
            continue
        anchors.append(next(iter(members)))
        lines.append(f'subgraph cluster_{layer} {{ label="{layer}"')
        for id, name in members.items():
            look, word = status.look(states[name]), status.label(states[name])
            title = name if sizes[id] == 1 else f"{sizes[id]:,} steps"
            note = f" · {notes[name]}" if sizes[id] == 1 and notes.get(name) else ""
            lines.append(
                f'"{id}" [label=<<b>{title}</b><br/><font point-size="10">{word}{note}</font>> '
                f'tooltip="{title}" color="{look.colour}" fillcolor="{faded(look.colour, dark, 0.18)}" '
                f"penwidth={3 if name == focus else 1} peripheries={1 if sizes[id] == 1 else 2}]"
            )
        lines.append("}")
    on_path = {(a, b) for a, b in pairwise(critical) if a in shown and b in shown}
    edges = {(box[need], box[name]): None for name, step in steps.items() for need in step.needs}
    for a, b in edges:
        look = f' [color="{status.BUSY.colour}" penwidth=2.2]' if (a, b) in on_path else ""
        if a != b:
            lines.append(f'"{a}" -> "{b}"{look}')
    # Keeps the layers in order even where nothing in one needs the one before.
    lines += [f'"{a}" -> "{b}" [style=invis weight=0]' for a, b in pairwise(anchors)]
    return "\n".join([*lines, "}"])


def _singled_out(
    steps: Mapping[str, Step], states: Mapping[str, str], critical: Sequence[str], focus: str | None
) -> set[str]:
    if focus in steps:
        users = [name for name, step in steps.items() if focus in step.needs]
        wanted = [focus, *steps[focus].needs, *users]
    else:
        urgent = ("failed", "crashed", "retrying", "waiting", "running")
        wanted = [name for state in urgent for name in steps if states[name] == state]
        if len(critical) <= _MOST_ACROSS:
            wanted += [name for name in critical if name in steps]
    unique = list(dict.fromkeys(wanted))
    by_layer = ([name for name in unique if steps[name].layer is layer] for layer in Layer)
    return {name for names in by_layer for name in names[:_MOST_PER_LAYER]}


def _depths(steps: Mapping[str, Step]) -> dict[str, int]:
    depths: dict[str, int] = {}
    for name in TopologicalSorter({n: step.needs for n, step in steps.items()}).static_order():
        depths[name] = 1 + max((depths[need] for need in steps[name].needs), default=0)
    return depths
