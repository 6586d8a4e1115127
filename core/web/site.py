"""The workspace that this server process serves."""

from functools import cache

from core.store.workspace import Workspace


@cache
def workspace() -> Workspace:
    return Workspace.open()
