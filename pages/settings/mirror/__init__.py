"""The Mirror section, which copies a whole database: connect, tick tables, review and load."""

import streamlit as st

from core.errors import BynineError
from core.services import definitions, jobs, mirror
from core.text import counted, listed
from pages.settings import connections
from pages.settings.fields import ask_source
from pages.settings.mirror import choose, manage, progress, review
from pages.widgets import forms, navigation, viewer
from pages.widgets.text import errors_shown, plain


def section() -> None:
    caller = viewer.caller()
    known = definitions.current(caller)
    if not known.connections:
        connections.first_connection(
            "**Start with the database that you want to mirror.** It is only read."
        )
        return
    st.markdown(
        "**Keep a database's tables in the warehouse,** equal to it at each of the plan's starts."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox(
            "Connection", known.connections, key="connection", persist_state="page", width=360
        )
        manage.buttons(name, known)
    if name in known.jobs and not known.jobs[name].external:
        [status] = jobs.statuses(caller, name)
        if status.current:
            progress.live(status.current.id)
            return
        if status.last:
            progress.result(status.last.id, known)
    with errors_shown():
        source = ask_source(mirror.look, name)
        standing = mirror.standing(caller, source)
        form = forms.on_page(f"mirror {name}", (tuple(source.survey.tables), standing))
        st.header("1\\. Tick the tables", anchor=False)
        if ticked := choose.tables(form, source, standing):
            st.header("2\\. Review and load", anchor=False)
            review.show(form, source, standing, ticked)


def new_tables() -> None:
    """Name the tables that each database has gained since it was mirrored. Datasets shows this."""
    caller = viewer.caller()
    for name in mirror.mirrored(caller):
        try:
            appeared = mirror.standing(caller, ask_source(mirror.look, name)).appeared
        except BynineError as error:
            st.caption(plain(f"{name} could not be asked for new tables. {error}"))
            continue
        if appeared:
            st.info(
                f"**{counted(len(appeared), 'table')} appeared in {plain(name)}** since it was "
                f"mirrored: {plain(listed(appeared, 10))}. Nothing new is copied until you add it."
            )
            navigation.go_to_section("Review them", "Mirror", connection=name)
