"""Accounts and API tokens."""

import sys
import warnings
from functools import partial
from getpass import GetPassWarning
from typing import Annotated, Literal

import typer

from core.cli.common import AsJson, Yes, confirming, print_json, print_table
from core.errors import InputError
from core.model.roles import Grants
from core.model.validation import validated
from core.services import accounts
from core.services.access import local_admin
from core.text import counted
from core.timing.dates import show

commands = typer.Typer(rich_markup_mode=None)
users = typer.Typer(no_args_is_help=True, help="Add, list and remove accounts, and set passwords.")
tokens = typer.Typer(no_args_is_help=True, help="Make, list, change and revoke API tokens.")
commands.add_typer(users, name="users")
commands.add_typer(tokens, name="tokens")

FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from stdin.")]


@users.command("add")
def add_user(
    name: str,
    role: Annotated[Literal["admin", "super_user"], typer.Option()],
    site: Annotated[list[str] | None, typer.Option(help="A super user's site.")] = None,
    region: Annotated[list[str] | None, typer.Option(help="Every site of a region.")] = None,
    indicators: Annotated[
        bool, typer.Option("--indicators", help="Let a super user see indicators.")
    ] = False,
    password_stdin: FromStdin = False,
    no_password: Annotated[
        bool, typer.Option("--no-password", help="For single sign-on or tokens alone.")
    ] = False,
) -> None:
    """Add an account."""
    given = {"role": role, "sites": site or (), "regions": region or (), "indicators": indicators}
    grants, admin = validated(Grants, given), local_admin(create=True)
    accounts.add(admin, name, grants, None if no_password else _password(password_stdin))
    typer.echo(f"Added {name}.")


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the accounts."""
    everyone = accounts.everyone(local_admin())
    if as_json:
        print_json([{"name": each.name, **each.grants.model_dump()} for each in everyone])
        return
    print_table(
        ["Name", "Role", "Sites and regions"],
        [(a.name, a.grants.role, ", ".join(a.grants.sites + a.grants.regions)) for a in everyone],
    )


@users.command("password")
def set_password(
    name: str,
    password_stdin: FromStdin = False,
    revoke_tokens: Annotated[
        bool, typer.Option("--revoke-tokens", help="Also revoke its API tokens.")
    ] = False,
) -> None:
    """Set an account's password, and end its sessions."""
    admin = local_admin()
    accounts.update(admin, name, password=_password(password_stdin), revoke_tokens=revoke_tokens)
    typer.echo(f"Set the password of {name}.")
    if kept := [each for each in accounts.tokens(admin) if each.account == name.strip().lower()]:
        typer.echo(f"It keeps {counted(len(kept), 'API token')}: see `bynine tokens list`.")


@users.command("remove")
def remove_user(name: str, yes: Yes = False) -> None:
    """Remove an account, with its sessions and tokens, and stop its requests."""
    effects = confirming(partial(accounts.remove, local_admin(), name, False), ask=not yes)
    typer.echo("\n".join([f"Removed {name}.", *effects]))


@tokens.command("add")
def add_token(
    account: str,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    days: Annotated[int, typer.Option(help="How many days the token lasts.")] = 365,
    as_json: AsJson = False,
) -> None:
    """Print a new token that acts as the account."""
    token = accounts.add_token(local_admin(), account, label, days)
    if as_json:
        print_json({"token": token})
    else:
        typer.echo(token)


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens that work."""
    live = accounts.tokens(local_admin())
    if as_json:
        print_json([t.model_dump(include={"id", "account", "label", "expires_at"}) for t in live])
        return
    print_table(
        ["Id", "Account", "Label", "Expires"],
        [(each.id, each.account, each.label, show(each.expires_at, "UTC")) for each in live],
    )


@tokens.command("change")
def change_token(
    id: int,
    label: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    days: Annotated[int | None, typer.Option(help="How many days from now it lasts.")] = None,
) -> None:
    """Change a token's label or its expiry."""
    if label is None and days is None:
        raise InputError("Give --label or --days.")
    accounts.change_token(local_admin(), id, label, days)
    typer.echo(f"Changed token {id}.")


@tokens.command("revoke")
def revoke_token(id: int) -> None:
    """Stop a token working."""
    accounts.revoke_token(local_admin(), id)
    typer.echo(f"Revoked token {id}.")


def _password(from_stdin: bool) -> str:
    if from_stdin:
        try:
            return sys.stdin.readline().rstrip("\r\n")
        except UnicodeDecodeError:
            raise InputError("The password on standard input is not UTF-8 text.") from None
    try:
        with warnings.catch_warnings(action="error", category=GetPassWarning):
            return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    except GetPassWarning:
        raise InputError(
            "There is no terminal at which to ask for a password. Use --password-stdin."
        ) from None
