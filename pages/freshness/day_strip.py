"""A site's recent days as a strip of buttons, with an explanation of the chosen day."""

from collections.abc import Mapping, Sequence
from datetime import date

import streamlit as st

from core.freshness.explain import CAUSE_WORDS
from core.freshness.status import SiteStatus
from core.services import on_time
from core.services.on_time import OnTimeResult
from core.timing.dates import parse_date
from pages.widgets import address, status, viewer
from pages.widgets.navigation import run_link
from pages.widgets.text import errors_shown, plain


def show(site: str, days: Sequence[date], results: Mapping[date, OnTimeResult]) -> None:
    late = [day for day, result in results.items() if result.status is SiteStatus.LATE]
    chosen = address.given("day") or (str(max(late)) if late else "")
    tones = "".join(
        f'[class*="st-key-day-{each}-"] {{ --tone: {status.look(each).colour}; }}'
        for each in SiteStatus
    )
    st.html(f"<style>{tones}</style>")
    with st.container(key="day-strip", gap=None):
        for day in days:
            result = results.get(day)
            verdict = status.word(result.status) if result else "No verdict"
            st.button(
                f"{day.day}  \n{status.look(result.status).mark if result else '&nbsp;'}",
                key=f"day-{result.status if result else 'none'}-{day}",
                type="primary" if str(day) == chosen else "secondary",
                help=f"{short(day)}: {verdict}",
                disabled=result is None,
                on_click=address.put,
                args=("day", day),
                width="stretch",
            )
    st.caption(f"From {short(days[0])} to today. Choose a day to see why it went as it did.")
    if chosen:
        with errors_shown():
            _why(site, parse_date(chosen))


def short(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def _why(site: str, day: date) -> None:
    caller = viewer.caller()
    found = on_time.why(caller, site, day)
    cause = f" &nbsp; {CAUSE_WORDS[found.cause]}" if found.cause else ""
    with st.container(border=True, gap="xsmall", key="why"):
        st.markdown(f"**{day:%A} {day.day} {day:%B}** &nbsp; {status.badge(found.status)}{cause}")
        st.markdown(plain(found.sentence))
        if found.error:
            st.code(found.error, language=None, wrap_lines=True)
        if found.run and caller.is_admin:
            run_link(found.run)
