"""The fields of the dataset form. A value of None leaves a key at its default."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from core.errors import InputError
from core.model.column_types import PLAIN_TYPES
from core.model.sources import Dataset
from pages.widgets.forms import Form
from pages.widgets.text import plain

_DELETES = {
    "remove": "Remove them",
    "mark": "Mark them, in _deleted_at",
    "keep": "Keep them: the source purges old rows",
}


def show(
    form: Form[Any], dataset: Dataset, present: list[str], parents: Mapping[str, Dataset]
) -> dict[str, Any]:
    """Draw the fields, and return their values by the dataset's keys.

    `present` are the columns that the source has now. `parents` may give the dataset its slice.
    """
    # The dataset's own columns are offered too, since MySQL hides any that the user may not read.
    columns = list(dict.fromkeys([*present, *dataset.named_columns]))
    if gone := [name for name in columns if name not in present and name not in dataset.exclude]:
        st.error(f"The source no longer has {plain(', '.join(gone))}. Choose another column.")
    given = _key_cursor_and_slice(form, dataset, columns, parents)
    is_open = any((dataset.types, dataset.columns, dataset.exclude, dataset.mask))
    with st.expander("Columns: exclude, mask, change type", expanded=is_open):
        given |= _excluded_and_masked(form, dataset, columns)
        given["types"] = _types(form, dataset, columns)
    with st.expander("More options"):
        return given | _options(form, dataset, columns)


def check(given: Mapping[str, Any]) -> None:
    """Refuse a choice that is only half made, which the dataset's own checks would word badly."""
    if given["parent"] and not all(given["parent"]["on"]):
        raise InputError(f"parent: Choose the column that refers to {given['parent']['dataset']}.")
    if given["columns"] == []:
        raise InputError("columns: Choose the columns to read.")


def _key_cursor_and_slice(
    form: Form[Any], dataset: Dataset, columns: list[str], parents: Mapping[str, Dataset]
) -> dict[str, Any]:
    left, middle, right = st.columns(3)
    with left:
        key = form.field(st.multiselect)("Key", columns, dataset.key, placeholder="None")
        st.caption("Rows merge by it." if key else "With none, a table is replaced whole.")
    with middle:
        cursors = form.field(st.multiselect)("Cursor", columns, dataset.cursors, placeholder="None")
        cursor: list[str] | str | None
        if not cursors:
            cursor, meaning = None, "With none, dates cannot be asked for. Catch-ups need none."
        elif len(cursors) == 1:
            cursor, meaning = cursors[0], "When a row last changed."
        else:
            cursor, meaning = cursors, "The first of these that is not empty."
        st.caption(meaning)
    with right:
        sliced_by = _sliced_by(form, dataset, columns, parents)
    return {"key": key, "cursor": cursor} | sliced_by


def _sliced_by(
    form: Form[Any], dataset: Dataset, columns: list[str], parents: Mapping[str, Dataset]
) -> dict[str, Any]:
    """Either a slice column of its own, or a parent dataset and the columns that refer to it."""
    slice_column_place = st.container()  # above the parent's field, though it depends on that
    stored = dataset.parent
    stored_name = stored.dataset if stored else None
    label = "Or take the slice of a parent"
    name = _optional_choice(form, label, list(parents), stored_name) if parents else None
    form.error_place("parent", label)
    if name is None:
        with slice_column_place:
            column = _optional_choice(
                form, "Slice column", columns, None if stored else dataset.slice_column
            )
            st.caption("Whose row it is." if column else "With none, its rows are no tenant's.")
        return {"slice_column": column, "parent": None}
    slice_column_place.selectbox("Slice column", [], placeholder=f"From {name}", disabled=True)
    on = []
    for position, key in enumerate(parents[name].key):
        if stored and stored_name == name:
            likely = list(stored.on[position : position + 1])
        else:
            likely = _likely_references(name, key)
        current = next((each for each in likely if each in columns), None)
        on.append(
            _optional_choice(
                form, f"Column that refers to {plain(f'{name}.{key}')}", columns, current
            )
        )
    return {"slice_column": None, "parent": {"dataset": name, "on": on}}


def _likely_references(parent: str, key: str) -> list[str]:
    """Usual names for a column that refers to the parent's key: order_id for orders.id."""
    names = [f"{parent.removesuffix('s')}_{key}", f"{parent}_{key}"]
    if key != "id":  # a column called id is the child's own key
        names.append(key)
    return names


def _excluded_and_masked(form: Form[Any], dataset: Dataset, columns: list[str]) -> dict[str, Any]:
    def several(key: str, label: str, current: list[str], caption: str) -> list[str]:
        choices = list(dict.fromkeys([*columns, *current]))
        takes_patterns = key == "exclude"
        chosen = form.field(st.multiselect, key)(
            label, choices, current, placeholder="None", accept_new_options=takes_patterns
        )
        st.caption(caption)
        return chosen

    listing = st.container()
    is_listed = form.field(st.checkbox)("List the ones to read instead", bool(dataset.columns))
    with listing:
        # Each list starts as the opposite of the other, so switching exposes no excluded column.
        read = [each for each in columns if dataset.reads(each)]
        only, exclude = None, []
        if is_listed:
            only = several("columns", "Columns to read", read, "New columns are left out too.")
        else:
            unread = list(dataset.exclude) or [each for each in columns if each not in read]
            caption = "Never read. A pattern, such as `*token*`, covers new columns too."
            exclude = several("exclude", "Exclude", unread, caption)
    mask: dict[str, str] = {}
    left, right = st.columns(2)
    for place, kind, caption in (
        (left, "hash", "Equal values get equal hashes, so they still join."),
        (right, "blank", "The column stays, and is empty."),
    ):
        with place:
            current = [name for name, each in dataset.mask.items() if each == kind]
            chosen = several(kind, kind.capitalize(), current, caption)
            if both := [name for name in chosen if name in mask]:
                st.warning(f"Blank takes the place of the hash for {plain(', '.join(both))}.")
            mask |= dict.fromkeys(chosen, kind)
    form.error_place("mask", "Hash and Blank")
    return {"columns": only, "exclude": exclude, "mask": mask}


def _types(form: Form[Any], dataset: Dataset, columns: list[str]) -> dict[str, str]:
    chosen = form.field(st.multiselect, "types")(
        "Read as another type", columns, list(dataset.types), placeholder="None"
    )
    row, types = st.container(horizontal=True), {}
    for column in chosen:
        current = dataset.types.get(column, PLAIN_TYPES[0])
        choices = list(dict.fromkeys([*PLAIN_TYPES, "decimal(20,10)", current]))
        types[column] = form.field(row.selectbox)(
            f"Type of {plain(column)}",
            choices,
            choices.index(current),
            accept_new_options=True,
            width=220,
        )
    return types


def _options(form: Form[Any], dataset: Dataset, columns: list[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}

    def text(key: str, label: str, default: str, caption: str) -> None:
        typed = form.field(st.text_input)(
            label, dataset.written().get(key, ""), placeholder=default
        )
        given[key] = typed.strip() or None
        st.caption(caption)

    left, right = st.columns(2)
    with left:
        given["deletes"] = form.field(st.selectbox, "deletes")(
            "Rows that the source deletes",
            _DELETES,
            list(_DELETES).index(dataset.deletes),
            format_func=_DELETES.__getitem__,
        )
        st.caption("What becomes of them in the warehouse.")
        text("lookback", "Lookback", "15m", "How far back a run between comparisons reads.")
        given["zone_column"] = _optional_choice(form, "Zone column", columns, dataset.zone_column)
        st.caption("Where it is empty, a package gives it the slice's zone.")
    with right:
        text("reconcile", "Reconcile", "always", "Compare every row at most once in, say, 1h.")
        text("stale_after", "Stale after", "As its connection", "Give auto, never or, say, 36h.")
    given["shared"] = form.field(st.checkbox, "shared")(
        "Every slice may have all of it, though it is not sliced", dataset.shared
    )
    given["may_be_empty"] = form.field(st.checkbox)(
        "It is sometimes empty, and may then empty its warehouse table", dataset.may_be_empty
    )
    return given


def _optional_choice(
    form: Form[Any], label: str, choices: list[str], current: str | None
) -> str | None:
    form.start_at(label, current)
    return form.field(st.selectbox)(label, choices, index=None, placeholder="None")
