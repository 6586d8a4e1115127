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
    # MySQL does not list a column that the user may not read.
    columns = list(dict.fromkeys([*present, *dataset.named_columns]))
    if gone := [name for name in columns[len(present) :] if name not in dataset.exclude]:
        st.error(f"The source no longer has {plain(', '.join(gone))}. Choose another column.")
    given = _roles(form, dataset, columns, parents)
    is_open = any((dataset.types, dataset.columns, dataset.exclude, dataset.mask))
    with st.expander("Columns: exclude, mask, change type", expanded=is_open):
        given |= _hidden(form, dataset, columns)
        given["types"] = _types(form, dataset, columns)
    with st.expander("More options"):
        return given | _options(form, dataset, columns)


def check(given: Mapping[str, Any]) -> None:
    """What is left half done, in the form's own words."""
    if given["parent"] and not all(given["parent"]["on"]):
        raise InputError(f"Choose the column that refers to {given['parent']['dataset']}.")
    if given["columns"] == []:
        raise InputError("Choose the columns to read.")


def _roles(
    form: Form[Any], dataset: Dataset, columns: list[str], parents: Mapping[str, Dataset]
) -> dict[str, Any]:
    left, middle, right = st.columns(3)
    with left:
        key = form.field(st.multiselect)("Key", columns, dataset.key, placeholder="None")
        st.caption("Rows merge by it." if key else "With none, a table is replaced whole.")
    with middle:
        cursors = form.field(st.multiselect)("Cursor", columns, dataset.cursors, placeholder="None")
        meanings = [
            "With none, dates cannot be asked for. Catch-ups need none.",
            "When a row last changed.",
            "The first of these that is not empty.",
        ]
        st.caption(meanings[min(len(cursors), 2)])
    with right:
        sliced_by = _sliced_by(form, dataset, columns, parents)
    return {"key": key, "cursor": cursors if cursors[1:] else next(iter(cursors), None)} | sliced_by


def _sliced_by(
    form: Form[Any], dataset: Dataset, columns: list[str], parents: Mapping[str, Dataset]
) -> dict[str, Any]:
    own, stored = st.container(), dataset.parent
    label, was = "Or take the slice of a parent", stored.dataset if stored else None
    name = _column(form, label, list(parents), was) if parents else None
    form.error_place("parent", label)
    if name is None:
        with own:
            column = _column(
                form, "Slice column", columns, None if stored else dataset.slice_column
            )
            st.caption("Whose row it is." if column else "With none, its rows are no tenant's.")
        return {"slice_column": column, "parent": None}
    own.selectbox("Slice column", [], placeholder=f"From {name}", disabled=True)
    on = []
    for place, key in enumerate(parents[name].key):
        if stored and was == name:
            likely = stored.on[place : place + 1]
        else:
            likely = (f"{name.removesuffix('s')}_{key}", f"{name}_{key}", *[key] * (key != "id"))
        current = next((each for each in likely if each in columns), None)
        on.append(
            _column(form, f"Column that refers to {plain(f'{name}.{key}')}", columns, current)
        )
    return {"slice_column": None, "parent": {"dataset": name, "on": on}}


def _hidden(form: Form[Any], dataset: Dataset, columns: list[str]) -> dict[str, Any]:
    def several(label: str, current: list[str], caption: str, typed: bool = False) -> list[str]:
        choices = list(dict.fromkeys([*columns, *current]))
        chosen = form.field(st.multiselect)(
            label, choices, current, placeholder="None", accept_new_options=typed
        )
        st.caption(caption)
        return chosen

    left, middle, right = st.columns(3)
    with left:
        listing = st.container()
        is_listed = form.field(st.checkbox)("List the ones to read instead", bool(dataset.columns))
    with listing:
        # Either list starts from the other, so that ticking the box shows no hidden column.
        only, exclude, read = None, [], list(filter(dataset.reads, columns))
        if is_listed:
            only = several("Columns to read", read, "New columns are left out too.")
        else:
            unread = list(dataset.exclude) or [each for each in columns if each not in read]
            caption = "Never read. A pattern, such as `*token*`, covers new columns too."
            exclude = several("Exclude", unread, caption, typed=True)
    mask: dict[str, str] = {}
    for place, kind, caption in (
        (middle, "hash", "Equal values get equal hashes, so they still join."),
        (right, "blank", "The column stays, and is empty."),
    ):
        with place:
            current = [name for name, each in dataset.mask.items() if each == kind]
            chosen = several(kind.capitalize(), current, caption)
            if both := [name for name in chosen if name in mask]:
                st.warning(f"Blank takes the place of the hash for {plain(', '.join(both))}.")
            mask |= dict.fromkeys(chosen, kind)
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
        given["zone_column"] = _column(form, "Zone column", columns, dataset.zone_column)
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


def _column(form: Form[Any], label: str, columns: list[str], current: str | None) -> str | None:
    form.start_at(label, current)
    return form.field(st.selectbox)(label, columns, index=None, placeholder="None")
