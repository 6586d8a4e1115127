"""The Indicators page: near-real-time figures, and the age of their data."""

import math
from datetime import datetime, timedelta
from typing import Literal

import streamlit as st

from core.errors import UnconfirmedError
from core.model.definitions import Definitions
from core.model.jobs import Trigger
from core.planning.indicator_jobs import own_jobs
from core.services import definitions, indicators
from core.services.indicators import Indicator, IndicatorValue
from core.text import counted, listed
from core.timing.durations import about, format_duration
from pages.widgets import forms, navigation, pager, status, viewer
from pages.widgets.run_text import trigger_words, when
from pages.widgets.text import plain

_PER_PAGE = 24
_PERIODS = {
    "Last hour": timedelta(hours=1),
    "Last day": timedelta(days=1),
    "Last week": timedelta(weeks=1),
}
_TRIGGERS: dict[str, Literal["every", "delay"]] = {
    "Fixed rate": "every",
    "Delay after each run": "delay",
}
_EXAMPLE = """\
[steps.open_tickets]
layer = "mart"
needs = ["ods_tickets"]
select = "select count(*) as value from ods_tickets where is_open"
indicator = true
"""


def page() -> None:
    st.title("Indicators")
    caller = viewer.caller()
    found = indicators.listing(caller)
    if not found:
        if caller.is_admin:
            st.info(
                "There are no indicators yet. Mark a `select` step as one in your workspace file, "
                "and load it with `bynine apply FILE`."
            )
            st.code(_EXAMPLE, "toml")
        else:
            st.info("There are no indicators yet. An admin can add them.")
        return
    _summary()
    with st.container(horizontal=True, vertical_alignment="center"):
        period = st.segmented_control(
            "Trend",
            _PERIODS,
            default="Last day",
            required=True,
            key="trend",
            label_visibility="collapsed",
            bind="query-params",
        )
        search = (
            st.text_input(
                "Find",
                placeholder="Find an indicator",
                label_visibility="collapsed",
                key="find-indicator",
                bind="query-params",
                width=260,
            )
            if len(found) > 8
            else ""
        )
        if caller.is_admin and st.button("Choose intervals", icon=":material/timer:"):
            _own_job([each.name for each in found], definitions.current(caller))
    _cards(search, _PERIODS[period])


@st.fragment(run_every=5)
def _summary() -> None:
    found = indicators.listing(viewer.caller())
    live, late = (sum(each.state == state for each in found) for state in ("live", "late"))
    if count := late or live:
        share = f"{count:,} of {counted(len(found), 'indicator')} {'is' if count == 1 else 'are'}"
        st.markdown(
            f"**{share} late**, and shown first."
            if late
            else f"**{share} live**, and none is late."
        )
    else:
        st.markdown("**No indicator is live.** One goes live once a job of its own refreshes it.")


@st.fragment(run_every=5)
def _cards(search: str, period: timedelta) -> None:
    caller = viewer.caller()
    part = search.strip().lower().replace(" ", "_")
    found = [each for each in indicators.listing(caller) if part in each.name.lower()]
    if not found:
        st.info("No indicator has that in its name.")
        return
    found.sort(key=lambda each: (each.state != "late", each.state == "no_value"))
    grid, shown = st.grid(4, min_column_width=230), pager.cut("indicators", None, found, _PER_PAGE)
    pager.buttons("indicators")
    trends = indicators.trends(caller, [each.name for each in shown], period)
    for each in shown:
        with grid.container(border=True, height="stretch", gap="xsmall"):
            _card(each, trends[each.name], caller.workspace.now())


def _card(indicator: Indicator, points: list[IndicatorValue], now: datetime) -> None:
    values = [each.value for each in points if each.value is not None]
    latest = points[-1].value if points else None
    change = latest - values[0] if latest is not None and len(values) > 1 else None
    first_at = next((each.at for each in points if each.value is not None), now)
    st.metric(
        plain(status.word(indicator.name)),
        None if latest is None else _figure(latest),
        None if change is None else f"{'+' if change > 0 else ''}{_figure(change)}",
        "blue",  # a neutral colour, since a rise may be good or bad
        delta_arrow="auto" if change else "off",
        delta_description=None if change is None else f"in {about(now - first_at)}",
        chart_data=values if len(values) > 1 else None,
        help=f"Data through {when(indicator.data_through)}" if indicator.data_through else None,
    )
    if indicator.data_through:
        age = f"Data is **{about(now - indicator.data_through)}** old"
    else:
        age = "Its data's age is unknown" if indicator.refreshed_at else "Not refreshed yet"
    how = trigger_words(indicator.trigger) if indicator.trigger else "No job runs it"
    if indicator.job and not indicator.has_own_job:
        how = f"With the job '{indicator.job}'. {how}"
    mark = status.badge(indicator.state) if indicator.state in ("live", "late", "paused") else ""
    cause = f"  \n:small[{plain(indicator.cause)}]" if indicator.cause else ""
    st.markdown(f":small[{age}]  \n{mark} :gray[:small[{plain(how)}]]{cause}")


def _figure(value: float) -> str:
    """Format with two decimals or three digits, or more if it would look like a whole number."""
    if not math.isfinite(value) or value.is_integer():
        return f"{value:,.0f}"
    if abs(value) < 1e-4:
        return f"{value:.3g}"
    fewest = max(2, 2 - math.floor(math.log10(abs(value))))
    places = next((n for n in range(fewest, 7) if round(value, n) != round(value)), fewest)
    text = f"{value:,.{places}f}"
    return text.rstrip("0") if abs(value) < 1 and not text.endswith(".000") else text


@forms.dialog("Give an indicator its own job", live=True)
def _own_job(form: forms.Form[None], names: list[str], opened: Definitions) -> None:
    caller, jobs = viewer.caller(), own_jobs(opened)
    name = form.field(st.selectbox)("Indicator", sorted(names, key=jobs.__contains__))
    steps, job = indicators.upstream(caller, name), jobs.get(name)
    old = opened.jobs[job].trigger if job else Trigger()
    shown = listed((f"`{each}`" for each in steps), 30)
    st.markdown(f"Its job runs {counted(len(steps), 'step')}, and nothing else: {shown}.")
    kind = form.field(st.radio)(
        "Trigger", _TRIGGERS, int(bool(old.delay)), horizontal=True, key=f"kind {name}"
    )
    given = form.field(st.text_input, "trigger")(
        "Interval, such as 30s, 15m or 1h",
        format_duration(old.interval) if old.interval else "2m",
        key=f"interval {name}",
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        is_saved = form.button("Save", type="primary")
        is_removed = job and form.button("Remove its job")
        if job:
            navigation.page_link("jobs", "Open its job", job=job)
    if is_saved:
        with form.saving(f"Saved the job of {name}."):
            indicators.give_job(caller, name, _TRIGGERS[kind], given, opened)
    elif is_removed:
        with form.saving(f"Removed the job {job}."):
            if not form.confirmed:
                raise UnconfirmedError(f"The job '{job}' goes, and no longer refreshes {name}.")
            indicators.remove_job(caller, name, opened, form.confirmed)
