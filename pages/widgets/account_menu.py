"""The account menu in the sidebar: signing out, and changing a password."""

import json
from urllib.parse import urlencode, urlsplit

import streamlit as st

from core.demo import sample
from core.errors import InputError
from core.services import accounts, sessions
from core.services.access import Caller
from core.web import server
from pages.widgets import forms, status, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_MENU, _SIGNED_OUT, _PASSWORD_CHANGED = "account_menu", "signed_out", "password_changed"


def show(caller: Caller) -> None:
    with st.popover(
        plain(caller.name), icon=":material/person:", width="stretch", key=_MENU, on_change="rerun"
    ):
        st.caption(status.word(str(caller.role)))
        if st.button("Sign out", icon=":material/logout:", width="stretch"):
            sessions.sign_out(
                caller.workspace, st.context.cookies.get(server.cookie_name(caller.workspace))
            )
            st.session_state[_SIGNED_OUT] = True
            st.rerun()
        is_changing = st.button(
            "Change password",
            icon=":material/key:",
            width="stretch",
            on_click=st.session_state.update,  # on a phone, the open menu would cover the dialog
            args=[{_MENU: False}],
        )
    if is_changing:
        _change_password()


def role_switch() -> None:
    st.sidebar.radio(
        "View the demo as",
        ["Admin", "Super user"],
        captions=["Everything", f"The {sample.SUPER_USERS_SITE} office"],
        key=viewer.DEMO_ROLE,
        bind="query-params",
    )


def leave() -> None:
    """Replace an open page whose session has ended."""
    login = _login_url()
    st.navigation([st.Page(lambda: None, title="Signed out")], position="hidden")
    st.title("Signed out")
    st.markdown(f"Your session has ended. [Sign in]({login}) to carry on.")
    st.html(f"<script>location.replace({json.dumps(login)})</script>", unsafe_allow_javascript=True)


def _login_url() -> str:
    """Return the sign-in URL. It leads back to this page, unless the user signed out."""
    page = urlsplit(st.context.url or "").path.removeprefix(viewer.url("")).strip("/")
    target = f"{page}?{urlencode(st.query_params.to_dict())}".rstrip("?")
    query = {"next": target} if target and not st.session_state.get(_SIGNED_OUT) else {}
    if st.session_state.get(_PASSWORD_CHANGED):
        query["changed"] = "password"
    return viewer.url(f"login?{urlencode(query)}".rstrip("?"))


@forms.dialog("Change password")
def _change_password(form: Form[None]) -> None:
    current = form.field(st.text_input)(
        "Current password", type="password", autocomplete="current-password"
    )
    new = form.secret("New password", is_stored=False, name="password")
    again = form.secret("And again", is_stored=False)
    st.caption("You will be signed out everywhere.")
    if form.button("Change", type="primary"):
        with form.saving():
            if new != again:
                raise InputError("and_again: The two new passwords differ.")
            accounts.change_own_password(viewer.caller(), current, new)
            form.keep[_PASSWORD_CHANGED] = True
