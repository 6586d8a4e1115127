"""The API tokens, under the Accounts section: make, change and revoke them."""

import streamlit as st

from core.errors import InputError
from core.services import accounts
from core.services.accounts import Credential
from core.timing.dates import show
from pages.widgets import forms, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain


def section(names: list[str]) -> None:
    st.header("API tokens", anchor=False)
    st.caption("A token acts as its account, on the API and on /metrics.")
    tokens = accounts.tokens(viewer.caller())
    # A new token's secret is not stored, so the session keeps it until it has been copied.
    new_id, new_secret = st.session_state.get("new_token", (None, ""))
    if any(each.id == new_id for each in tokens):  # unless it was revoked since
        with st.container(border=True):
            st.success("Copy it now. It is not shown again.")
            st.code(new_secret, language=None, wrap_lines=True)
            st.button("I have copied it", on_click=st.session_state.pop, args=["new_token", None])
    for each in tokens:
        with st.container(horizontal=True, border=True, vertical_alignment="center"):
            st.markdown(
                f"**{plain(each.label or 'No label')}** acts as {plain(each.account)} "
                f"until {show(each.expires_at, viewer.zone())}",
                width="stretch",
            )
            buttons = st.container(horizontal=True, width="content")
            if buttons.button("Change", key=f"change {each.id}"):
                _change(each)
            if buttons.button("Revoke", key=f"revoke {each.id}"):
                _revoke(each.id, f"Token {each.id} ({each.label or 'no label'}) of {each.account}")
    if st.button("Make a token", icon=":material/key:", disabled=not names):
        _add(names)


@forms.dialog("Make a token")
def _add(form: Form[None], names: list[str]) -> None:
    # No account is chosen at first, so that a slip does not make an admin's token.
    name = form.field(st.selectbox, "account")(
        "Acts as", names, None, placeholder="Choose an account"
    )
    label = form.field(st.text_input)("What it is for", placeholder="Prometheus", max_chars=200)
    days = form.field(st.number_input)("Days it lasts", 1, accounts.MAX_TOKEN_DAYS, 365)
    if form.button("Make it", type="primary"):
        with form.saving():
            if name is None:
                raise InputError("account: Choose the account that it acts as.")
            caller = viewer.caller()
            token = accounts.add_token(caller, name, label, days)
            newest = max(each.id for each in accounts.tokens(caller) if each.account == name)
            form.keep["new_token"] = (newest, token)


@forms.dialog("Change a token")
def _change(form: Form[None], token: Credential) -> None:
    st.markdown(
        f"It acts as **{plain(token.account)}** until {show(token.expires_at, viewer.zone())}. "
        "Its secret stays the same."
    )
    label = form.field(st.text_input)("What it is for", token.label, max_chars=200)
    days = form.field(st.number_input)(
        "Days it lasts from now", 1, accounts.MAX_TOKEN_DAYS, None, placeholder="Unchanged"
    )
    if form.button("Save", type="primary"):
        with form.saving("Saved the token."):
            accounts.change_token(viewer.caller(), token.id, label, days, opened=token)


@forms.dialog("Revoke a token")
def _revoke(form: Form[None], id: int, title: str) -> None:
    st.markdown(f"{plain(title)} will stop working at once.")
    if form.button("Revoke it", type="primary"):
        with form.saving("Revoked the token."):
            accounts.revoke_token(viewer.caller(), id)
