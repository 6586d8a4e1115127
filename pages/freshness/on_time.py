"""On-time history: one site's last days, and a month for many."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, timedelta

import streamlit as st

from core.freshness.explain import CAUSE_WORDS, DayCause
from core.freshness.on_time import StatusCounts
from core.freshness.sentences import near
from core.planning.site_days import dates
from core.services import on_time
from core.services.freshness import SiteFreshness
from core.services.on_time import OnTimeResult
from core.text import counted
from pages.freshness import day_strip
from pages.freshness.site_filter import SiteFilter
from pages.widgets import address, cells, lists, status, viewer
from pages.widgets.text import plain

_DAYS = 30
_MAX_LATE_DAYS = 20
_NOTHING_YET = "A verdict is kept as each working day's deadline passes. There is none yet."


def recent(site: SiteFreshness) -> None:
    st.header("On time", anchor=False)
    days = dates(site.day - timedelta(_DAYS - 1), site.day)
    results = {v.day: v for v in on_time.days(viewer.caller(), site.name, days[0], days[-1])}
    if not results:
        st.caption(_NOTHING_YET)
        return
    counts = StatusCounts.of(Counter(result.status for result in results.values()))
    st.markdown(
        f"For {plain(site.name)}, in the last {_DAYS} days {_record(counts, 'working day')}"
    )
    day_strip.show(site.name, days, results)
    label = "Promised against delivered"
    details = st.expander(label, type="compact", key="promised", on_change="rerun")
    if details.open:
        with details:
            rows = [_row(result) for result in reversed(results.values())]
            lists.show(rows, alt=f"{label}, newest day first")
            st.caption(f"Times are {plain(site.name)} time.")
            with st.container(horizontal=True, vertical_alignment="bottom"):
                _download(_month(), [site.name])


def month(shown: SiteFilter, sites: Sequence[str] | None) -> None:
    caller = viewer.caller()
    if not on_time.months(caller):
        more = " Import another scheduler's past runs to fill in earlier days."
        st.info(_NOTHING_YET + (more if caller.is_admin else ""))
        return
    answer = st.empty()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = _month()
        tallies = on_time.tallies(caller, chosen, sites)
        if tallies:
            _download(chosen, sites)
    if not tallies:
        answer.markdown(f"These sites have no verdict in {chosen:%B %Y}.")
        return
    whole = StatusCounts(*map(sum, zip(*tallies.values(), strict=True)))
    causes = on_time.causes(caller, chosen, sites)
    answer.markdown(
        f"For {plain(_whose(shown))}, in {chosen:%B %Y} {_record(whole, 'working morning')}"
        + _causes(sum(causes.values(), Counter()))
    )
    rows = [
        {
            "Site": cells.choice(name, site=name),
            "Promise kept": cells.share(100 * counts.kept // counts.days),
            "Working days": counts.days,
            **{status.label(field): count for field, count in counts._asdict().items()},
            "Main cause": _main_cause(causes.get(name)),
        }
        for name, counts in tallies.items()
    ]
    lists.show(
        rows,
        alt=f"On-time days in {chosen:%B %Y} for {shown.label}, worst first",
        sortable=list(rows[0]),
    )
    if whole.late:
        _late_days(chosen, sites, whole.late)


def _whose(shown: SiteFilter) -> str:
    if shown.region:
        return f"the sites in {shown.region}"
    return "your sites" if shown.own else "all sites"


def _causes(days: Counter[DayCause]) -> str:
    lines = [f"\n- {CAUSE_WORDS[cause]}: **{count:,}**" for cause, count in days.most_common()]
    return "".join(["\n\nThe late and partial days, by cause:", *lines]) if lines else ""


def _main_cause(days: Counter[DayCause] | None) -> str:
    return CAUSE_WORDS[days.most_common(1)[0][0]] if days else ""


def _late_days(month: date, sites: Sequence[str] | None, count: int) -> None:
    st.subheader("Late days", anchor=False)
    rows = on_time.late_days(viewer.caller(), month, sites, _MAX_LATE_DAYS)
    lists.show(
        [
            {
                "Site": cells.choice(result.site, site=result.site, day=result.day),
                "Day": day_strip.short(result.day),
                "Why": result.explanation.sentence if result.explanation else "",
            }
            for result in rows
        ],
        alt="Each late day with its cause, newest first",
    )
    if count > len(rows):
        st.caption(f"The latest {len(rows)} of {count:,}. The monthly report has them all.")


def _record(counts: StatusCounts, unit: str) -> str:
    said = f"the data came as promised on **{counts.kept:,} of {counted(counts.days, unit)}**."
    if counts.partial:
        said += f" On {counts.partial:,} of those the plan promised only part of yesterday."
    return said


def _month() -> date:
    months = on_time.months(viewer.caller())
    # Early in a month, the report that people come for is the last one's.
    is_early = months[1:] and viewer.today() - months[0] < timedelta(days=7)
    month: date = st.selectbox(
        "Month",
        months,
        format_func=lambda first: f"{first:%B %Y}",
        width=200,
        **address.choice("month", months, months[1] if is_early else next(iter(months), None)),
    )
    return month


def _download(first: date, sites: Sequence[str] | None) -> None:
    caller = viewer.caller()
    st.download_button(
        "Monthly report (XLSX)",
        lambda: on_time.report(caller, first, sites),
        f"on-time-{first:%Y-%m}.xlsx",
        icon=":material/download:",
        on_click="ignore",
        disabled=sites is not None and not on_time.tallies(caller, first, sites),
    )


def _row(result: OnTimeResult) -> dict[str, object]:
    def clock(instant: datetime | None) -> str:
        return near(instant, result.zone, result.deadline) if instant else ""

    return {
        "Day": cells.choice(day_strip.short(result.day), day=result.day),
        "Verdict": cells.status(result.status),
        "Promised by": clock(result.promised_at),
        "Arrived": clock(result.arrived_at),
        "Promised through": clock(result.promised_through),
        "There at the deadline": clock(result.data_through),
    }
