"""The Slices section. A slice is one tenant's share of the rows, and gets its own packages.

Slices are typed into a form, or found among the values of a dataset's slice column.
"""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from core.errors import InputError
from core.geo.zone_names import zone_choices
from core.model.definitions import Definitions, Place
from core.model.sources import Slice
from core.services import connections, definitions
from core.sources.profiling import SliceCounts
from core.text import counted, listed
from pages.widgets import cells, forms, lists, navigation, viewer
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
        _declared(known)
        _discovery(known)
    else:  # finding them is the quicker way to start
        _discovery(known)
        _declared(known)


def _declared(known: Definitions) -> None:
    """The list of slices. A click on a row opens its form."""
    if st.button("Add a slice", icon=":material/add:"):
        _add(known)
    ticked = lists.show(
        [
            {
                "Id": cells.choice(id, slice=id),
                "Name": each.name,
                "Zone": each.zone,
                "Sites": each.sites,
            }
            for id, each in known.slices.items()
        ],
        alt="Every slice, with its zone and sites",
        # With other slices it is another list, so a tick never passes to a later one with that id.
        key=f"slices {list(known.slices)}",
        searchable=True,
        page_size=25,
        ticked=[],
        on_link=lambda query: st.session_state.update(slice_to_edit=query["slice"]),
    )
    if (opened := st.session_state.pop("slice_to_edit", None)) in known.slices:
        _edit(known, opened)
    if known.slices:
        st.caption("Click a slice to change it.")
        label = f"Remove {counted(len(ticked), 'slice')}" if ticked else "Tick slices to remove"
        if st.button(label, disabled=not ticked, icon=":material/delete:"):
            _remove({id: known.slices[id] for id in ticked})


@forms.dialog("Add a slice", live=True)
def _add(form: forms.Form[None], known: Definitions) -> None:
    id = form.field(st.text_input)("Id", help="As the slice column has it.").strip()
    fields = _fields(form, known, Slice())
    if form.button("Save", type="primary"):
        with form.saving(f"Added slice {id}.", about="id"):
            if not id:
                raise InputError("Give the id that this tenant's rows have in the slice column.")
            if id in known.slices:
                raise InputError(f"There is already a slice '{id}'.")
            connections.save_slices(viewer.caller(), {}, [(id, fields)], form.confirmed)


@forms.dialog("Change a slice", live=True)
def _edit(form: forms.Form[None], known: Definitions, id: str) -> None:
    st.markdown(f"Slice **{plain(id)}**")
    stored = known.slices[id]
    fields = _fields(form, known, stored)
    if form.button("Save", type="primary"):
        with form.saving(f"Saved slice {id}."):
            connections.save_slices(viewer.caller(), {id: stored}, [(id, fields)], form.confirmed)


def _fields(form: forms.Form[None], known: Definitions, stored: Slice) -> dict[str, Any]:
    zones = zone_choices(stored.zone)
    name = form.field(st.text_input)("Name", stored.name or "", placeholder="Optional")
    zone = form.field(st.selectbox)(
        "Zone", zones, zones.index(stored.zone), help="For the local times in its packages."
    )
    sites = form.field(st.multiselect)(
        "Sites", known.sites, stored.sites, help="Their super users may request its packages."
    )
    return {"name": name.strip() or None, "zone": zone, "sites": tuple(sites)}


def _remove(chosen: Mapping[str, Slice]) -> None:
    opened: dict[Place, Slice] = {("slices", id): each for id, each in chosen.items()}
    forms.confirm_removal(
        f"{'slices' if len(chosen) > 1 else 'slice'} {listed(chosen, 10)}",
        lambda dry_run, seen: definitions.remove(viewer.caller(), opened, dry_run, seen),
    )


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
    ids = lists.show(
        [{"Id": id, "Rows": found.rows[id]} for id in new],
        alt="The slices that were found, with their rows",
        key=form.key("found"),
        searchable=True,
        page_size=25,
        ticked=new,
    )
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
