"""The Datasets section: a list of the tables and queries that are read, and a form for one."""

from collections import defaultdict

import streamlit as st

from core.model.definitions import Definitions
from core.model.sources import Dataset
from core.services import definitions
from core.text import counted
from pages.settings import dataset_form, mirror
from pages.tables.actions import verify_button
from pages.widgets import address, cells, lists, navigation, viewer
from pages.widgets.text import errors_shown, plain


def section() -> None:
    known = definitions.current(viewer.caller())
    if not known.connections:
        st.info("A dataset is a table in one of your databases. Add a connection first.")
        navigation.go_to_section("Add a connection", "Connections")
        return
    if not known.datasets:
        st.markdown(
            "**Choose a table to extract.** Its key, cursor and slice column are suggested."
        )
        dataset_form.add(known)
        return

    st.markdown(f"**{counted(len(known.datasets), 'dataset')}.** Choose one to check or change it.")
    new_tables_place = st.container()
    loaded = defaultdict(list)
    for table, dataset in known.loaded_tables.items():
        loaded[dataset].append(table)
    lists.show(
        [_row(name, dataset, loaded[name]) for name, dataset in known.datasets.items()],
        alt="Every dataset",
        lesser=["Connection"],
        sortable=["Dataset", "Connection", "Table"],
        searchable=True,
        page_size=10,
    )
    if (saved := st.session_state.pop("dataset_saved", None)) in known.datasets:
        _next_steps(saved, known)
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    name = controls.selectbox(
        "Dataset",
        known.datasets,
        index=None,
        placeholder="Add a dataset",
        width=360,
        **address.choice("dataset", known.datasets),
    )
    if name and name in known.loaded_tables.values():
        with controls, errors_shown():
            verify_button("Verify its table", name)
    if name is None:
        dataset_form.add(known)
    else:
        dataset_form.edit(name, known.datasets[name])
    with new_tables_place:  # filled last, since a source may be slow to answer
        mirror.new_tables()


def _row(name: str, dataset: Dataset, loaded_into: list[str]) -> lists.Row:
    parent = dataset.parent
    return {
        "Dataset": cells.choice(name, dataset=name),
        "Connection": dataset.connection,
        "Table": dataset.table or "(a query)",
        "Key": ", ".join(dataset.key),
        "Cursor": ", ".join(dataset.cursors),
        "Sliced by": f"Its parent, {parent.dataset}" if parent else dataset.slice_column,
        "Loaded into": [cells.table(each) for each in loaded_into],
    }


def _next_steps(name: str, known: Definitions) -> None:
    needs_slices = known.datasets[name].slice_column and not known.slices
    advice = " No slices are declared yet, so one package would hold every tenant's rows."
    st.success(f"Saved **{plain(name)}**.{advice if needs_slices else ''}")
    with st.container(horizontal=True, vertical_alignment="center"):
        if needs_slices:
            navigation.go_to_section("Next: find its slices", "Slices")
        navigation.page_link(
            "extracts", "Make a package on the Extracts page", ":material/package_2:", dataset=name
        )
