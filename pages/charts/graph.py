"""A job's steps, or a table's lineage, as Graphviz text."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise, product

from core.model.steps import Layer, Step
from pages.charts.colours import faded
from pages.widgets import cells, status

MAX_BOXES = 36
_MAX_PER_LAYER = 6
_MAX_ACROSS = 10


def is_folded(steps: Mapping[str, Step]) -> bool:
    return len(steps) > MAX_BOXES or max(_depths(steps).values()) > _MAX_ACROSS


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
    lines = _opening(dark)
    needs = {(box[need], box[name]): None for name, step in steps.items() for need in step.needs}
    boxes_in: dict[Layer, list[str]] = {}
    for layer in Layer:
        if members := {box[n]: n for n, step in steps.items() if step.layer is layer}:
            boxes_in[layer] = list(members)
            lines.append(f'subgraph cluster_{layer} {{ label="{layer}"')
            for id, name in members.items():
                title, note = (
                    (name, notes.get(name)) if sizes[id] == 1 else (f"{sizes[id]:,} steps", None)
                )
                drawn = _box(title, states[name], note, dark)
                if sizes[id] == 1:
                    drawn += f" {_link(name)}"
                lines.append(f'"{id}" [{drawn} penwidth={3 if name == focus else 1}]')
            lines.append("}")
    on_path = {(a, b): None for a, b in pairwise(critical) if a in shown and b in shown}
    for a, b in needs | on_path:
        style = "solid" if (a, b) in needs else "dashed"
        look = f'color="{status.BUSY.colour}" penwidth=2.2' if (a, b) in on_path else ""
        if a != b:
            lines.append(f'"{a}" -> "{b}" [style={style} {look}]')
    # A layer starts after the whole of the one before, whatever its steps need.
    for before, after in pairwise(boxes_in.values()):
        lines += [f'"{a}" -> "{b}" [style=invis weight=0]' for a, b in product(before, after)]
    return "\n".join([*lines, "}"])


def lineage_dot(
    inputs: Mapping[str, Sequence[str]], states: Mapping[str, str], *, focus: str, dark: bool
) -> str:
    """These tables, with arrows from those of their inputs that are among them."""
    lines, ids = _opening(dark), {name: number for number, name in enumerate(inputs)}
    for name, sources in inputs.items():
        drawn = f"{_box(name, states[name], None, dark)} {_link(name)}"
        lines.append(f"{ids[name]} [{drawn} penwidth={3 if name == focus else 1}]")
        lines += [f"{ids[source]} -> {ids[name]}" for source in sources if source in ids]
    return "\n".join([*lines, "}"])


def _link(table: str) -> str:
    return f'href="{cells.table(table).look["url"]}"'


def _opening(dark: bool) -> list[str]:
    ink, line = ("#E6ECF3", "#66758A") if dark else ("#18222E", "#9AA5B1")
    font = f'fontname="Helvetica" fontsize=11 fontcolor="{ink}"'
    return [
        'digraph { rankdir=LR; bgcolor="transparent"; nodesep=0.15; ranksep=0.4',
        f'graph [{font} style=rounded color="{faded(line, dark)}"]',
        f'node [{font} shape=box style="rounded,filled" margin="0.14,0.06"]',
        f'edge [color="{line}" arrowsize=0.6]',
    ]


def _box(title: str, state: str, note: str | None, dark: bool) -> str:
    # A step's name is plain, but one of dbt's models may have any.
    title = html.escape(title).replace("\\", "&#92;")
    colour, words = status.look(state).colour, " · ".join(filter(None, [status.label(state), note]))
    return (
        f'label=<<b>{title}</b><br/><font point-size="10">{words}</font>> tooltip="{title}" '
        f'color="{colour}" fillcolor="{faded(colour, dark, 0.18)}"'
    )


def _singled_out(
    steps: Mapping[str, Step], states: Mapping[str, str], critical: Sequence[str], focus: str | None
) -> set[str]:
    if focus and focus in steps:
        users = [name for name, step in steps.items() if focus in step.needs]
        wanted = [focus, *steps[focus].needs, *users]
    else:
        urgent = ("failed", "crashed", "retrying", "waiting", "running")
        wanted = [name for state in urgent for name in steps if states[name] == state]
        if len(critical) <= _MAX_ACROSS:
            wanted += [name for name in critical if name in steps]
    unique = list(dict.fromkeys(wanted))
    by_layer = ([name for name in unique if steps[name].layer is layer] for layer in Layer)
    return {name for names in by_layer for name in names[:_MAX_PER_LAYER]}


def _depths(steps: Mapping[str, Step]) -> dict[str, int]:
    depths: dict[str, int] = {}
    for name in TopologicalSorter({n: step.needs for n, step in steps.items()}).static_order():
        depths[name] = 1 + max((depths[need] for need in steps[name].needs), default=0)
    return depths
