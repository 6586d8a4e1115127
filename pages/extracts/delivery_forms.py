"""Setting up a delivery, editing it, and giving one slice a destination of its own."""

from collections.abc import Mapping

import streamlit as st

from core.errors import InputError
from core.model.definitions import Place
from core.model.sources import Slice
from core.model.steps import ExtractStep
from core.services import definitions, extracts
from pages.extracts import destination, labels
from pages.widgets import forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_TRIGGERS: dict[str, dict[str, object]] = {
    "With each start of the plan": {"plan": True},
    "Every hour": {"every": "1h"},
    "Only when started by hand": {},
}
_KEPT_HERE = "None: packages stay here, to be downloaded"


@forms.dialog("Set up a delivery", width="medium", live=True)
def set_up(form: Form[None], offered: extracts.Choices) -> None:
    left, right = st.columns(2)
    name = form.field(left.text_input)("Name", "delivery", help="Of its step and its job.").strip()
    when = form.field(right.selectbox, "trigger")("When", _TRIGGERS)
    contents, to = _step_fields(form, offered, None)
    if _save_and_test_buttons(form, "Set up", to):
        with form.saving(f"Set up {name}. Its job is on the Jobs page."):
            given: dict[Place, Mapping[str, object]] = {
                ("steps", name): {"layer": "ods", **_step(contents, to)},
                ("jobs", name): {"targets": [name], "trigger": _TRIGGERS[when]},
            }
            definitions.save(
                viewer.caller(), given, expected=dict.fromkeys(given), confirmed=form.confirmed
            )


@forms.dialog("Edit the delivery", width="medium", live=True)
def edit(form: Form[None], offered: extracts.Choices, name: str, stored: ExtractStep) -> None:
    st.markdown(
        f"**{plain(name)}**, for every slice. A new format or destination starts with a full "
        "package. To change when it runs, change its job's trigger on the Jobs page."
    )
    contents, to = _step_fields(form, offered, stored)
    if _save_and_test_buttons(form, "Save", to):
        with form.saving(f"Saved {name}."):
            fields = _step(contents, to)
            definitions.edit(
                viewer.caller(), ("steps", name), stored, fields, confirmed=form.confirmed
            )


@forms.dialog("Change destination", width="medium", live=True)
def slice_destination(form: Form[None], id: str, stored: Slice) -> None:
    st.markdown(
        f"Where all deliveries go for **{plain(labels.slice_name(id, {id: stored}))}**. "
        "A new destination starts with a full package."
    )
    to = destination.fields(form, stored.to, "Each delivery's own")
    if _save_and_test_buttons(form, "Save", to, id):
        with form.saving("Saved."):
            fields = {"to": to.destination()}
            definitions.edit(
                viewer.caller(), ("slices", id), stored, fields, confirmed=form.confirmed
            )


def _step_fields(
    form: Form[None], offered: extracts.Choices, stored: ExtractStep | None
) -> tuple[dict[str, object], destination.TypedDestination]:
    """Returns the step's datasets and format by their keys, and its destination as typed."""
    datasets = form.field(st.multiselect, "extract")(
        "Datasets", offered.datasets, stored and stored.extract
    )
    formats = list(labels.FORMATS)
    first = formats.index(stored.format) if stored and stored.format else 0
    format = form.field(st.selectbox)(
        "Format", formats, first, format_func=labels.FORMATS.__getitem__
    )
    with st.container():  # so that the buttons keep their place as these fields come and go
        to = destination.fields(form, stored.to if stored else None, _KEPT_HERE)
    st.caption("Each slice gets a folder of its own. You can give a slice another destination.")
    return {"extract": datasets, "format": format}, to


def _step(contents: dict[str, object], to: destination.TypedDestination) -> dict[str, object]:
    if not contents["extract"]:
        raise InputError("extract: Choose a dataset, or several.")
    return contents | {"to": to.destination()}


def _save_and_test_buttons(
    form: Form[None], label: str, to: destination.TypedDestination, slice_id: str | None = None
) -> bool:
    """Draw the button that saves, with Test beside it. Returns whether the first was pressed."""
    with st.container(horizontal=True):
        is_saved = form.button(label, type="primary")
        is_tested = form.button("Test")
    if is_tested:
        destination.test(form, to, slice_id)
    return is_saved
