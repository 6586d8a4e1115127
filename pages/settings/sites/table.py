"""Sites as a table, for the list and for an import's preview."""

from collections.abc import Mapping
from functools import cache

from core.geo.zone_names import country_names
from core.model.definitions import Definitions
from core.model.sites import Site
from core.timing.weeks import format_week


def rows(sites: Mapping[str, Site], definitions: Definitions) -> list[dict[str, object]]:
    week = cache(format_week)
    return [
        {
            "Site": name,
            "Zone": site.zone,
            "Country": country_names().get(site.country or ""),
            "Region": site.region,
            "Working week": week(site.workweek),
            "Deadline": definitions.deadline_of(site).isoformat("minutes"),
            "Users": site.users,
            "Public holidays": "Days off" if site.holidays else None,
            "Planned": "Yes" if site.planned else None,
        }
        for name, site in sites.items()
    ]
