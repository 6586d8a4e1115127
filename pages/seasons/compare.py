"""Any two seasons or dates, side by side."""

from collections.abc import Mapping, Sequence
from datetime import date

import streamlit as st

from core.model.definitions import Definitions
from core.planning.seasons import Season, longest, seasons
from core.services import shortfalls
from core.text import counted
from core.timing.zones import local
from pages.map import promises
from pages.map.promises import SiteDay
from pages.widgets import address, lists, plan_days, status, viewer
from pages.widgets.plan_days import full_date, short_date

_ANY_DATE = "A date of my choice"
_ORDER = ("▼ Worse", "▲ Better", "Other schedule", "Other ready time", "Day off", "")


def show(definitions: Definitions, year: int) -> None:
    known = seasons(definitions, year)
    acceptances = shortfalls.acceptances(viewer.caller())
    days, sites = [], []
    for column, side, uk_summer in zip(
        st.columns(2), ("first", "second"), (True, False), strict=True
    ):
        with column:
            days.append(_choose(side, known, longest(known, uk_summer=uk_summer)))
            sites.append(promises.site_days(definitions, days[-1], acceptances))
            st.markdown(_summary(days[-1], sites[-1]))
            promises.show(definitions, days[-1], key=f"{side}-map", sites=sites[-1], names=False)
    st.caption(promises.FADED)
    if definitions.sites:
        _table(days, *sites)


def _choose(side: str, known: Sequence[Season], default: Season) -> date:
    by_label = {f"{s.name}: {short_date(s.first)} to {short_date(s.last)}": s for s in known}
    labels = [*by_label, _ANY_DATE]
    with st.container(horizontal=True):
        label = st.selectbox(
            f"{side.capitalize()} season",
            labels,
            **address.choice(side, labels, labels[known.index(default)]),
        )
        if label in by_label:
            return by_label[label].typical_day
        return plan_days.date_input(
            f"{side.capitalize()} date", default.typical_day, key=f"{side}_date"
        )


def _summary(day: date, sites: Mapping[str, SiteDay]) -> str:
    working = [each.status for each in sites.values() if each.status != "day_off"]
    served = f"{working.count('full'):,} of {counted(len(working), 'working site')} full"
    return f"{plan_days.long_date(day)}  \n**{served}**" if sites else plan_days.long_date(day)


def _table(
    days: Sequence[date], first: Mapping[str, SiteDay], second: Mapping[str, SiteDay]
) -> None:
    changes = {name: _change(first[name], second[name]) for name in first}
    names = sorted(changes, key=lambda name: _ORDER.index(changes[name]))
    worse, better, *moved, _, _ = (list(changes.values()).count(kind) for kind in _ORDER)
    st.subheader("The sites that change", anchor=False)
    st.markdown(
        f"On {full_date(days[1])}, the shortfall is **larger at {counted(worse, 'site')}** and "
        f"**smaller at {better:,}** than on {full_date(days[0])}. "
        f"At {sum(moved):,} more, only the ready time or the schedule changes."
    )
    is_all = address.bound("all_sites", address.given("all_sites") == "true")
    if not st.toggle("Show the other sites too", **is_all):
        names = [name for name in names if changes[name] in _ORDER[:4]]
    if not names:
        return
    cells = {"Shortfall": _shortfall, "Ready": _ready, "Schedule": _schedule}
    rows = [
        {"Site": name, "Change": changes[name]}
        | {
            heading: " → ".join(dict.fromkeys([cell(first[name]), cell(second[name])]))
            for heading, cell in cells.items()
        }
        for name in names
    ]
    alt = "Shortfall, ready time and schedule of each site on both dates"
    lists.show(rows, alt=alt, filters=days)
    st.caption(
        f"An arrow leads from {full_date(days[0])} to {full_date(days[1])}. "
        "Each site's times are on its own clock."
    )


def _change(first: SiteDay, second: SiteDay) -> str:
    worse, better, schedule, ready, day_off, same = _ORDER
    if "day_off" in (first.status, second.status):
        return day_off
    if first.promise.shortfall != second.promise.shortfall:
        return worse if second.promise.shortfall > first.promise.shortfall else better
    if _schedule(first) != _schedule(second):
        return schedule
    return ready if _ready(first) != _ready(second) else same


def _shortfall(each: SiteDay) -> str:
    if not each.promise.shortfall:
        return status.label(each.status)
    gap = f"{status.look(each.status).mark} {promises.missing(each.promise)}"
    return f"{gap}, accepted" if each.acceptance else gap


def _ready(each: SiteDay) -> str:
    if each.promise.ready_at is None:
        return ""
    ready, due = (
        local(at, each.site.zone) for at in (each.promise.ready_at, each.promise.deadline)
    )
    early = (due.date() - ready.date()).days
    return f"{ready:%H:%M}, {counted(early, 'day')} before" if early else f"{ready:%H:%M}"


def _schedule(each: SiteDay) -> str:
    return each.promise.schedule or ""
