"""The world map as a widget: zones and sites in the colours that a page gives them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import streamlit as st

from core.model.sites import Site
from pages.charts.world import MapStyle, figure
from pages.map.markers import markers
from pages.widgets import viewer

__all__ = ["Click", "MapStyle", "credit", "show"]


class Click(NamedTuple):
    """A zone, or a marker and every site under it."""

    zone: str
    sites: tuple[str, ...]


def show(
    zones: Mapping[str, MapStyle],
    sites: Mapping[str, Site],
    site_styles: Mapping[str, MapStyle],
    *,
    key: str,
    alt: str,
    names: bool = True,
    chosen: str | None = None,
    on_click: Callable[[Click], None] | None = None,
) -> Click | None:
    """Draw the map. As with a button, a click is returned on the one run that follows it.

    Zones with no style are grey, and sites with none have no marker. The legend follows the order
    of the styles. Where sites share a marker it takes the first one's style, so put the worst
    first. `chosen` is a zone to outline, and `names` writes sites' names where there is room.
    """
    placed = markers(sites, site_styles)
    pending = f"{key}-click"

    def remember() -> None:
        for point in st.session_state[key].selection.points[:1]:
            under = next((m for m in placed if [m.sites[0]] == point.get("customdata")), None)
            if zone := under.zone if under else point.get("location"):
                st.session_state[pending] = click = Click(zone, under.sites if under else ())
                if on_click:
                    on_click(click)

    st.container(key=f"world-{key}").plotly_chart(
        figure(
            zones,
            placed,
            site_styles,
            geometry_url=viewer.url("map/zones.json"),
            dark=viewer.is_dark(),
            names=names,
            chosen=chosen,
        ),
        key=key,
        alt=alt,
        height="stretch",  # style.css sets it from the width
        on_select=remember,
        selection_mode="points",
        config={
            "topojsonURL": viewer.url("map/"),
            "scrollZoom": False,
            "displaylogo": False,
            "modeBarButtons": [["zoomInGeo", "zoomOutGeo", "resetGeo"]],
        },
    )
    clicked: Click | None = st.session_state.pop(pending, None)
    return clicked


def credit() -> None:
    """Call once on every page that shows a map: the data's licences ask for it."""
    st.caption(
        "Zone borders from timezone-boundary-builder, © OpenStreetMap contributors (ODbL). "
        "Coasts from Natural Earth. Cities from GeoNames (CC BY 4.0)."
    )
