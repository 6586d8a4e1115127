"""The Slices section. A slice is one tenant's share of the rows, and gets its own packages.

Slices are typed into a grid, or found among the values of a dataset's slice column.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from core.geo.zone_names import zone_choices
from core.model.definitions import Definitions
from core.services import connections, definitions
from core.sources.profiling import SliceCounts
from core.text import counted, listed
from pages.widgets import forms, navigation, viewer
from pages.widgets.text import errors_shown, plain


def section() -> None:
    known = definitions.current(viewer.caller())
    if known.slices:
        st.markdown(
            f"**{counted(len(known.slices), 'slice')}.** Each gets packages of its own, "
            "with local times in its zone, for the super users of its sites."
        )
    else:
        st.markdown(
            "**No slices yet, so one package holds every row.** "
            "If your tenants share tables, give each a slice, and it gets only its own rows."
        )
    if said := st.session_state.pop("slices_saved", None):
        st.success(said)
        navigation.page_link(
            "extracts", "Make a package on the Extracts page", ":material/package_2:"
        )
    if known.slices:
        _editor(known)
        _discovery(known)
    else:  # finding them is the quicker way to start
        _discovery(known)
        _editor(known)


def _editor(known: Definitions) -> None:
    form = forms.on_page("slices", known.slices)
    rows = [(id, each.name, each.zone, list(each.sites)) for id, each in form.stored.items()]
    zones = zone_choices(*(each.zone for each in form.stored.values()))
    if not rows:
        st.markdown("Slices can also be typed in:")
    edited = form.grid(
        pd.DataFrame(rows, columns=["id", "name", "zone", "sites"], dtype=object),
        num_rows="dynamic",
        hide_index=True,
        placeholder="",
        column_config={
            # Not `required`: the editor would then leave such a row out in silence.
            "id": st.column_config.TextColumn("Id", help="As the slice column has it."),
            "name": st.column_config.TextColumn("Name"),
            "zone": st.column_config.SelectboxColumn("Zone", options=zones, default="UTC"),
            "sites": st.column_config.MultiselectColumn("Sites", options=list(known.sites)),
        },
    )
    st.caption("Type in the last row to add a slice. Tick a row and press Delete to remove it.")
    with st.container(horizontal=True):
        is_saving = form.button("Save slices", type="primary" if known.slices else "secondary")
        form.discard_button()
    if is_saving:
        with form.saving():
            after = [_entry(row) for row in edited.to_dict("records")]
            changes = connections.save_slices(viewer.caller(), form.stored, after, form.confirmed)
            said = f"Saved {counted(len(changes), 'change')}." if changes else "Nothing to change."
            form.keep["slices_saved"] = said


def _entry(row: Mapping[Any, Any]) -> tuple[str, dict[str, Any]]:
    """A row of the grid as a slice's id and fields. The grid gives None or NaN for no value."""
    id, name, zone = (
        row[key].strip() if isinstance(row[key], str) else "" for key in ("id", "name", "zone")
    )
    sites = tuple(row["sites"]) if pd.api.types.is_list_like(row["sites"]) else ()
    return id, {"name": name or None, "zone": zone or "UTC", "sites": sites}


def _discovery(known: Definitions) -> None:
    """The button that reads a dataset's slice column, and the ids that it found."""
    sliced = [name for name, dataset in known.datasets.items() if dataset.slice_column]
    if not sliced:
        st.caption("Once a dataset has a slice column, its ids can be found for you.")
        return
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            dataset = st.selectbox("Find the slices in a dataset", sliced, width=320)
            is_asked = st.button("Find slices", type="secondary" if known.slices else "primary")
        if is_asked:
            st.session_state.pop("slices_found", None)
            with errors_shown(), st.spinner("Reading its slice column"):
                found = connections.discover_slices(viewer.caller(), dataset)
                st.session_state["slices_found"] = {dataset: found}
        found_by_dataset = st.session_state.get("slices_found", {})
        if dataset in found_by_dataset:
            _offer_new_slices(found_by_dataset[dataset], known)


def _offer_new_slices(found: SliceCounts, known: Definitions) -> None:
    if not found.is_complete:
        st.info("The source was slow, so only part of it was read. It may hold more slices.")
    if empty := found.rows.get(""):
        st.warning(
            f"The slice column is empty in {counted(empty, 'row')}, which no package will hold."
        )
    new = sorted((id for id in found.rows if id and id not in known.slices), key=_numeric_order)
    if padded := [id for id in new if id != id.strip()]:
        named = listed((f"'{id}'" for id in padded), 10)
        st.warning(f"An id with a space at either end cannot be a slice: {plain(named)}.")
    new = [id for id in new if id not in padded]
    if not new:
        st.markdown("It holds no slice that is not declared already.")
        return
    st.markdown(f"**{counted(len(new), 'slice')} found** that no package goes to yet.")
    form = forms.on_page(f"found slices {hash(tuple(new))}", None)
    chosen = form.grid(
        pd.DataFrame([{"Add": True, "Id": id, "Rows": found.rows[id]} for id in new]),
        disabled=["Id", "Rows"],
        column_config={"Rows": st.column_config.NumberColumn(format="localized")},
        hide_index=True,
        width=480,
    )
    ids = list(chosen["Id"][chosen["Add"]])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        zone = form.field(st.selectbox)("Their zone", zone_choices(), width=320)
        is_adding = form.button(
            f"Add {counted(len(ids), 'slice')}", type="primary", disabled=not ids
        )
    if is_adding:
        with form.saving():
            added = [(id, {"zone": zone}) for id in ids]
            connections.save_slices(viewer.caller(), {}, added, form.confirmed)
            form.keep |= {
                "slices_saved": f"Added {counted(len(ids), 'slice')}.",
                "slices_found": {},
            }


def _numeric_order(id: str) -> tuple[int, str]:
    """A sort key that puts 9 before 10. Ids that are not numbers come first."""
    return (len(id) if id.isdigit() else 0, id)
