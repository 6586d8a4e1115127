"""Asking for the best plan, and what was found."""

from dataclasses import replace
from datetime import timedelta

import streamlit as st

from core.model.definitions import Definitions
from core.planning.coverage import year_coverage
from core.planning.gains import gains
from core.planning.optimiser.constraints import Constraints
from core.planning.optimiser.proposal import Proposal
from core.planning.optimiser.search import best_plan, quick_plan
from core.text import counted, listed
from core.timing.durations import about
from pages.planner import draft
from pages.planner.answers import remembered
from pages.planner.plans import Plans
from pages.widgets.text import errors_shown, plain

_FOUND, _CLICKED = "planner-proposal", "planner-find"
_ADVICE_SECONDS = 20
_DAY = timedelta(days=1)


def button(plans: Plans, *, is_primary: bool) -> None:
    """Draw the search button, unless the search would only find the draft again."""
    if _found(plans) and not _offered(plans):
        return
    st.button(
        "Find the best plan",
        key=_CLICKED,
        type="primary" if is_primary else "secondary",
        icon=":material/auto_awesome:",
        disabled=plans.constraints is None,
    )
    if offered := _offered(plans):
        st.checkbox(
            f"Use the measured budget of {about(offered)}",
            _is_measured_by_default(plans),
            key=_choice_key(plans),
            help=f"Otherwise each run is allowed {about(plans.draft.plan.budget)}.",
        )


def search_if_asked(plans: Plans) -> None:
    if not st.session_state.get(_CLICKED) or plans.constraints is None:
        return
    with errors_shown():
        with st.spinner("Searching the year"):
            proposal = best_plan(_with_budget(plans.draft, _budget(plans)), plans.constraints)
        st.session_state[_FOUND] = (plans.question, proposal)
        draft.load(proposal.draft)
        st.rerun()


def findings(plans: Plans) -> None:
    if not (proposal := _found(plans)):
        return
    title = "This draft" if plans.is_edited else "The current plan"
    title += " is the best plan" if proposal.optimal else " is the best that was found"
    title += "" if plans.constraints == Constraints(plans.year) else " under these options"
    starts = counted(len(proposal.draft.schedules), "start")
    budget = about(proposal.draft.plan.budget)
    said = [f"It has {starts} a day, and allows each run {budget}.", _left_out(proposal, plans)]
    (st.success if proposal.serves_everyone and proposal.optimal else st.info)(
        plain(" ".join([*said, *proposal.findings()])),
        title=title,
        icon=":material/verified:" if proposal.optimal else ":material/timer:",
    )


def advice(plans: Plans) -> str:
    """Describe what a better plan would gain, without waiting to be asked."""
    if plans.is_edited or not plans.current.schedules or not (gained := _possible_gains(plans)):
        return ""
    budget = "the measured" if _budget(plans) != plans.current.plan.budget else "the same"
    return f"**There is a better plan.** On {budget} budget, it can {plain(gained)}."


def _possible_gains(plans: Plans) -> str:
    asked = _with_budget(plans.current, _budget(plans))
    if plans.constraints != Constraints(plans.year) or _found(plans) or asked.plan.budget > _DAY:
        return ""

    def search() -> str:
        better = quick_plan(asked, Constraints(plans.year), _ADVICE_SECONDS)
        # Compare both plans on one budget. If runs take longer than the current budget, the current
        # plan's promises would not be kept.
        is_longer = asked.plan.budget > plans.current.plan.budget
        before = year_coverage(asked, plans.year) if is_longer else plans.before
        return gains(before, year_coverage(better, plans.year)) if better else ""

    present = (plans.current.plan, *asked.schedules.items())
    return remembered(("advice", plans.question, asked.plan, present), search)


def _found(plans: Plans) -> Proposal | None:
    """The last proposal, for as long as it is the draft and the question is the same."""
    asked, proposal = st.session_state.get(_FOUND, (None, None))
    is_current = asked == plans.question and draft.same_plan(proposal.draft, plans.draft)
    return proposal if is_current else None


def _offered(plans: Plans) -> timedelta | None:
    """The measured budget, unless the draft has it already."""
    if plans.measured and plans.measured.budget != plans.draft.plan.budget:
        return plans.measured.budget
    return None


def _is_measured_by_default(plans: Plans) -> bool:
    """Use the measured budget by default, unless the user typed another into the draft."""
    return plans.draft.plan.budget == plans.current.plan.budget


def _choice_key(plans: Plans) -> str:
    return f"planner-measured-{plans.draft.plan.budget}"


def _budget(plans: Plans) -> timedelta:
    """The budget that the button would search with."""
    is_chosen = st.session_state.get(_choice_key(plans), _is_measured_by_default(plans))
    return (is_chosen and _offered(plans)) or plans.draft.plan.budget


def _with_budget(definitions: Definitions, budget: timedelta) -> Definitions:
    return replace(definitions, plan=definitions.plan.with_budget(budget))


def _left_out(proposal: Proposal, plans: Plans) -> str:
    if names := [f"{each.site} ({counted(each.days, 'day')})" for each in proposal.left_out]:
        return f"Left out: {listed(names, 5)}."
    every = "site" if len(plans.draft.sites) == len(plans.whole.sites) else "site that is open"
    return f"Every {every} gets every day in full."
