"""Managing accounts and API tokens."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256

from sqlmodel import Session, col, delete, func, select

from core.errors import InputError, NotFoundError, StaleError, check_confirmed, unknown
from core.model.definitions import named
from core.model.roles import Grants, Role, account_name
from core.services import dependents
from core.services.access import Caller, for_admins, for_users
from core.store import accounts, passwords
from core.store.accounts import Account, Purpose, SignInAttempt
from core.store.accounts import Credential as Credential
from core.store.database import by_id
from core.text import counted

MAX_TOKEN_DAYS = 3650


@dataclass(frozen=True)
class AccountSummary:
    name: str
    grants: Grants
    has_password: bool
    sessions: int
    tokens: int
    version: str  # changes whenever the account does


@for_admins
def everyone(caller: Caller) -> list[AccountSummary]:
    with caller.workspace.store.read() as session:
        group = (col(Credential.account), col(Credential.purpose))
        live = select(*group, func.count()).where(Credential.expires_at > caller.workspace.now())
        counts = {(name, purpose): n for name, purpose, n in session.exec(live.group_by(*group))}
        return [
            AccountSummary(
                each.name,
                Grants.model_validate(each, from_attributes=True),
                each.password_hash is not None,
                counts.get((each.name, Purpose.SESSION), 0),
                counts.get((each.name, Purpose.TOKEN), 0),
                _version(each),
            )
            for each in session.exec(select(Account).order_by(Account.name))
        ]


@for_admins
def add(
    caller: Caller, name: str, grants: Grants, password: str | None, *, must_sign_in: bool = False
) -> None:
    """Add an account. One with no password can still use single sign-on and API tokens."""
    name = account_name(name)
    if must_sign_in and password is None:
        if not caller.workspace.definitions().sso.issuer:
            raise InputError("Give a password. There is no single sign-on to use instead.")
        if "@" not in name:
            raise InputError("Give a password, or for single sign-on an email address as the name.")
    password_hash = None if password is None else passwords.hashed(password)
    with caller.workspace.store.write() as session:
        _check_sites(caller, session, grants)
        if session.get(Account, name):
            raise InputError(f"There is already an account '{name}'.")
        # Removing an account clears its name, but a catch-up that was running then may have
        # committed since. The new account must not inherit that series, or any request.
        dependents.of_account(caller, session, name)
        _unlock(session, name)
        session.add(Account(name=name, password_hash=password_hash, **grants.model_dump()))
        caller.audit(session, "add account", name, **grants.written())


@for_admins
def update(
    caller: Caller,
    name: str,
    grants: Grants | None = None,
    password: str | None = None,
    *,
    revoke_tokens: bool = False,
    version: str | None = None,
) -> None:
    """Replace an account's grants, password or both. Its open pages and tokens follow at once.

    `revoke_tokens` applies only together with a new password.
    """
    password_hash = None if password is None else passwords.hashed(password)
    with caller.workspace.store.write() as session:
        account = _account(session, name, version)
        before = Grants.model_validate(account, from_attributes=True)
        if grants and grants != before:
            _check_sites(caller, session, grants)
            if grants.role is not Role.ADMIN:
                _keep_an_admin(session, account)
            account.sqlmodel_update(grants.model_dump())
            details = {"before": before.written(), "after": grants.written()}
            caller.audit(session, "change account", account.name, **details)
        if password_hash:
            _set_password(caller, session, account, password_hash)
            if revoke_tokens:
                for token in _tokens(caller, session, account.name):
                    _revoke(caller, session, token)


@for_admins
def remove(
    caller: Caller,
    name: str,
    dry_run: bool = False,
    confirmed: Collection[str] | None = None,
    *,
    version: str | None = None,
) -> list[str]:
    """Remove an account. Returns sentences that describe the effects."""
    with caller.workspace.store.write() as session:
        account = _account(session, name, version)
        _keep_an_admin(session, account)
        effects = []
        if account.name == caller.name:
            effects.append("You are signed out, as it is your own.")
        if live := _tokens(caller, session, account.name):
            effects.append(f"Its {counted(len(live), 'API token')} will stop working.")
        effects += dependents.of_account(caller, session, account.name)
        if dry_run:
            session.rollback()
            return effects
        check_confirmed(effects, confirmed)
        session.delete(account)
        caller.audit(session, "remove account", account.name)
        return effects


@for_users
def change_own_password(caller: Caller, current: str, new: str) -> None:
    with caller.workspace.store.read() as session:
        stored = _account(session, caller.name).password_hash
    if not passwords.matches(stored, current):
        raise InputError("The current password is not right.")
    password_hash = passwords.hashed(new)
    with caller.workspace.store.write() as session:
        _set_password(caller, session, _account(session, caller.name), password_hash)


@for_admins
def end_sessions(caller: Caller, name: str) -> None:
    with caller.workspace.store.write() as session:
        accounts.revoke(session, Purpose.SESSION, _account(session, name).name)
        caller.audit(session, "end sessions", name)


@for_admins
def tokens(caller: Caller) -> list[Credential]:
    with caller.workspace.store.read() as session:
        return _tokens(caller, session, None)


@for_admins
def add_token(caller: Caller, name: str, label: str = "", days: int = 365) -> str:
    """Create a token that acts as the account. It is returned once, and never shown again."""
    with caller.workspace.store.write() as session:
        owner, now = _account(session, name).name, caller.workspace.now()
        caller.audit(session, "add token", owner, label=label, days=days)
        return accounts.issue(session, Purpose.TOKEN, owner, now, _lifetime(days), label)


@for_admins
def change_token(
    caller: Caller,
    token_id: int,
    label: str | None = None,
    days: int | None = None,
    *,
    opened: Credential | None = None,
) -> None:
    """Change a token's label, or how many days from now it lasts. Its secret stays the same."""
    with caller.workspace.store.write() as session:
        token, now = _token(session, token_id), caller.workspace.now()
        if token.expires_at <= now:  # whoever still has its secret must not get it back
            raise InputError(f"Token {token_id} has expired. Make a new one.")
        if opened and (opened.label, opened.expires_at) != (token.label, token.expires_at):
            raise StaleError(f"Token {token_id}")
        if label is not None:
            token.label = label
        if days is not None:
            token.expires_at = now + _lifetime(days)
        caller.audit(session, "change token", str(token.account), label=token.label, days=days)


@for_admins
def revoke_token(caller: Caller, token_id: int) -> None:
    with caller.workspace.store.write() as session:
        _revoke(caller, session, _token(session, token_id))


def _token(session: Session, token_id: int) -> Credential:
    token = by_id(session, Credential, token_id)
    if token is None or token.purpose is not Purpose.TOKEN:
        raise NotFoundError(f"There is no token {token_id}.")
    return token


def _lifetime(days: int) -> timedelta:
    if not 1 <= days <= MAX_TOKEN_DAYS:
        raise InputError(f"A token lasts from 1 to {MAX_TOKEN_DAYS:,} days.")
    return timedelta(days)


def _tokens(caller: Caller, session: Session, name: str | None) -> list[Credential]:
    live = select(Credential).where(
        Credential.purpose == Purpose.TOKEN, Credential.expires_at > caller.workspace.now()
    )
    own = live if name is None else live.where(Credential.account == name)
    return list(session.exec(own.order_by(col(Credential.id))))


def _revoke(caller: Caller, session: Session, token: Credential) -> None:
    session.delete(token)
    caller.audit(session, "revoke token", str(token.account), label=token.label)


def _account(session: Session, name: str, version: str | None = None) -> Account:
    account = session.get(Account, name.strip().lower())
    if version and (account is None or _version(account) != version):
        raise StaleError(f"The account '{name}'")
    if account is None:
        raise unknown("account", name, session.exec(select(Account.name)))
    return account


def _version(account: Account) -> str:
    grants = Grants.model_validate(account, from_attributes=True)
    return sha256(f"{grants!r} {account.password_hash}".encode()).hexdigest()


def _set_password(caller: Caller, session: Session, account: Account, password_hash: str) -> None:
    account.password_hash = password_hash
    accounts.revoke(session, Purpose.SESSION, account.name)
    _unlock(session, account.name)
    caller.audit(session, "set password", account.name)


def _unlock(session: Session, name: str) -> None:
    """Forget failed sign-ins under this name, since they were guesses at an earlier password."""
    session.exec(delete(SignInAttempt).where(col(SignInAttempt.name) == name))


def _keep_an_admin(session: Session, leaving: Account) -> None:
    if leaving.role is Role.ADMIN and accounts.admin_count(session) == 1:
        raise InputError(f"'{leaving.name}' is the only admin. Add another first.")


def _check_sites(caller: Caller, session: Session, grants: Grants) -> None:
    sites = caller.workspace.definitions(session).sites
    for site in grants.sites:
        named("site", sites, site)
    for region in grants.regions:
        named("region", {site.region: site for site in sites.values()}, region)
