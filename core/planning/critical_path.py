"""Which steps decide how long a pipeline takes. A layer waits for the whole of the one before."""

from collections.abc import Mapping
from datetime import timedelta
from graphlib import TopologicalSorter

from core.model.steps import Step
from core.timing.windows import Window


def critical_path(steps: Mapping[str, Step], ran: Mapping[str, Window]) -> list[str]:
    """From first to last, the chain in which each step was the last that the next waited for."""
    ran = {name: window for name, window in ran.items() if name in steps}
    rank = {name: steps[name].layer.rank for name in ran}
    path: list[str] = []
    waited_for = list(ran)
    while waited_for:
        last = max(waited_for, key=lambda name: (ran[name].end, rank[name], ran[name].start))
        path.append(last)
        needs = [name for name in steps[last].needs if rank.get(name) == rank[last]]
        waited_for = needs or [name for name in ran if rank[name] < rank[last]]
    return path[::-1]


def shortest_span(steps: Mapping[str, Step], took: Mapping[str, timedelta]) -> timedelta:
    """How long the steps take together, given room to run side by side."""
    needs = {
        name: [
            need
            for need in steps[name].needs
            if need in took and steps[need].layer == steps[name].layer
        ]
        for name in took
        if name in steps
    }
    ends: dict[str, timedelta] = {}
    layers: dict[str, timedelta] = {}
    for name in TopologicalSorter(needs).static_order():
        ends[name] = took[name] + max((ends[need] for need in needs[name]), default=timedelta())
        layer = steps[name].layer
        layers[layer] = max(layers.get(layer, timedelta()), ends[name])
    return sum(layers.values(), timedelta())
