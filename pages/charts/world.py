"""The world map's figure. It is plain SVG, and fetches its geometry only from our server."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from core.geo.zone_names import zone_countries
from pages.charts import LEGEND_BELOW
from pages.charts.colours import faded
from pages.charts.rows import legend_label
from pages.map import SOUTH_EDGE
from pages.map.markers import MIDDLE_MERIDIAN, Marker, name_sides, title
from pages.widgets.text import chart_text

_MAX_IN_HOVER = 6
_MAX_NAMED = 60
# Only the browser knows the map's width. So names are laid out for each of these widths, and
# style.css, which knows them by their font size, shows the set that fits.
_NAME_SIZES = ((1000, 12), (680, 11))
_LEGEND_HEIGHT = 44
_WHITE_EDGE = {"color": "#FFFFFF", "width": 2}

Trace = dict[str, Any]


class MapStyle(NamedTuple):
    """How a zone or site looks. All text is plain: the map escapes it."""

    label: str  # in the legend; empty to stay out of it
    colour: str
    hover: Sequence[str] = ()  # the lines under its name
    symbol: str = "circle"  # for a site: one of Plotly's marker symbols


class _Theme(NamedTuple):
    sea: str
    meridian: str
    land: str
    ink: str
    halo: str
    strength: float  # opacity of the zones' colours; softer land makes markers stand out


_LIGHT = _Theme("#EEF3F9", "#DDE6F0", "#CDD5DF", "#18222E", "#FFFFFF", 0.8)
_DARK = _Theme("#151E2A", "#202C3C", "#364354", "#F2F6FA", "#0F151D", 0.95)


def figure(
    zones: Mapping[str, MapStyle],
    placed: Sequence[Marker],
    site_styles: Mapping[str, MapStyle],
    *,
    geometry_url: str,
    dark: bool,
    names: bool,
    chosen: str | None,
) -> go.Figure:
    theme = _DARK if dark else _LIGHT
    zones = {z: p._replace(colour=faded(p.colour, dark, theme.strength)) for z, p in zones.items()}
    blank = MapStyle("", theme.land)
    every_zone = {**zones, **{zone: blank for zone in zone_countries() if zone not in zones}}
    areas = _zone_traces(every_zone, theme)
    if chosen:
        areas.append(_outline(chosen, theme))
    traces = [area | {"geojson": geometry_url} for area in areas]
    if names and len(placed) <= _MAX_NAMED:
        large = _marker_traces(placed, site_styles, {"size": 12, "line": _WHITE_EDGE})
        traces += [_rims(placed, site_styles), *large]
        traces += [_names(placed, theme, width, size) for width, size in _NAME_SIZES]
    else:
        edge = {"color": theme.ink, "width": 1}
        traces += _marker_traces(placed, site_styles, {"size": 8, "line": edge})
    # Skip Plotly's validation, which would double the time that a change of date takes.
    return go.Figure({"data": traces, "layout": _layout(theme)}, _validate=False)


def _zone_traces(zones: Mapping[str, MapStyle], theme: _Theme) -> list[Trace]:
    groups: dict[tuple[str, str], list[str]] = {}
    for zone, style in zones.items():
        groups.setdefault((style.label, style.colour), []).append(zone)
    return [
        _area(members, colour)
        | {
            "name": legend_label(label),
            "showlegend": bool(label),
            "text": [_hover(zone.replace("_", " "), zones[zone].hover) for zone in members],
            "hovertemplate": "%{text}<extra></extra>",
            "marker": {"line": {"color": theme.sea, "width": 0.35}},
        }
        for (label, colour), members in groups.items()
    ]


def _area(zones: list[str], colour: str) -> Trace:
    return {
        "type": "choropleth",
        "locations": zones,
        "z": [0] * len(zones),
        "colorscale": [[0, colour], [1, colour]],
        "showscale": False,
        "selected": {"marker": {"opacity": 0.65}},
        "unselected": {"marker": {"opacity": 1}},
    }


def _outline(zone: str, theme: _Theme) -> Trace:
    line = {"color": theme.ink, "width": 1.5}
    return _area([zone], "rgba(0,0,0,0)") | {"marker": {"line": line}, "hoverinfo": "skip"}


def _marker_traces(
    placed: Sequence[Marker], styles: Mapping[str, MapStyle], size: Trace
) -> list[Trace]:
    groups: dict[MapStyle, list[Marker]] = {}
    for marker in placed:
        groups.setdefault(styles[marker.sites[0]]._replace(hover=()), []).append(marker)
    return [
        _points(members)
        | {
            "mode": "markers",
            "name": chart_text(style.label),
            "showlegend": bool(style.label),
            "customdata": [[marker.sites[0]] for marker in members],
            "text": [_marker_hover(marker, styles) for marker in members],
            "hovertemplate": "%{text}<extra></extra>",
            "marker": {"color": style.colour, "symbol": style.symbol, **size},
            "unselected": {"marker": {"opacity": 1}},
        }
        # The first styles matter most, so they are drawn last, on top.
        for style, members in reversed(groups.items())
    ]


def _rims(placed: Sequence[Marker], styles: Mapping[str, MapStyle]) -> Trace:
    """Draw a dark rim behind each large marker, so that it shows on any land or sea."""
    symbols = [styles[marker.sites[0]].symbol for marker in placed]
    return _points(placed) | {
        "mode": "markers",
        "marker": {"color": _LIGHT.ink, "symbol": symbols, "size": 16, "line": {"width": 0}},
        "unselected": {"marker": {"opacity": 1}},
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _names(placed: Sequence[Marker], theme: _Theme, width: float, size: int) -> Trace:
    sides = name_sides(placed, width, size)
    halo = ", ".join(f"{x}px {y}px 1.5px {theme.halo}" for x in (-1, 0, 1) for y in (-1, 0, 1))
    return _points(list(sides)) | {
        "mode": "markers+text",
        "marker": {"size": 15, "color": "rgba(0,0,0,0)"},
        "text": [chart_text(title(marker)) for marker in sides],
        "textposition": list(sides.values()),
        "textfont": {"color": theme.ink, "size": size, "weight": 600, "shadow": halo},
        "unselected": {"textfont": {"color": theme.ink}},
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _points(placed: Sequence[Marker]) -> Trace:
    return {
        "type": "scattergeo",
        "lat": [marker.position.latitude for marker in placed],
        "lon": [marker.position.longitude for marker in placed],
    }


def _marker_hover(marker: Marker, styles: Mapping[str, MapStyle]) -> str:
    if len(marker.sites) == 1:
        return _hover(marker.sites[0], styles[marker.sites[0]].hover)
    lines = [f"{name}: {styles[name].label}" for name in marker.sites[:_MAX_IN_HOVER]]
    if len(marker.sites) > _MAX_IN_HOVER:
        lines.append(f"and {len(marker.sites) - _MAX_IN_HOVER:,} more")
    return _hover(f"{len(marker.sites):,} sites in {marker.zone}", lines)


def _hover(heading: str, lines: Sequence[str]) -> str:
    return "<br>".join([f"<b>{chart_text(heading)}</b>", *map(chart_text, lines)])


def _layout(theme: _Theme) -> dict[str, Any]:
    return {
        # Room for one line of legend, or Plotly draws the whole map again to make it.
        "margin": {"l": 0, "r": 0, "t": 0, "b": _LEGEND_HEIGHT},
        "hoverdistance": 8,
        "hoverlabel": {"align": "left"},
        "showlegend": True,
        "legend": LEGEND_BELOW,
        "geo": {
            "visible": False,
            "fitbounds": False,
            "bgcolor": "rgba(0,0,0,0)",
            "showocean": True,
            "oceancolor": theme.sea,
            "projection": {"type": "natural earth", "rotation": {"lon": MIDDLE_MERIDIAN}},
            "lataxis": {"range": [SOUTH_EDGE, 85]},
            "lonaxis": {"showgrid": True, "dtick": 15, "gridcolor": theme.meridian},
        },
    }
