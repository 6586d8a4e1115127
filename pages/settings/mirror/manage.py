"""Changing a mirror's options, and removing the mirror."""

from collections.abc import Collection
from functools import partial

import streamlit as st

from core.model.definitions import Definitions
from core.model.mirror import MirrorOptions
from core.model.sources import Connection
from core.model.validation import merged
from core.services import definitions, mirror, removal
from pages.settings.fields import ask_source
from pages.widgets import forms, viewer
from pages.widgets.forms import Form


def buttons(name: str, known: Definitions) -> None:
    """Shown once the connection is mirrored. Remove works even if the source is unreachable."""
    connection = known.connections[name]
    if not (connection.mirror or (name in known.jobs and known.loaded_datasets(name))):
        return
    if st.button("Options for new tables", type="tertiary", icon=":material/tune:"):
        _options(name, connection)
    if st.button("Remove this mirror", type="tertiary", icon=":material/delete:"):
        forms.confirm_removal(
            f"the mirror of {name}",
            partial(_remove, name),
            "The connection stays, and the source is not touched.",
        )


def _remove(name: str, dry_run: bool, confirmed: Collection[str]) -> list[str]:
    return removal.remove_mirror(viewer.caller(), name, dry_run, confirmed)


@forms.dialog("Options for new tables", width="medium")
def _options(form: Form[None], name: str, connection: Connection) -> None:
    old = connection.mirror or MirrorOptions()
    tables = ask_source(mirror.look, name).survey.tables.values()
    columns = sorted({column for table in tables for column in table.columns})
    st.markdown("These hold for tables that you add later. For a loaded table, edit its dataset.")

    def choices(*stored: str | None) -> list[str]:
        return list(dict.fromkeys([*filter(None, stored), *columns]))

    form.start_at("Slice column", old.slice_column)
    given = {
        "slice_column": form.field(st.selectbox)(
            "Slice column", choices(old.slice_column), None, placeholder="No tenants"
        ),
        "exclude": form.field(st.multiselect, "exclude")(
            "Columns to leave out", choices(*old.exclude), old.exclude, placeholder="None"
        ),
        "cursor": form.field(st.multiselect, "cursor")(
            "Cursor columns", choices(*old.cursor), old.cursor, placeholder="Suggested by name"
        ),
        "views": form.field(st.checkbox)("Offer new views too", old.views),
    }
    if form.button("Save", type="primary"):
        with form.saving("Saved the options."):
            options = {key: value for key, value in merged(old, given).items() if value}
            definitions.edit(
                viewer.caller(),
                ("connections", name),
                connection,
                {"mirror": options or None},
                confirmed=form.confirmed,
            )
