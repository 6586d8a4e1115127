"""The Connections section: add, test, edit and remove the databases that datasets read."""

import streamlit as st

from core.geo.zone_names import zone_choices
from core.model.secrets import MASK
from core.model.sources import DEFAULT_TIMEOUT, Connection
from core.services import connections, definitions
from core.text import counted
from core.timing.durations import format_duration
from pages.settings.fields import confirm_removal
from pages.widgets import forms, navigation, viewer
from pages.widgets.forms import Form
from pages.widgets.text import errors_shown, plain

_EXAMPLES = (
    "`postgresql://user:password@host/db`, `mysql://user:password@host/db`, "
    "`sqlite:////path/to/file.db`, `oracle://…`, `mssql://…`, or SQL Server's own "
    "`Server=…;Database=…`. The password is stored encrypted. "
    "To keep it out of the workspace, give `env:NAME` instead."
)


def section() -> None:
    caller = viewer.caller()
    known = definitions.current(caller)
    is_demo = caller.workspace.is_demo
    if not known.connections and not is_demo:
        first_connection(
            "**Start with the database that you want to extract from.** It is only read."
        )
        return

    st.markdown(f"**{counted(len(known.connections), 'connection')}.** Sources are only ever read.")
    if is_demo:
        st.info("The demo cannot change connections. Run `bynine up` to add your own.")
    tested = st.session_state.pop("connection_tested", {})
    for name, connection in known.connections.items():
        datasets = [each for each, dataset in known.datasets.items() if dataset.connection == name]
        with st.container(border=True):
            _card(name, connection, len(datasets), tested.get(name), is_demo=is_demo)
    if st.button("Add a connection", icon=":material/add:", disabled=is_demo):
        _add()


def first_connection(opening: str) -> None:
    """With no connection yet, the form is on the page, under this sentence, and not in a dialog."""
    st.markdown(opening)
    form = forms.on_page("connection", None)
    with st.container(border=True, width=760), form.saved_by_enter():
        _form(form, "", None)


def _card(
    name: str, connection: Connection, datasets: int, tables: list[str] | None, *, is_demo: bool
) -> None:
    """One connection and its buttons. `tables` is what its test found, if it was just saved."""
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            st.markdown(f"**{plain(name)}**")
            st.caption(
                f"{plain(connection.url)} · times in {plain(connection.zone or 'UTC')} · "
                f"{counted(datasets, 'dataset')}{' · filtered' if connection.filtered else ''}"
            )
        buttons = st.container(horizontal=True, width="content")
        is_testing = buttons.button("Test", key=f"test_{name}")
        if buttons.button("Edit", key=f"edit_{name}", disabled=is_demo):
            _edit(name, connection)
        if buttons.button("Remove", key=f"remove_{name}", disabled=is_demo):
            note = "Its stored password is deleted. The database is not touched."
            confirm_removal(("connections", name), connection, note, with_dependents=True)
    if is_testing:
        with errors_shown(), st.spinner("Connecting"):
            tables = connections.tables(viewer.caller(), name)
    if tables:
        st.success(f"Connected. Tables and views found: {len(tables):,}.")
    elif tables is not None:
        st.warning("Connected, but this user sees no tables. Check the database's name and grants.")
    if tables or not datasets:
        with st.container(horizontal=True):
            navigation.go_to_section("Next: mirror its tables", "Mirror", connection=name)
            navigation.go_to_section("Next: choose a table", "Datasets", connection=name)


@forms.dialog("Add a connection", width="medium")
def _add(form: Form[None]) -> None:
    _form(form, "", None)


@forms.dialog("Edit a connection", width="medium")
def _edit(form: Form[None], name: str, connection: Connection) -> None:
    _form(form, name, connection)


def _form(form: Form[None], name: str, old: Connection | None) -> None:
    text = form.field(st.text_input)
    name = text(
        "Name", name, placeholder="helpdesk", disabled=bool(old), autocomplete="off"
    ).strip()
    if old:
        url = text("URL", str(old.url), autocomplete="off")
    else:  # a pasted URL may hold its password
        url = form.secret("URL", is_stored=False, placeholder="postgresql://user:password@host/db")
    st.caption(_EXAMPLES)
    password = form.secret(
        "Password", is_stored=bool(old and MASK in str(old.url)), placeholder="If not in the URL"
    )
    left, right = st.columns([3, 2])
    zone = old.zone if old else None
    form.start_at("zone", zone)
    zone = form.field(left.selectbox, "zone")(
        "Zone of timestamps that carry none",
        zone_choices(zone or "UTC"),
        index=None,
        key="zone",
        placeholder="Not declared",
        help="The clock that the application writes by, whatever the server's own zone is.",
    )
    timeout = form.field(right.text_input)(
        "Timeout",
        old.written().get("timeout", "") if old else "",
        placeholder=format_duration(DEFAULT_TIMEOUT),
        help="The longest wait for a lock, or for the next rows.",
    )
    stale_after = form.field(st.text_input)(
        "Stale after",
        old.written().get("stale_after", "") if old else "",
        placeholder="auto",
        help="With no new row for this long, such as 36h, its sites are not ready. Or: never.",
    )
    filtered = form.field(st.checkbox)(
        "Filtered: take only what this user is shown",
        bool(old and old.filtered),
        help="Otherwise a read is refused if the server would hide rows from this user, as "
        "row-level security does, or mask values. Rows that it hides are removed from the copy.",
    )
    given = {"timeout": timeout.strip() or None, "stale_after": stale_after.strip() or None}
    with st.container(horizontal=True):
        is_tested = form.button("Test and save", type="primary")
        is_untested = form.button("Save without testing", type="tertiary")
    if is_tested or is_untested:
        doing = "Connecting" if is_tested else "Saving"
        with form.saving(f"Saved {name}.", doing=doing, about="url"):
            tables = connections.save_connection(
                viewer.caller(),
                name,
                old,
                {"url": url, "zone": zone, "filtered": filtered, **given},
                password=password,
                test=is_tested,
                confirmed=form.confirmed,
            )
            form.keep["connection_tested"] = {name: tables}
