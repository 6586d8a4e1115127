"""Importing a list of sites from a file.

The page asks about places that fit several zones, lets bad rows be corrected, and shows what the
import would change before anything is saved.
"""

import streamlit as st

from core.errors import InputError
from core.files.encoding import EncodingError
from core.geo.zone_names import zone_countries
from core.importers.sites import TEMPLATE, SiteImport
from core.model.sites import MAX_SITES
from core.services import sites
from core.text import counted, listed
from pages.settings.sites import corrections, table
from pages.widgets import error_words, forms, lists, viewer
from pages.widgets.forms import Form
from pages.widgets.text import errors_shown, plain

_MAX_QUESTIONS = 30


def show() -> None:
    st.caption(
        "Each row needs a name, and either a zone or a city and country. Sites and values that the "
        f"file leaves out stay as they are. The limit is {MAX_SITES:,} sites."
    )
    form = forms.on_page("site import", None)
    file = st.file_uploader(
        "Site list",
        ["csv", "tsv", "txt", "xlsx", "xls", "ods"],
        key=form.key("file"),
        label_visibility="collapsed",
    )
    st.download_button(
        "Download a template",
        TEMPLATE,
        "sites.csv",
        "text/csv",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )
    if file is not None:
        with errors_shown():
            _review(form, file.getvalue(), file.file_id)


def _review(form: Form[None], content: bytes, file_id: str) -> None:
    caller = viewer.caller()
    # Answers are keyed by place, so they still apply after a corrected file is uploaded.
    answers = st.session_state.setdefault(form.key("answers"), {})
    encoding = (st.session_state.get(form.key(file_id)) or "").strip()
    try:
        corrected = corrections.of_file(form, file_id)
        parsed = sites.preview(caller, content, answers, encoding or None, corrected)
    except EncodingError as error:
        _encoding(form, file_id)
        raise InputError(f"{error} Or give its encoding above.") from None
    except InputError:
        if encoding:
            _encoding(form, file_id)
        raise
    if encoding:
        _encoding(form, file_id)
    with st.container():
        _questions(form, parsed, answers, file_id)
    problems = st.container()  # so that the fields below stay put as problems are mended
    with st.container():
        corrections.show(form, parsed, file_id)
    if parsed.problems:
        rows = len({problem.row for problem in parsed.problems})
        with problems:
            st.error(f"Nothing can be imported yet. Answer for or correct {counted(rows, 'row')}.")
            lists.show(
                [
                    {"Row": p.row, "Site": p.site, "Problem": str(error_words.parsed(p.message))}
                    for p in parsed.problems
                ],
                alt="Every problem in the file, by row",
            )
    changes = _preview(parsed)
    count = counted(changes, "site")
    # The stored sites as they were when the preview was last drawn, which is what the user saw.
    shown = st.session_state.get(form.key("shown"), parsed.definitions.sites)
    st.session_state[form.key("shown")] = parsed.definitions.sites
    if changes and form.button(f"Import {count}", type="primary", disabled=bool(parsed.problems)):
        with form.saving(f"Imported {count}."):
            if any(shown.get(name) != parsed.definitions.sites.get(name) for name in parsed.sites):
                raise InputError("Sites were changed meanwhile. Check the new preview above.")
            sites.save_import(caller, parsed, confirmed=form.confirmed)


def _encoding(form: Form[None], file_id: str) -> None:
    form.field(st.text_input)(
        "Encoding",
        key=file_id,
        placeholder="cp1252",
        help="Such as cp1250 for Polish, cp1254 for Turkish or cp1252 for Western European.",
        width=200,
    )


def _questions(form: Form[None], parsed: SiteImport, answers: dict[str, str], file_id: str) -> None:
    """Ask for the zone of each doubtful place. A new file's fields start from earlier answers."""

    def answer(subject: str) -> None:
        answers.pop(subject, None)
        if zone := st.session_state[form.key(f"{file_id} {subject}")]:
            answers[subject] = zone

    unanswered = {problem.row for problem in parsed.problems}
    questions = list(parsed.questions.values())
    if len(questions) > _MAX_QUESTIONS:
        questions = [each for each in questions if each.rows[0] in unanswered][:_MAX_QUESTIONS]
    for each in questions:
        rows = f"{'Rows' if len(each.rows) > 1 else 'Row'} {listed(map(str, each.rows))}"
        key = f"{file_id} {each.subject}"
        form.start_at(key, answers.get(each.subject))
        form.field(st.selectbox)(
            plain(f"{rows}: {each.doubt} Which zone is meant?"),
            dict.fromkeys([*each.candidates, *sorted(zone_countries())]),
            index=None,
            placeholder="The likeliest zones come first",
            key=key,
            on_change=answer,
            args=(each.subject,),
        )


def _preview_row(parsed: SiteImport, name: str, columns: dict[str, object]) -> dict[str, object]:
    """A site's usual columns, after those that say what the import would do to it."""
    action = "Add"
    if old := parsed.definitions.sites.get(name):
        keys = [key for key, value in parsed.sites[name] if value != getattr(old, key)]
        action = f"Change {listed(map(error_words.label_of, keys), len(keys))}"
    row = {"Site": name, "Import will": action, "Row": parsed.rows[name]} | columns
    if name in parsed.guessed_weeks:
        row["Working week"] = f"{columns['Working week']} (guessed)"
    return row


def _preview(parsed: SiteImport) -> int:
    """Show the good rows, and return how many of them would change anything."""
    current = parsed.definitions
    changed = {name: site for name, site in parsed.sites.items() if site != current.sites.get(name)}
    added = len(changed.keys() - current.sites.keys())
    if changed:
        st.markdown(
            f"The file would **add {counted(added, 'site')}**, **change {len(changed) - added:,}** "
            f"and leave {len(parsed.sites) - len(changed):,} unchanged."
        )
        columns = dict(zip(changed, table.rows(changed, current), strict=True))
        lists.show(
            [_preview_row(parsed, name, columns[name]) for name in changed],
            page_size=20,
            alt="The sites as they would be after the import",
        )
    elif parsed.sites and not parsed.problems:
        st.info("Every site in the file is already as it says. There is nothing to import.")
    if parsed.guessed_weeks & changed.keys():
        st.caption("A guessed week is the country's usual one. To set it, add a Workweek column.")
    if parsed.headings:
        st.caption(
            f"Headings, which give new sites their region: {plain(listed(parsed.headings, 10))}."
        )
    if parsed.ignored_columns:
        st.caption(f"Columns not used: {plain(', '.join(parsed.ignored_columns))}.")
    return len(changed)
