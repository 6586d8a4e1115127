"""The Deliveries tab: what each slice was sent, what is waiting, and a delivery's buttons.

A delivery is an extract step that makes packages. A receipt is its state for one slice.
"""

from collections.abc import Mapping
from datetime import datetime

import streamlit as st

from core.model.definitions import Definitions, Place
from core.model.fields import Frozen
from core.model.sources import Slice
from core.model.steps import ExtractStep
from core.services import definitions, deliveries, extracts, jobs, removal
from core.services.deliveries import Package, Receipt
from core.text import counted, listed
from core.timing import dates
from pages.extracts import delivery_forms, labels
from pages.widgets import cells, clicks, error_words, forms, lists, navigation, pager, viewer
from pages.widgets.text import errors_shown, plain


def show(offered: extracts.Choices) -> None:
    receipts = deliveries.receipts(viewer.caller())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(_answer(receipts, offered.slices), width="stretch")
        if receipts:
            st.button("Refresh", icon=":material/refresh:", type="tertiary")
        if st.button("Set up a delivery", icon=":material/add:"):
            delivery_forms.set_up(offered)
    if not receipts:
        return
    lists.show(
        [
            {
                "Slice": labels.slice_name(each.slice, offered.slices),
                "Delivery": each.step,
                "State": _state(each),
                "Last sent": f"No. {each.last_sent.sequence}" if each.last_sent else "",
                "Sent at": _time(each.last_sent.sent_at if each.last_sent else None),
                "To": each.to or "",
            }
            for each in receipts
        ],
        searchable=True,
        page_size=10,
        alt="Each slice's deliveries, with those that are waiting first",
    )
    by_key = {f"{each.step}/{each.slice}": each for each in receipts}
    chosen = st.selectbox(
        "Receipts of",
        by_key,
        format_func=lambda key: (
            f"{labels.slice_name(by_key[key].slice, offered.slices)}: {by_key[key].step}"
        ),
        key="receipts",
        width=420,
    )
    _detail(by_key[chosen], offered)


def _answer(receipts: list[Receipt], slices: Mapping[str, Slice]) -> str:
    if not receipts:
        return "No delivery is set up. A delivery sends each tenant their own rows, on a schedule."
    if waiting := [each for each in receipts if each.waiting]:
        count = sum(each.waiting for each in waiting)
        names = listed(dict.fromkeys(labels.slice_name(each.slice, slices) for each in waiting))
        verb = "is" if count == 1 else "are"
        return f"**{counted(count, 'package')} {verb} waiting**, for {plain(names)}."
    return "No package is waiting to be sent."


def _state(receipt: Receipt) -> cells.Cell:
    if receipt.waiting:
        return cells.status("waiting", f"{receipt.waiting:,} waiting")
    if not receipt.sequence:
        return cells.status("not_run", "Not run yet")
    if not receipt.to:
        return cells.status("kept", "Kept here")
    if receipt.last_sent and receipt.last_sent.sent_to == receipt.to:
        return cells.status("delivered", "Sent")
    return cells.status("waiting", "Not sent yet")


def _detail(receipt: Receipt, offered: extracts.Choices) -> None:
    """One slice's packages from one delivery, under the buttons that act on them."""
    caller = viewer.caller()
    if receipt.error:
        retry = f" The next try is at {_time(receipt.retry_at)}." if receipt.retry_at else ""
        error = error_words.in_page_words(receipt.error)
        st.warning(f"Waiting since {_time(receipt.waiting_since)}.{retry}\n\n{plain(error)}")
    found = pager.page(
        "receipts",
        (receipt.step, receipt.slice),
        lambda before, limit: deliveries.history(
            caller, receipt.series, receipt.slice, before, limit
        ),
        size=10,
    )
    _buttons(receipt, found, offered)
    if not found:
        st.info("There are no packages yet. They are made when the delivery's job runs.")
        return
    lists.show(
        [
            {
                "No.": str(each.sequence),
                "Holds": labels.package_contents(each.window_start, each.window_end),
                "Rows": sum(each.rows.values()),
                "Deleted": each.deleted,
                "Made": _time(each.created_at),
                "Sent": _sent(each),
                "To": each.sent_to or "",
            }
            for each in found
        ],
        alt="This slice's packages, newest first, and when each was sent",
    )
    pager.buttons("receipts")


def _sent(package: Package) -> str:
    """When the package was sent, or else why it was not."""
    if package.waiting_since:
        return "Waiting"
    return _time(package.sent_at) or package.error or ""


def _buttons(receipt: Receipt, found: list[Package], offered: extracts.Choices) -> None:
    caller, name = viewer.caller(), receipt.step
    defined = definitions.current(caller)
    job = _job_of(name, defined)
    with st.container(horizontal=True):
        is_run = st.button(
            "Run now",
            icon=":material/play_arrow:",
            disabled=job is None,
            help=f"Runs the job {plain(job)}, for every slice." if job else "No job runs it.",
        )
        if st.button("Resend", icon=":material/replay:", disabled=not (found and receipt.to)):
            _resend(found)
        if st.button("Start again from full", disabled=not receipt.sequence):
            _start_again(receipt, labels.slice_name(receipt.slice, offered.slices))
        if receipt.slice in defined.slices and st.button("Change this slice's destination"):
            delivery_forms.slice_destination(receipt.slice, defined.slices[receipt.slice])
        if st.button("Edit the delivery", type="tertiary"):
            delivery_forms.edit(offered, name, defined.steps_of(ExtractStep)[name])
        if st.button("Remove the delivery", type="tertiary"):
            opened: dict[Place, Frozen] = {("steps", name): defined.steps[name]}
            forms.confirm_removal(
                name,
                lambda dry_run, seen: removal.remove(viewer.caller(), opened, dry_run, seen),
                "It stops for every slice. Packages that are waiting are not sent.",
            )
    if is_run and job:
        with errors_shown():
            run = jobs.start(caller, job, token=clicks.token(f"deliver {name}"))
            st.success(f"Run {run.id} of {plain(job)} is queued. Refresh to see its packages.")
            navigation.run_link(run.id)


def _job_of(step: str, defined: Definitions) -> str | None:
    """The job for Run now: of those that run the step, the one with the fewest steps."""
    steps = {name: defined.steps_for(job.targets) for name, job in defined.jobs.items()}
    running = [name for name in steps if step in steps[name]]
    return min(running, key=lambda name: len(steps[name]), default=None)


@forms.dialog("Resend a package")
def _resend(form: forms.Form[None], found: list[Package]) -> None:
    names = {each.id: f"No. {each.sequence}, made {_time(each.created_at)}" for each in found}
    waiting = [each.id for each in found if each.waiting_since]
    first = list(names).index(waiting[-1]) if waiting else 0  # the oldest that is waiting
    id = form.field(st.selectbox)("Package", names, first, format_func=names.__getitem__)
    st.caption("A running engine sends it within seconds. With none, the job's next run does.")
    if form.button("Resend", type="primary"):
        with form.saving():
            form.say_when_done(deliveries.resend(viewer.caller(), id))


@forms.dialog("Start again from full")
def _start_again(form: forms.Form[None], receipt: Receipt, name: str) -> None:
    st.markdown(
        f"The next package of **{plain(receipt.step)}** for **{plain(name)}** will hold every row, "
        "and replace the recipient's tables. It is made when the job next runs."
    )
    if form.button("Start again", type="primary"):
        with form.saving("The next package will be full."):
            deliveries.start_again(viewer.caller(), receipt.series, receipt.slice)


def _time(instant: datetime | None) -> str:
    return dates.show(instant, viewer.zone()) if instant else ""
