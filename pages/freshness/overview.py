"""The freshness of many sites, with those in most trouble first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache

import streamlit as st

from core.freshness.forecast import Basis
from core.freshness.forecast_words import percent
from core.freshness.sentences import cause_words
from core.freshness.status import JobFreshness, SiteStatus
from core.services import forecast, freshness
from core.services.forecast import SiteForecast
from core.services.freshness import SiteFreshness
from core.text import counted, listed
from core.timing.dates import show as show_time
from core.timing.zones import local
from pages.charts.colours import faded
from pages.freshness import card, site_filter
from pages.freshness.site_filter import SiteFilter
from pages.map import world
from pages.widgets import cells, lists, status, viewer
from pages.widgets.navigation import page_link, run_link
from pages.widgets.text import plain

_MAX_CARDS = 12
_MAX_CAUSES = 4
_SYMBOLS = {
    "late": "triangle-down",
    "at_risk": "triangle-up",
    "partial": "diamond",
    "accepted": "square",
}
_TROUBLE = (SiteStatus.LATE, SiteStatus.AT_RISK, SiteStatus.UNKNOWN)


def show(shown: SiteFilter) -> None:
    card.style()
    _live(shown)


@st.fragment(run_every=site_filter.REFRESH_SECONDS)
def _live(shown: SiteFilter) -> None:
    caller = viewer.caller()
    sites = freshness.sites(caller, region=shown.region, own=shown.own)
    if not sites:
        st.info("Every site here is only planned. A site shows once it is no longer marked so.")
        return
    counts = Counter(each.status for each in sites)
    coming = forecast.sites(caller, region=shown.region, own=shown.own, awaited=True)
    where = f" in {plain(sites[0].site.region)}" if shown.region else ""
    where = " of yours" if shown.own else where
    with st.container(gap="xsmall"):
        st.subheader(_answer(counts, where), anchor=False)
        badges = [
            f":{status.look(s).badge}-badge[{status.label(s)} **{n:,}**]" for s, n in counts.items()
        ]
        clock = plain(show_time(sites[0].freshness.as_of, viewer.zone()))
        st.markdown(f"{' '.join(badges)} &nbsp; :gray[:small[As of {clock}]]")
        if outlook := _outlook(coming):
            st.markdown(outlook)
    if caller.is_admin:
        _causes(sites)
    has_map = caller.is_admin and shown == site_filter.EVERYWHERE
    if has_map:
        with st.container(key="wide-only"):
            _map(sites)
    by_site = {each.site: each for each in coming}
    if len(sites) <= _MAX_CARDS:
        _cards(sites, by_site)
    else:
        _table(sites, by_site)
    if has_map:
        world.credit()


def _answer(counts: Counter[SiteStatus], where: str) -> str:
    def are(count: int) -> str:
        return "is" if count == 1 else "are"

    working = counts.total() - counts[SiteStatus.DAY_OFF]
    late, risky, ready = (
        counts[s] for s in (SiteStatus.LATE, SiteStatus.AT_RISK, SiteStatus.READY)
    )
    if not working:
        return f"It is a day off at every site{where}."
    if late:
        more = f", and {risky:,} more {are(risky)} at risk" if risky else ""
        return f"{counted(late, 'site')}{where} {are(late)} late{more}."
    if risky:
        return f"{counted(risky, 'site')}{where} {are(risky)} at risk of being late."
    if counts[SiteStatus.UNKNOWN] == working:
        return f"No site{where} has a status yet."
    if ready == working:
        return f"Every working site{where} has all of yesterday's data."
    has = "has" if ready == 1 else "have"
    return f"{ready:,} of {counted(working, 'working site')}{where} {has} all of yesterday's data."


def _outlook(coming: Sequence[SiteForecast]) -> str:
    """One sentence on the deadlines that still wait for data. The lowest chance comes first."""
    known = [each for each in coming if each.forecast.chance is not None]
    if not known:
        waiting = next((each for each in coming if each.forecast.decider), None)
        return f"There is no forecast yet. {plain(waiting.reason)}" if waiting else ""
    lowest, doubtful = known[0], [each.site for each in known if each.is_doubtful]
    chance = percent(lowest.forecast.chance or 0)
    unknown = len(coming) - len(known)
    rest = f" There is no forecast for {counted(unknown, 'site')}." if unknown else ""
    if not doubtful:
        every = "every other site" if unknown else "every site"
        return (
            f"**Next deadlines:**{rest} {every.capitalize()} is likely to be on time. "
            f"The lowest chance is {chance}, in {plain(lowest.site)}."
        )
    names = plain(listed(doubtful))
    if lowest.forecast.basis is Basis.MEASURED:
        worst = f"The lowest chance of being on time is {chance}, in {plain(lowest.site)}."
    else:
        worst = f"For {plain(lowest.site)}: {plain(lowest.reason)}"
    return f"**Next deadlines:** {status.RISKY.mark} {names} may be late. {worst}{rest}"


def _causes(sites: Sequence[SiteFreshness]) -> None:
    """List each job that is in trouble once, with the number of sites that wait for it."""
    waiting: dict[tuple[str, str], list[JobFreshness]] = {}
    for each in sites:
        for job in each.freshness.jobs:
            if job.status in _TROUBLE and job.cause:
                waiting.setdefault((job.job, cause_words(job)), []).append(job)
    for (name, words), jobs in list(waiting.items())[:_MAX_CAUSES]:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.markdown(
                f"The job **{plain(name)}** {words}, which affects {counted(len(jobs), 'site')}."
            )
            if jobs[0].run:
                run_link(jobs[0].run)
    if idle := sum(not each.freshness.jobs for each in sites):
        page_link(
            "jobs",
            f"No job serves {counted(idle, 'site')}. Put one on the plan.",
            ":material/account_tree:",
        )


def _map(sites: Sequence[SiteFreshness]) -> None:
    zones: dict[str, world.MapStyle] = {}
    markers = {}
    for each in sites:
        reach = _clock(each.freshness.data_through, each.site.zone)
        markers[each.name] = style = _style(card.shown_status(each), reach)
        zones.setdefault(each.site.zone, style._replace(label="", hover=()))
    dark = viewer.is_dark()
    clicked = world.show(
        {zone: style._replace(colour=faded(style.colour, dark)) for zone, style in zones.items()},
        {each.name: each.site for each in sites},
        markers,
        key="freshness-map",
        alt="World map of each site's freshness",
    )
    if clicked and (
        here := clicked.sites or [s.name for s in sites if s.site.zone == clicked.zone]
    ):
        site_filter.go(SiteFilter(site=here[0]))


def _style(shown: str, reach: str) -> world.MapStyle:
    hover = (status.label(shown), f"Complete to {reach} local time" if reach else "No data yet")
    return world.MapStyle(
        status.word(shown), status.look(shown).colour, hover, _SYMBOLS.get(shown, "circle")
    )


def _cards(sites: Sequence[SiteFreshness], coming: Mapping[str, SiteForecast]) -> None:
    with st.container(key="cards"):
        for each in sites:
            with st.container(gap=None):
                card.small(each, coming.get(each.name))
                label = f"More on {plain(each.name)}"
                if st.button(
                    label, key=f"open {each.name}", type="tertiary", icon=":material/arrow_forward:"
                ):
                    site_filter.go(SiteFilter(site=each.name))


def _table(sites: Sequence[SiteFreshness], coming: Mapping[str, SiteForecast]) -> None:
    lists.show(
        [
            {
                "Site": cells.choice(each.name, site=each.name),
                "Status": cells.status(card.shown_status(each)),
                "Forecast": _forecast(coming.get(each.name)),
                "Complete to": _clock(each.freshness.data_through, each.site.zone),
                "Deadline": _deadline(each),
                "Next data": _this_week(each, each.freshness.next_ready_at),
                "Cause": each.cause,
            }
            for each in sites
        ],
        alt="Every site, most in need first",
        lesser=["Cause"],
    )
    st.caption("Each site's times are on its own clock.")


def _forecast(coming: SiteForecast | None) -> str:
    if coming is None or coming.forecast.chance is None:
        return ""
    mark = f"{status.RISKY.mark} " if coming.is_doubtful else ""
    is_measured = coming.forecast.basis is Basis.MEASURED
    figure = f" ({percent(coming.forecast.chance)})" if is_measured else ""
    return f"{mark}{coming.day:%a}: {coming.outlook.lower()}{figure}"


def _deadline(each: SiteFreshness) -> str:
    is_off = each.status is SiteStatus.DAY_OFF
    return "" if is_off else _this_week(each, each.freshness.promise.deadline)


def _this_week(each: SiteFreshness, instant: datetime | None) -> str:
    """Format a time with only its weekday, or with its date if it is six or more days away."""
    if instant is None or instant - each.freshness.as_of >= timedelta(days=6):
        return _clock(instant, each.site.zone)
    return f"{local(instant, each.site.zone):%a %H:%M}"


@lru_cache(maxsize=2**12)
def _clock(instant: datetime | None, zone: str) -> str:
    if instant is None:
        return ""
    moment = local(instant, zone)
    return f"{moment:%a} {moment.day} {moment:%b %H:%M}"
