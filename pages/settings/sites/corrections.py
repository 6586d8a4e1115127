"""Correcting or leaving out a site list's bad rows on the page, so that no new file is needed."""

import streamlit as st

from core.importers.sites import SiteImport
from pages.widgets.forms import Form
from pages.widgets.text import plain

_MAX_ROWS = 10

# By row number, the cells that replace the file's. None leaves the row out.
Corrections = dict[int, dict[str, str] | None]


def of_file(form: Form[None], file_id: str) -> Corrections:
    """Row numbers belong to one file, so another file starts with no corrections."""
    found: Corrections = st.session_state.setdefault(form.key(f"corrections {file_id}"), {})
    return found


def show(form: Form[None], parsed: SiteImport, file_id: str) -> None:
    """Fields for the rows that have a problem, and for those that were corrected already."""
    corrections = of_file(form, file_id)
    waiting = {problem.row for problem in parsed.problems} - corrections.keys()
    rows = sorted([*corrections, *sorted(waiting)[:_MAX_ROWS]])
    if not rows:
        return
    st.markdown("Correct a row here, or leave it out. Your file is not changed.")
    for row in rows:
        with st.container(horizontal=True, vertical_alignment="bottom", key=f"correct-{row}"):
            _row(form, f"{file_id} {row}", row, parsed.cells[row], corrections)
    if len(waiting) > _MAX_ROWS:
        st.caption("More rows appear here as you correct these.")


def _row(
    form: Form[None], prefix: str, row: int, cells: dict[str, str], corrections: Corrections
) -> None:
    """One row's fields. `prefix` starts each field's key, and is unique to the file and row."""

    def note_change() -> None:
        state = st.session_state
        typed = {column: state[form.key(f"{prefix} {column}")] for column in cells}
        corrections[row] = None if state[form.key(f"{prefix} leave out")] else typed

    is_left_out = corrections.get(row, cells) is None
    st.markdown(f"**Row {row}**", width=64)
    for column, text in cells.items():
        form.field(st.text_input, f"{prefix} {column}")(
            plain(column.capitalize()),
            text,
            key=f"{prefix} {column}",
            on_change=note_change,
            disabled=is_left_out,
            width=150,
        )
    form.field(st.checkbox)("Leave out", key=f"{prefix} leave out", on_change=note_change)
