"""Adding or editing a dataset, with a preview of its rows and any faults of its cursor."""

import re

import streamlit as st

from core.model.definitions import Definitions
from core.model.sources import Dataset
from core.model.validation import merged, validated
from core.services import connections, definitions
from core.sources.profiling import CursorHealth
from core.text import counted
from core.timing.dates import show
from pages.settings import dataset_fields
from pages.settings.fields import ask_source, confirm_removal
from pages.widgets import forms, lists, viewer
from pages.widgets.forms import Form
from pages.widgets.text import errors_shown, plain


def add(known: Definitions) -> None:
    """Choose a table. Its form then opens on a suggested key, cursor and slice column."""
    with st.container(border=True), errors_shown():
        left, right = st.columns([1, 2])
        connection = left.selectbox(
            "Connection", known.connections, key="connection", persist_state="page"
        )
        table = right.selectbox(
            "Table or view",
            ask_source(connections.tables, connection),
            index=None,
            placeholder="Choose a table",
            accept_new_options=True,
            key=f"table_{connection}_{st.session_state.get('datasets_saved')}",
            persist_state="page",
            help="A dataset can also be a query, which is written in the workspace file.",
        )
        if table:
            suggested = _suggested(connection, table)
            form: Form[Dataset | None] = forms.on_page(f"table {connection} {table}", None)
            _form(form, re.sub(r"[^\w-]+", "_", table)[:63], suggested)


def edit(name: str, dataset: Dataset) -> None:
    form: Form[Dataset | None] = forms.on_page(f"dataset {name}", dataset)
    with st.container(border=True):
        if dataset.query:
            st.caption("Its query can be changed only in the workspace file.")
            st.code(dataset.query, language="sql")
        with errors_shown():
            _form(form, name, form.stored or dataset)
    if st.button("Remove this dataset", type="tertiary", icon=":material/delete:"):
        confirm_removal(
            ("datasets", name), dataset, "The source is not touched.", with_dependents=True
        )


def _suggested(connection: str, table: str) -> Dataset:
    bare = Dataset(connection=connection, table=table)
    found = ask_source(connections.outline, bare)
    suggestions = {
        "key": found.key,
        "cursor": found.cursor,
        "slice_column": found.slice_column,
        "types": found.types,
        "columns": tuple(found.columns) if found.is_partial else None,
    }
    return bare.model_copy(update=suggestions)


def _form(form: Form[Dataset | None], name: str, dataset: Dataset) -> None:
    source = {"connection": dataset.connection, "table": dataset.table, "query": dataset.query}
    columns = ask_source(connections.column_names, validated(Dataset, source))
    parents = _possible_parents(name if form.stored else None, dataset.connection)
    given = source | dataset_fields.show(form, dataset, columns, parents)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if form.stored is None:
            name = form.field(st.text_input)("Name", name, width=280).strip()
        is_saving = form.button("Save dataset", type="primary")
        form.discard_button()
    if is_saving:
        with form.saving():
            dataset_fields.check(given)
            caller = viewer.caller()
            connections.save_dataset(caller, name, form.stored, given, confirmed=form.confirmed)
            form.keep |= {"dataset_saved": name, "datasets_saved": form.key("")}
        return  # the save was refused, and the preview would only repeat its error

    with form.errors_shown():
        dataset_fields.check(given)
        _preview(validated(Dataset, merged(form.stored, given)))


def _preview(draft: Dataset) -> None:
    rows = ask_source(connections.preview, draft)
    findings = st.container()
    st.caption(f"The first {counted(len(rows), 'row')}" if rows else "It has no rows yet.")
    lists.show_sample(rows, alt="The dataset's first rows")
    if draft.cursors:
        with findings:
            _cursor_findings(
                " or ".join(draft.cursors), ask_source(connections.cursor_health, draft)
            )


def _possible_parents(child: str | None, connection: str) -> dict[str, Dataset]:
    """The datasets that `child` could take its slice from. A new dataset has no name yet."""
    known = definitions.current(viewer.caller()).datasets
    stored = known.get(child or "")

    def would_loop(parent: Dataset) -> bool:
        return any(each is stored for each in (parent, *parent.ancestors(known)))

    return {
        name: each
        for name, each in known.items()
        if each.connection == connection and each.key and each.slice_column and not would_loop(each)
    }


def _cursor_findings(cursor: str, health: CursorHealth) -> None:
    name, at_least = f"**{plain(cursor)}**", "" if health.is_complete else "at least "
    if health.is_counter:
        st.info(
            f"{name} is a counter, so it allows no dated deltas, and catch-ups do not need it. "
            "If it is a time since 1970, give it the type epoch."
        )
        return
    if health.index_statement:
        st.warning(
            f"No index starts with {name}, so every dated delta reads the whole table. "
            "This adds one:"
        )
        st.code(health.index_statement, language="sql")
    if health.empty:
        st.warning(
            f"{name} is empty in {at_least}{counted(health.empty, 'row')}. "
            "Catch-ups take such rows, but no dated delta holds them. "
            "Add a column to fall back on, such as the time of creation."
        )
    if health.latest:
        st.warning(
            f"{name} is in the future in {at_least}{counted(health.future, 'row')}, up to "
            f"{plain(show(health.latest, 'UTC'))}. If that is only hours ahead, the connection's "
            "zone is probably wrong. Catch-ups take such rows; dated deltas wait for their day."
        )
    if not health.is_complete:
        st.info("The source was slow, so only part of it was checked for empty and future cursors.")
    elif not (health.index_statement or health.empty or health.future):
        st.success(f"{name} has no empty or future values.")
