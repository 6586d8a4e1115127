"""Keeping a copy of a workspace from writing to the original's destinations.

The store records which branch of the workspace (see `instance`) writes to each address. A copy
inherits those records, and has a branch of its own, so it can tell which are the original's.
"""

import json
from collections.abc import Collection

from sqlmodel import Session

from core.errors import BynineError
from core.store import key_values
from core.store.workspace import Workspace
from core.text import listed

_OWNERS = "destination_owners"
_ORIGINAL = "original"  # in place of a branch, which an old backup does not have


def claim(workspace: Workspace, addresses: Collection[str], *, take_over: bool) -> None:
    """Record the addresses as this workspace's, or raise if they are those of its original."""
    if not addresses:
        return
    branch = workspace.instance.branch
    with workspace.store.read() as session:
        owners = _owners(session)
    if not take_over and (others := [a for a in addresses if owners.get(a, branch) != branch]):
        raise BynineError(refusal(others))
    if any(owners.get(address) != branch for address in addresses):
        with workspace.store.write() as session:
            owners = _owners(session) | dict.fromkeys(addresses, branch)
            key_values.put(session, _OWNERS, json.dumps(owners))


def leave_to_original(session: Session, addresses: Collection[str]) -> None:
    """Record the addresses as the original's, although it may not have written to them yet."""
    owners = dict.fromkeys(addresses, _ORIGINAL) | _owners(session)
    key_values.put(session, _OWNERS, json.dumps(owners))


def has_records(session: Session) -> bool:
    return bool(_owners(session))


def owns_package_folder(workspace: Workspace) -> bool:
    """False if it is the original's, where a copy would take live files for leftovers."""
    return str(workspace.package_folder) not in of_original(workspace)


def of_original(workspace: Workspace) -> set[str]:
    """The addresses that belong to the workspace which this one is a copy of."""
    with workspace.store.read() as session:
        owners = _owners(session)
    return {address for address, owner in owners.items() if owner != workspace.instance.branch}


def refusal(addresses: Collection[str]) -> str:
    return (
        f"This workspace is a copy of one that writes to {listed(addresses)}, so nothing was "
        "written there. Give this copy another place to write to. Or, if it replaces the "
        "original, stop that one and run with --take-over."
    )


def _owners(session: Session) -> dict[str, str]:
    owners: dict[str, str] = json.loads(key_values.get(session, _OWNERS) or "{}")
    return owners
