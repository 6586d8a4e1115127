"""The Ledger tab: a calendar of the GMT days that each slice has been given.

A hole is a range of days that is missing between those. Its Fill button requests them.
"""

from datetime import date, timedelta

import streamlit as st

from core.services import extracts, ledger
from core.services.access import Caller
from core.services.ledger import SliceLedger
from core.text import counted, listed
from core.timing import dates
from core.timing.windows import BEGINNING, Window
from pages.charts import ledger_days
from pages.extracts import labels
from pages.widgets import address, pager, status, viewer
from pages.widgets.text import errors_shown, plain

_PAGE = 20
_RECENT_DAYS = 60


def show(offered: extracts.Choices) -> None:
    caller = viewer.caller()
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    dataset = controls.selectbox(
        "Dataset",
        offered.datasets,
        width=240,
        **address.choice("dataset", offered.datasets, offered.datasets[0]),
    )
    destinations = {each.key: each.label for each in extracts.destinations(caller, dataset)}
    if not destinations:
        st.info(f"Nothing of {plain(dataset)} has been delivered yet. Start with a full extract.")
        return
    destination = controls.selectbox(
        "Delivered to", destinations, format_func=destinations.__getitem__, key="to", width=300
    )
    slices = ledger.by_slice(caller, dataset, destination)
    with_holes = [each for each in slices if each.holes]
    if with_holes:
        _redraw_when_filled(dataset, destination, [each.holes for each in slices])
    with controls:
        days = _period(caller, with_holes)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(_answer(slices, with_holes, offered), width="content")
        if len(with_holes) > 1:
            _fill_button(caller, "Fill all the holes", dataset, destination, None)
    # Slices that need attention come first: with holes, and then with unsent packages.
    slices.sort(key=lambda each: (not each.holes, not each.unsent, not each.windows))
    slices = list(pager.cut("ledger", (dataset, destination), slices, _PAGE))
    pager.buttons("ledger")
    names = [labels.slice_name(each.slice, offered.slices) for each in slices]
    st.plotly_chart(
        ledger_days.figure(names, slices, days, viewer.is_dark()),
        config={"displayModeBar": False},
        alt="The GMT days that each slice has had, with any holes marked",
    )
    for name, each in zip(names, slices, strict=True):
        left, middle, right = st.columns([2, 8, 1], vertical_alignment="center")
        left.markdown(f"**{plain(name)}**")
        middle.markdown(_state_of(each))
        if each.holes:
            with right:
                _fill_button(caller, "Fill", dataset, destination, each.slice)


@st.fragment(run_every=3)
def _redraw_when_filled(dataset: str, destination: str, drawn: list[list[Window]]) -> None:
    """Draws nothing. It reruns the page once the holes differ from those that were `drawn`."""
    with errors_shown():
        if [each.holes for each in ledger.by_slice(viewer.caller(), dataset, destination)] != drawn:
            st.rerun()


def _period(caller: Caller, with_holes: list[SliceLedger]) -> list[date]:
    """Draw the choice of period, and return its days. Each year that has a hole is offered."""
    today = caller.workspace.now().date()
    years = {today.year, today.year - 1}
    years.update(edge.year for each in with_holes for h in each.holes for edge in (h.start, h.end))
    year = st.selectbox(
        "GMT days",
        [0, *sorted(years, reverse=True)],  # 0 stands for the recent days
        format_func=lambda year: str(year) if year else f"The last {_RECENT_DAYS}",
        key="ledger-year",  # with the Planner's key, it would open on the Planner's year
        width=160,
    )
    first = date(year, 1, 1) if year else today - timedelta(_RECENT_DAYS - 1)
    last = date(year, 12, 31) if year else today
    return [first + timedelta(step) for step in range((last - first).days + 1)]


def _answer(
    slices: list[SliceLedger], with_holes: list[SliceLedger], offered: extracts.Choices
) -> str:
    def named(some: list[SliceLedger]) -> str:
        return plain(listed([labels.slice_name(each.slice, offered.slices) for each in some]))

    holes = sum(len(each.holes) for each in with_holes)
    said = (
        f"**{counted(holes, 'hole')}**, in {named(with_holes)}." if with_holes else "**No holes.**"
    )
    if waiting := [each for each in slices if each.unsent]:
        said = (
            f"**Packages are waiting** for {named(waiting)}. {said if with_holes else ''}".strip()
        )
    if never := [each for each in slices if not each.complete_through]:
        said += f" No full extract yet for {named(never)}."
    return said


def _state_of(each: SliceLedger) -> str:
    if not each.windows:
        return ":gray[Never extracted.]"
    if unsent := each.unsent:
        has = f"Delivered to {dates.show(unsent.sent_through, 'GMT')}."
        if unsent.sent_through == BEGINNING:
            has = "Nothing has reached it yet."
        said = f"{status.badge('waiting')} {counted(unsent.waiting, 'package')} not sent. {has}"
    elif each.complete_through:
        said = f"Complete to {dates.show(each.complete_through, 'GMT')}."
    else:
        said = f"Nothing before {dates.show(each.windows[0].start, 'GMT')}."
    if each.holes:
        said += f" :red[Missing: {listed([labels.days(h.start, h.end) for h in each.holes])}.]"
    return said


def _fill_button(
    caller: Caller,
    label: str,
    dataset: str,
    destination: str,
    slice_id: str | None,
) -> None:
    key = f"fill-{(dataset, destination, slice_id)}"
    if st.button(label, type="secondary" if slice_id else "primary", key=key):
        with errors_shown():
            made = ledger.fill_holes(caller, dataset, destination, slice_id)
            verb = "Made" if caller.is_admin else "Sent for approval:"
            st.toast(f"{verb} {counted(len(made), 'request')}. Follow them under Requests.")
