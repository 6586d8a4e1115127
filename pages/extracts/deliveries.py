"""Each tenant's receipts, and setting up a delivery."""

from collections.abc import Mapping
from datetime import datetime

import streamlit as st

from core.errors import InputError
from core.model.definitions import Place
from core.model.fields import Frozen
from core.model.sources import Slice
from core.model.steps import ExtractStep
from core.services import definitions, deliveries, extracts
from core.services.deliveries import Package, Receipt
from core.text import counted, listed
from core.timing import dates
from pages.extracts import labels
from pages.widgets import cells, forms, lists, pager, viewer
from pages.widgets.text import plain

_TRIGGERS: dict[str, dict[str, object]] = {
    "With each start of the plan": {"plan": True},
    "Every hour": {"every": "1h"},
    "Only when started by hand": {},
}
_ADDRESSES = "A folder's full path, env:NAME, or a URL: sftp://, s3://, az:// or gs://."


def show(offered: extracts.Choices) -> None:
    receipts = deliveries.receipts(viewer.caller())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(_answer(receipts, offered.slices), width="stretch")
        if receipts:
            st.button("Refresh", icon=":material/refresh:", type="tertiary")
        if st.button("Set up a delivery", icon=":material/add:"):
            _set_up(offered)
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
    caller = viewer.caller()
    if receipt.error:
        retry = f" The next try is at {_time(receipt.retry_at)}." if receipt.retry_at else ""
        st.warning(
            f"Waiting since {_time(receipt.waiting_since)}.{retry}\n\n{plain(receipt.error)}"
        )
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
                "Holds": labels.held(each.window_start, each.window_end),
                "Rows": sum(each.rows.values()),
                "Deleted": each.deleted,
                "Made": _time(each.created_at),
                "Sent": "Waiting"
                if each.waiting_since
                else _time(each.sent_at) or each.error or "",
                "To": each.sent_to or "",
            }
            for each in found
        ],
        alt="This slice's packages, newest first, and when each was sent",
    )
    pager.buttons("receipts")


def _buttons(receipt: Receipt, found: list[Package], offered: extracts.Choices) -> None:
    caller, name = viewer.caller(), receipt.step
    defined = definitions.current(caller)
    with st.container(horizontal=True):
        if st.button("Resend", icon=":material/replay:", disabled=not (found and receipt.to)):
            _resend(found)
        if st.button("Start again from full", disabled=not receipt.sequence):
            _start_again(receipt, labels.slice_name(receipt.slice, offered.slices))
        if receipt.slice in defined.slices and st.button("Change this slice's destination"):
            _destination(receipt.slice, defined.slices[receipt.slice])
        if st.button("Edit the delivery", type="tertiary"):
            _edit(offered, name, defined.steps_of(ExtractStep)[name])
        if st.button("Remove the delivery", type="tertiary"):
            entries: dict[Place, Frozen] = {("steps", name): defined.steps[name]}
            entries |= {
                ("jobs", n): job for n, job in defined.jobs.items() if job.targets == (name,)
            }
            forms.confirm_removal(
                name,
                lambda dry_run, confirmed: definitions.remove(caller, entries, dry_run, confirmed),
                "It stops for every slice, with any job that runs it alone. Packages that are "
                "waiting are not sent.",
            )


@forms.dialog("Resend a package")
def _resend(form: forms.Form[None], found: list[Package]) -> None:
    names = {each.id: f"No. {each.sequence}, made {_time(each.created_at)}" for each in found}
    waiting = [each.id for each in found if each.waiting_since]
    first = list(names).index(waiting[-1]) if waiting else 0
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


@forms.dialog("Change destination")
def _destination(form: forms.Form[None], id: str, stored: Slice) -> None:
    st.markdown(
        f"Where all deliveries go for **{plain(labels.slice_name(id, {id: stored}))}**. "
        "A new destination starts with a full package."
    )
    if stored.to:
        st.caption(f"Now: {plain(stored.to)}")
    to = form.secret("Destination", is_stored=bool(stored.to), help=_ADDRESSES)
    is_saved = form.button("Save", type="primary")
    is_cleared = bool(stored.to) and form.button("Use the delivery's own")
    if is_saved or is_cleared:
        with form.saving("Saved."):
            fields = {"to": None if is_cleared else to or stored.to}
            definitions.edit(
                viewer.caller(), ("slices", id), stored, fields, confirmed=form.confirmed
            )


@forms.dialog("Set up a delivery", width="medium")
def _set_up(form: forms.Form[None], offered: extracts.Choices) -> None:
    name = form.field(st.text_input)(
        "Name", "delivery", help="Of its step, and of its job."
    ).strip()
    step = {"layer": "ods", **_step_fields(form, offered, None)}
    when = form.field(st.selectbox)("When", _TRIGGERS)
    if form.button("Set up", type="primary"):
        given: dict[Place, Mapping[str, object]] = {
            ("steps", name): step,
            ("jobs", name): {"targets": [name], "trigger": _TRIGGERS[when]},
        }
        with form.saving(f"Set up {name}. Its job is on the Jobs page."):
            _check(step)
            definitions.save(
                viewer.caller(), given, expected=dict.fromkeys(given), confirmed=form.confirmed
            )


@forms.dialog("Edit the delivery", width="medium")
def _edit(
    form: forms.Form[None], offered: extracts.Choices, name: str, stored: ExtractStep
) -> None:
    st.markdown(f"**{plain(name)}**, for every slice. A new format or destination starts in full.")
    fields = _step_fields(form, offered, stored)
    if form.button("Save", type="primary"):
        with form.saving(f"Saved {name}."):
            _check(fields)
            definitions.edit(
                viewer.caller(), ("steps", name), stored, fields, confirmed=form.confirmed
            )


def _step_fields(
    form: forms.Form[None], offered: extracts.Choices, stored: ExtractStep | None
) -> dict[str, object]:
    datasets = form.field(st.multiselect)("Datasets", offered.datasets, stored and stored.extract)
    formats, kept = list(labels.FORMATS), stored.to if stored else None
    first = formats.index(stored.format) if stored and stored.format else 0
    format = form.field(st.selectbox)(
        "Format", formats, first, format_func=labels.FORMATS.__getitem__
    )
    to = form.secret(
        "Destination", is_stored=bool(kept), placeholder="s3://bucket/out/{slice}", help=_ADDRESSES
    )
    st.caption(
        f"Now: {plain(kept)}"
        if kept
        else "Each slice gets a folder of its own there. Afterwards you can give a slice another "
        "destination. With none, packages stay here to be downloaded."
    )
    return {"extract": datasets, "format": format, "to": to or kept}


def _check(fields: Mapping[str, object]) -> None:
    if not fields["extract"]:
        raise InputError("Choose a dataset, or several.")


def _time(instant: datetime | None) -> str:
    return dates.show(instant, viewer.zone()) if instant else ""
