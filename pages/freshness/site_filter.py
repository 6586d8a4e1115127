"""Whose freshness is on show. It lives in the address, so that any of them can be bookmarked."""

from collections.abc import Mapping
from typing import NamedTuple

import streamlit as st

from core.model.sites import Site
from core.services.access import Caller
from pages.widgets import address

REFRESH_SECONDS = 15

_ALL = "all"


class SiteFilter(NamedTuple):
    site: str | None = None
    region: str | None = None
    own: bool = False

    @property
    def label(self) -> str:
        if self.region:
            return f"{self.region} (region)"
        return self.site or ("My sites" if self.own else "Every site")


EVERYWHERE = SiteFilter()


def from_address(caller: Caller, sites: Mapping[str, Site]) -> SiteFilter:
    if site := st.query_params.get("site"):
        return SiteFilter(site=site)
    if region := st.query_params.get("region"):
        return SiteFilter(region=region)
    return EVERYWHERE if st.query_params.get("sites") == _ALL else _home(caller, sites)


def go(to: SiteFilter) -> None:
    """Leave for other sites, from anywhere on the page."""
    given = {"site": to.site, "region": to.region, "sites": _ALL if to == EVERYWHERE else None}
    for name, value in given.items():
        address.put(name, value)
    st.rerun()


def picker(caller: Caller, sites: Mapping[str, Site], shown: SiteFilter) -> None:
    present = {name: site for name, site in sites.items() if not site.planned}
    regions = [
        SiteFilter(region=name) for name in sorted({site.region for site in present.values()})
    ]
    choices = [_home(caller, sites), EVERYWHERE, *regions, *map(SiteFilter, sorted(present))]
    chosen = st.selectbox(
        "Another site or region",
        [each for each in dict.fromkeys(choices) if each != shown],
        index=None,
        format_func=lambda each: each.label,
        placeholder="Site or region",
        label_visibility="collapsed",
        icon=":material/search:",
        key=f"leave {shown}",
        width=190,
    )
    if chosen:
        go(chosen)


def _home(caller: Caller, sites: Mapping[str, Site]) -> SiteFilter:
    own = [name for name in caller.sites if name in sites and not sites[name].planned]
    if caller.is_admin or not own:
        return EVERYWHERE
    return SiteFilter(site=own[0]) if len(own) == 1 else SiteFilter(own=True)
