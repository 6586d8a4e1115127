"""Where the warehouse is, and the dialog that changes that."""

import streamlit as st

from core.errors import InputError
from core.model.secrets import MASK
from core.model.sources import DEFAULT_LOCK_TIMEOUT, WarehouseSettings
from core.services import connections, definitions
from core.timing.durations import format_duration
from pages.widgets import forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_BUILT_IN = "A DuckDB file in the workspace"
_AT_A_URL = "PostgreSQL, or another DuckDB file"


def show() -> None:
    """One line that names the warehouse, with a button to change it."""
    caller = viewer.caller()
    settings = definitions.current(caller).warehouse
    place = plain(settings.url) if settings.url else "a DuckDB file in the workspace"
    schema = f", in the schema {plain(settings.schema)}" if settings.schema else ""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"Tables are loaded into **{place}**{schema}.", width="content")
        if st.button(
            "Change the warehouse", icon=":material/database:", disabled=caller.workspace.is_demo
        ):
            _edit(settings)


@forms.dialog("Change the warehouse", width="medium", live=True)
def _edit(form: Form[None], old: WarehouseSettings) -> None:
    kind = form.field(st.radio)("Warehouse", [_BUILT_IN, _AT_A_URL], index=1 if old.url else 0)
    fields: dict[str, str | None] = {"url": None, "schema": None, "lock_timeout": None}
    password = ""
    with st.container():  # so that the button keeps its place as these fields come and go
        if kind == _AT_A_URL:
            fields, password = _server_fields(form, old)
    if form.button("Test and save", type="primary"):
        with form.saving("Saved the warehouse.", doing="Connecting", about="url"):
            if kind == _AT_A_URL and not fields["url"]:
                raise InputError("url: Give the warehouse's URL.")
            connections.save_warehouse(
                viewer.caller(), old, fields, password=password, confirmed=form.confirmed
            )


def _server_fields(form: Form[None], old: WarehouseSettings) -> tuple[dict[str, str | None], str]:
    """Returns the settings by their keys, with None for a default, and the password."""
    if old.url:
        url = form.field(st.text_input)("URL", str(old.url), autocomplete="off")
    else:  # a pasted URL may hold its password
        url = form.secret("URL", is_stored=False, placeholder="postgresql://user:password@host/db")
    st.caption("Or `duckdb:///FILE`, or `env:NAME` to read the URL from the environment.")
    password = form.secret(
        "Password", is_stored=MASK in str(old.url), placeholder="If not in the URL"
    )
    left, right = st.columns(2)
    schema = form.field(left.text_input)(
        "Schema",
        old.schema or "",
        placeholder="The role's own",
        help="On PostgreSQL. By default, the first schema on the role's search path.",
    )
    lock_timeout = form.field(right.text_input)(
        "Lock timeout",
        old.written().get("lock_timeout", ""),
        placeholder=format_duration(DEFAULT_LOCK_TIMEOUT),
        help="On PostgreSQL, how long a step waits for a lock before it fails.",
    )
    typed = {"url": url, "schema": schema, "lock_timeout": lock_timeout}
    return {key: text.strip() or None for key, text in typed.items()}, password
