"""Names in charts: the axis of a chart with one row for each name, and names in a legend."""

import re
from collections.abc import Sequence
from math import ceil
from typing import Any

from pages.widgets.text import chart_text

# Names take at most about a third of a phone's width. Longer ones wrap, and are never cut.
_LINE_LENGTH = 20
_MAX_LINES = 4
_LINE_HEIGHT = 15


def axis(names: Sequence[str]) -> dict[str, Any]:
    """The first name is at the top. Traces give a row by its position in `names`."""
    return {
        "type": "linear",
        "range": [len(names) - 0.5, -0.5],
        "tickvals": list(range(len(names))),
        "ticktext": [_label(name, _LINE_LENGTH) for name in names],
        "automargin": True,
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }


def height(names: Sequence[str], row_height: int) -> int:
    """The pixels that all rows need. Every row grows to fit the name with the most lines."""
    lines = max((len(_lines(name, _LINE_LENGTH)) for name in names), default=1)
    return len(names) * max(row_height, lines * _LINE_HEIGHT + 2)


def legend_label(name: str) -> str:
    """A name for a legend, which has the chart's whole width."""
    return _label(name, 2 * _LINE_LENGTH)


def _label(name: str, length: int) -> str:
    return "<br>".join(map(chart_text, _lines(name, length)))


def _lines(name: str, length: int) -> list[str]:
    """A name's lines, broken after a space, underscore, dot or hyphen where it has one."""
    length = max(length, ceil(len(name) / _MAX_LINES))
    line = rf".{{1,{length}}}$|.{{1,{length - 1}}}[ _.-]|.{{{length}}}"
    return [each.strip() for each in re.findall(line, name, re.DOTALL)]
