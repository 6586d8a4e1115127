"""The Accounts section: who may sign in, and what each account may see."""

from collections.abc import Collection
from functools import partial

import streamlit as st

from core.errors import InputError
from core.model.definitions import Definitions
from core.model.roles import Grants, Role
from core.services import accounts, definitions
from core.services.accounts import AccountSummary
from core.text import counted, listed
from pages.settings import tokens
from pages.settings.fields import site_choices
from pages.widgets import forms, lists, status, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain


def section() -> None:
    caller = viewer.caller()
    everyone = {each.name: each for each in accounts.everyone(caller)}
    if caller.workspace.is_demo:
        st.info("The demo needs no sign-in. An account here serves only to try the API's tokens.")
    admins = sum(each.grants.role is Role.ADMIN for each in everyone.values())
    st.markdown(
        f"**{counted(admins, 'admin')} and {counted(len(everyone) - admins, 'super user')}.** "
        "A super user sees freshness and coverage, and requests their own sites' slices."
    )
    known = definitions.current(caller)
    has_sso = bool(known.sso.issuer)
    without_slices = [name for name, each in everyone.items() if not _slices(each.grants, known)]
    if without_slices:
        names = plain(listed(without_slices, 10))
        st.warning(
            f"**No slice, so no extracts or packages, for {names}.** A super "
            "user gets the slices that name one of their sites, under Slices."
        )
    if everyone:
        rows = [_row(each, known, has_sso) for each in everyone.values()]
        lists.show(
            rows, alt="Every account", sortable=["Name", "Role"], searchable=True, page_size=20
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if st.button("Add an account", type="primary", icon=":material/person_add:"):
            _add(has_sso)
        name = st.selectbox(
            "Account",
            everyone,
            index=None,
            placeholder="Choose an account",
            label_visibility="collapsed",
            width=200,
            key="account",
        )
        if st.button("Edit", disabled=name is None) and name:
            _edit(everyone[name])
        if st.button("Remove", disabled=name is None) and name:
            remove = partial(_remove, everyone[name])
            forms.confirm_removal(name, remove, "What it did stays in the audit trail.")
    tokens.section(list(everyone))


def _slices(grants: Grants, known: Definitions) -> list[str]:
    """The names of the slices whose rows the account may have."""
    in_regions = (name for name, site in known.sites.items() if site.region in grants.regions)
    sites = {*grants.sites, *in_regions}
    return [
        each.name or id
        for id, each in known.delivered_slices.items()
        if grants.role is Role.ADMIN or sites.intersection(each.sites)
    ]


def _row(account: AccountSummary, known: Definitions, has_sso: bool) -> dict[str, object]:
    grants, is_admin = account.grants, account.grants.role is Role.ADMIN
    without_password = "Single sign-on" if has_sso and "@" in account.name else "API tokens alone"
    return {
        "Name": account.name,
        "Role": status.word(grants.role),
        "Sites and regions": "All" if is_admin else ", ".join(grants.sites + grants.regions),
        "Slices": "All" if is_admin else listed(_slices(grants, known), 5) or "None",
        "Indicators": "Yes" if is_admin or grants.indicators else "No",
        "Signs in with": "Password" if account.has_password else without_password,
        "Sessions": account.sessions,
    }


@forms.dialog("Add an account", live=True)
def _add(form: Form[None], has_sso: bool) -> None:
    name = form.field(st.text_input, "name")(
        "Name or email", help="For single sign-on, their email address.", autocomplete="off"
    )
    hint = "Leave empty for single sign-on" if has_sso else ""
    password = form.secret("Password", is_stored=False, placeholder=hint)
    is_program = form.field(st.checkbox)("It never signs in: it only uses API tokens")
    grants = _grants(form, Grants(role=Role.SUPER_USER))
    if form.button("Add", type="primary"):
        with form.saving(f"Added {name}."):
            if is_program and password:
                raise InputError("password: An account that never signs in has no password.")
            accounts.add(
                viewer.caller(), name, grants, password or None, must_sign_in=not is_program
            )


@forms.dialog("Edit an account", live=True)
def _edit(form: Form[None], account: AccountSummary) -> None:
    caller, name = viewer.caller(), account.name
    st.markdown(f"**{plain(name)}**")
    grants = _grants(form, account.grants)
    password = form.secret("New password", is_stored=True, name="password")
    revoke = bool(account.tokens) and form.field(st.checkbox)(
        f"With a new password, revoke its {counted(account.tokens, 'API token')}", True
    )
    with st.container(horizontal=True):
        is_saving = form.button("Save", type="primary")
        is_signing_out = form.button("Sign out everywhere")
    if is_saving:
        with form.saving(f"Saved {name}."):
            accounts.update(
                caller,
                name,
                grants,
                password or None,
                revoke_tokens=revoke,
                version=account.version,
            )
    if is_signing_out:
        with form.saving(f"Signed {name} out. Nothing else was changed."):
            accounts.end_sessions(caller, name)


def _remove(account: AccountSummary, dry_run: bool, confirmed: Collection[str]) -> list[str]:
    caller = viewer.caller()
    return accounts.remove(caller, account.name, dry_run, confirmed, version=account.version)


def _grants(form: Form[None], start: Grants) -> Grants:
    """Draw the role's fields, and say which slices the chosen sites would give the account."""
    role = form.field(st.radio)(
        "Role", list(Role), list(Role).index(start.role), format_func=status.word, horizontal=True
    )
    with st.container():  # so that the fields below keep their place as these come and go
        if role is Role.ADMIN:
            st.caption("An admin sees and changes everything.")
            return Grants(role=role)
        st.caption(
            "A super user sees every site's status, and can request and download the slices of "
            "these sites:"
        )
        sites, regions = site_choices(form, start.sites, start.regions)
        slices_place = st.empty()
        indicators = form.field(st.checkbox)("May see company-wide indicators", start.indicators)
    grants = Grants(role=role, sites=sites, regions=regions, indicators=indicators)
    if slices := _slices(grants, definitions.current(viewer.caller())):
        slices_place.markdown(f"It gets the slices **{plain(listed(slices, 10))}**.")
    elif sites or regions:
        slices_place.warning(
            "No slice names these sites, so it gets no extracts or packages. Give a slice its "
            "sites under Slices."
        )
    else:
        slices_place.caption("With no site, it gets no extracts or packages.")
    return grants
