"""Adopting the draft, after showing what that changes."""

from collections.abc import Iterator

import streamlit as st

from core.model.definitions import Definitions
from core.model.plan import Schedule
from core.planning.shortfalls import shortfalls
from core.services import definitions, planner
from core.text import counted, listed
from core.timing.durations import about
from pages.planner import draft, summary
from pages.planner.plans import Plans
from pages.widgets import forms, lists, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain


def warn_if_overtaken(plans: Plans) -> None:
    if plans.is_edited and draft.is_overtaken(plans.current):
        st.warning(
            "Another plan was adopted after you began this draft. It is now the current plan, "
            "and adopting the draft would replace it."
        )


@forms.dialog("Adopt this plan?", width="medium", live=True)
def confirm(form: Form[None], plans: Plans) -> None:
    caller = viewer.caller()
    planner.adopt(caller, plans.draft, plans.whole, dry_run=True)
    warn_if_overtaken(plans)
    st.markdown(f"{summary.answer(plans)} {summary.chances(plans)}")
    lists.show(list(_changes(plans.current, plans.draft)), alt="What adopting changes")
    if losers := shortfalls(plans.after, among=plans.before.served.full):
        names = [f"{each.site} ({counted(each.days, 'day')})" for each in losers]
        st.warning(plain(f"Days that are full now would be partial at {listed(names)}."))
    followers = {name: job for name, job in plans.whole.jobs.items() if job.follows_plan}
    if not all(job.external for job in followers.values()):
        st.caption("Jobs follow it from their next start. Runs under way are left to finish.")
    if outside := [name for name, job in followers.items() if job.external]:
        st.caption(plain(f"Another scheduler starts {listed(outside)}. Change the times there."))
    if form.button("Adopt", type="primary"):
        with form.saving("Adopted. It is now the current plan."):
            planner.adopt(caller, plans.draft, plans.whole)


def remove_button(whole: Definitions) -> None:
    """For a workspace with no sites. A plan that a job still follows is not offered for removal."""
    if not whole.schedules or any(job.follows_plan for job in whole.jobs.values()):
        return
    opened = {("schedules", name): schedule for name, schedule in whole.schedules.items()}
    if st.button("Remove the plan", icon=":material/delete:"):
        forms.confirm_removal(
            "the plan",
            lambda dry_run, seen: definitions.remove(viewer.caller(), opened, dry_run, seen),
            "No site or job uses its starts.",
        )


def _changes(current: Definitions, edited: Definitions) -> Iterator[dict[str, str]]:
    def start(schedule: Schedule | None) -> str:
        return f"{schedule}, {schedule.week}" if schedule else "none"

    names = dict.fromkeys([*edited.schedules, *current.schedules])
    old, new = current.plan, edited.plan
    rows = [
        *((n, start(current.schedules.get(n)), start(edited.schedules.get(n))) for n in names),
        ("Budget", about(old.budget), about(new.budget)),
        ("Deadline", f"{old.deadline:%H:%M}", f"{new.deadline:%H:%M}"),
        ("Runs may overlap", "yes" if old.overlap else "no", "yes" if new.overlap else "no"),
    ]
    for what, before, after in rows:
        if before != after:
            yield {"What": what, "Now": before, "After": after}
