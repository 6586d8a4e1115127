"""Accepting a shortfall, withdrawing that, and the list of those accepted."""

from datetime import date, timedelta

import streamlit as st

from core.planning.acceptance import Acceptance
from core.services import shortfalls
from core.services.shortfalls import AcceptanceStatus
from core.timing.durations import about
from core.timing.zones import local
from pages.map.promises import SiteDay, missing
from pages.widgets import cells, forms, lists, viewer
from pages.widgets.forms import Form
from pages.widgets.plan_days import full_date
from pages.widgets.text import plain

_USUAL_TERM = timedelta(days=90)


def show() -> None:
    found = shortfalls.statuses(viewer.caller())
    whose = "" if viewer.caller().is_admin else " of your own"
    if not found:
        st.caption(
            f"No shortfall is accepted. To accept one, click a partial site{whose} on the map. "
            "It then shows as accepted until it expires or grows."
        )
        return
    lists.show(
        [
            {
                "Site": each.acceptance.site,
                "Status": _state(each),
                "Up to": about(each.acceptance.shortfall),
                "Owner": each.acceptance.owner,
                "Reason": each.acceptance.reason,
                "From": full_date(each.acceptance.since),
                "Until": full_date(each.acceptance.until),
            }
            for each in found
        ],
        alt="Accepted shortfalls, the soonest to expire first",
    )
    st.caption(f"Dates are each site's own. To change or withdraw one{whose}, find it on the map.")


def controls(name: str, found: SiteDay, day: date) -> None:
    caller = viewer.caller()
    latest = next((s for s in shortfalls.statuses(caller) if s.acceptance.site == name), None)
    in_force = latest is not None and not latest.has_ended
    if shown := found.acceptance or (latest.acceptance if latest and in_force else None):
        text = (
            f"**{plain(shown.owner)}** accepted up to {about(shown.shortfall)} from "
            f"{full_date(shown.since)} to {full_date(shown.until)}.  \n"
            f"Reason: {plain(shown.reason)}"
        )
        if latest and latest.acceptance == shown and latest.outgrown_on:
            text += f"\n\nIt reopens on {full_date(latest.outgrown_on)}, when more is missing."
        st.info(text)
    if not caller.owns_site(name):
        return
    with st.container(horizontal=True):
        label = "Renew acceptance" if found.acceptance else "Accept this shortfall"
        if found.promise.shortfall and st.button(label):
            _accept(
                name, found, day, next(iter(shortfalls.acceptances(caller).get(name, ())), None)
            )
        if latest and in_force and st.button("Withdraw acceptance"):
            _withdraw(latest.acceptance)


@forms.dialog("Accept a shortfall")
def _accept(
    form: Form[None], name: str, found: SiteDay, day: date, latest: Acceptance | None
) -> None:
    caller, old = viewer.caller(), found.acceptance
    today = local(caller.workspace.now(), found.site.zone).date()
    text = f"Accept up to **{missing(found.promise)}** a day for {plain(name)}, from today."
    if latest and latest.until >= today:
        text += f" This replaces the {about(latest.shortfall)} that is accepted now."
    st.markdown(f"{text} It reopens if it grows.")
    most = shortfalls.MAX_CHARACTERS
    owner = form.field(st.text_input)("Owner", old.owner if old else caller.name, max_chars=most)
    reason = form.field(st.text_input)("Reason", old.reason if old else "", max_chars=most)
    usual = max(max(today, day) + _USUAL_TERM, old.until if old else today)
    until = form.field(st.date_input)("Last day", usual, format="YYYY-MM-DD", required=True)
    if form.button("Accept", type="primary"):
        with form.saving(f"Accepted the shortfall of {name}."):
            seen = found.promise.shortfall, latest
            shortfalls.accept(caller, name, day, owner=owner, reason=reason, until=until, seen=seen)


@forms.dialog("Withdraw the acceptance?", live=True)
def _withdraw(form: Form[None], seen: Acceptance) -> None:
    st.markdown(
        f"The shortfall of **{plain(seen.site)}** is open again from today. "
        "Earlier days stay accepted."
    )
    if form.button("Yes, withdraw", type="primary"):
        with form.saving(f"Withdrew the acceptance of {seen.site}."):
            shortfalls.withdraw(viewer.caller(), seen.site, seen)


def _state(latest: AcceptanceStatus) -> cells.Cell:
    if latest.has_ended:
        return cells.status("ended")
    if latest.outgrown_on == latest.today:
        return cells.status("partial", "Reopened: it has grown")
    if latest.outgrown_on:
        return cells.status("accepted", f"Accepted; reopens on {full_date(latest.outgrown_on)}")
    return cells.status("accepted")
