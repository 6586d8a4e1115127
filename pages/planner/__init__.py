"""The Planner page: find the best plan for the measured runtimes, or try changes to one."""

from dataclasses import replace

import streamlit as st

from core.model.definitions import Definitions
from core.planning.runtimes import cautions
from core.planning.starts import FIRST_YEAR, LAST_YEAR
from core.services import definitions, planner, shortfalls
from pages.planner import (
    admit,
    adoption,
    compare,
    days,
    draft,
    exports,
    optimise,
    options,
    sites,
    summary,
    trade_off,
)
from pages.planner.plans import Plans
from pages.widgets import viewer
from pages.widgets.text import errors_shown, plain

_VIEWS = {
    "Sites": sites.show,
    "Maps": compare.maps,
    "Execution days": days.show,
    "Starts and budget": trade_off.show,
    "Admit a job": admit.show,
    "Export": exports.show,
}


def page() -> None:
    st.title("Planner")
    caller = viewer.caller()
    whole = definitions.current(caller)
    if not whole.sites:
        st.info(
            f"[Add or import your sites]({viewer.url('settings?section=Sites')}) first. The "
            "Planner then finds the starts that get each one all of yesterday's data by morning."
        )
        adoption.remove_button(whole)
        return

    # The answer is shown first, but depends on the options, so its place is kept for it.
    answer, buttons = st.container(), st.container()
    with st.expander("Change the starts, the budget or the search", icon=":material/tune:"):
        left, right = st.columns([3, 2])
        with right, st.card("Search"):
            search_fields = st.container()
            year, current = _scope(whole)
        with left, st.card("Draft", key="plan-draft", help="Nothing changes until you adopt it."):
            edited = draft.edit(current, errors=buttons)
        with search_fields:
            constraints = options.ask(edited or whole, year, errors=buttons)

    measured = planner.measured_budget(caller)
    if edited is None:
        answer.markdown(summary.answer_without_draft(current, year))
        buttons.button("Discard the draft", on_click=draft.discard)
        return
    acceptances = shortfalls.acceptances(caller)
    plans = Plans(whole, current, edited, year, constraints, acceptances, measured)
    with buttons:
        is_sound = draft.is_sound(edited) and bool(edited.schedules)
    with answer:
        if is_sound:
            _answer(plans)
        else:
            st.markdown(summary.answer_without_draft(current, year))
        if measured:
            st.markdown(plain(" ".join(measured.reasons())))
    with buttons:
        _buttons(plans, is_sound)
        advice = st.empty()  # under the buttons, so that they do not move when it comes
    if is_sound:
        compare.day(plans)
        _views(plans)
    # Last, since the search may take a moment.
    if text := optimise.advice(plans):
        advice.markdown(text)


def _scope(whole: Definitions) -> tuple[int, Definitions]:
    """The year to plan for, and the definitions without any planned sites that are left out."""
    present = {name: site for name, site in whole.sites.items() if not site.planned}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        this_year = viewer.today().year
        year = st.number_input(
            "Year", FIRST_YEAR, LAST_YEAR, this_year, key="year", bind="query-params", width=130
        )
        if len(present) in (0, len(whole.sites)):
            return year, whole
        if st.toggle("Planned sites", value=True, key="planned", bind="query-params"):
            return year, whole
    return year, replace(whole, sites=present)


def _answer(plans: Plans) -> None:
    st.markdown(" ".join([summary.answer(plans), summary.chances(plans)]))
    adoption.warn_if_overtaken(plans)
    optimise.findings(plans)
    for caution in cautions(plans.draft, planner.slow_days(viewer.caller())):
        st.warning(plain(caution), icon=":material/warning:")


def _buttons(plans: Plans, is_sound: bool) -> None:
    """Draw the buttons. The primary one finds a plan or, once there is a draft, adopts it."""
    can_adopt = plans.is_edited and is_sound
    with st.container(horizontal=True, vertical_alignment="center"):
        if can_adopt and st.button("Adopt this draft", type="primary"):
            adoption.confirm(plans)
        optimise.button(plans, is_primary=not can_adopt)
        if plans.is_edited:
            st.button("Discard it", type="tertiary", on_click=draft.discard)
    optimise.search_if_asked(plans)


def _views(plans: Plans) -> None:
    tabs = st.tabs(list(_VIEWS), key="view", on_change="rerun", bind="query-params")
    for tab, show in zip(tabs, _VIEWS.values(), strict=True):
        if tab.open:
            with tab, errors_shown():
                show(plans)
