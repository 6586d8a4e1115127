"""Each site's promise for the date."""

from collections.abc import Mapping

import streamlit as st

from core.timing.durations import about
from pages.map.promises import SiteDay, clock
from pages.widgets import cells, lists, plan_days


def show(sites: Mapping[str, SiteDay]) -> None:
    if not sites:
        plan_days.link_to_sites()
        return
    lists.show(
        [_row(name, day) for name, day in sites.items()],
        alt="What the plan promises each site on this date, the worst first",
        lesser=["Schedule"],
        sortable=["Site", "Missing", "Schedule"],
        searchable=True,
    )
    st.caption("Each site's times are on its own clock.")


def _row(name: str, day: SiteDay) -> lists.Row:
    promise, zone = day.promise, day.site.zone
    missing = cells.number(promise.shortfall.total_seconds(), about(promise.shortfall))
    return {
        "Site": cells.link(
            f"{name} (planned)" if day.site.planned else name,
            "coverage",
            **st.query_params.to_dict() | {"find": name},
        ),
        "Status": cells.status(day.status),
        "Missing": missing if promise.shortfall else None,
        "Schedule": promise.schedule,
        "Data through": clock(promise.data_through, zone),
        "Ready": clock(promise.ready_at, zone),
        "Deadline": clock(promise.deadline, zone),
    }
