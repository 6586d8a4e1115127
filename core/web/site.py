"""The workspace that this server process serves, and what runs beside its pages."""

import hashlib
import os
import threading
import webbrowser
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache

from core.model.roles import Role
from core.services import sessions
from core.services.access import Caller
from core.store.accounts import Purpose
from core.store.workspace import Workspace
from core.web import address


@cache
def workspace() -> Workspace:
    return Workspace.open()


def cookie_name(served: Workspace) -> str:
    """Cookies ignore ports, so two workspaces on one machine need different names."""
    return "bynine_" + hashlib.sha256(str(served.store.url.database).encode()).hexdigest()[:8]


def visitor(cookies: Mapping[str, str]) -> Caller:
    if workspace().is_demo:
        return Caller(workspace(), "demo admin", Role.ADMIN)
    return sessions.identify(workspace(), Purpose.SESSION, cookies.get(cookie_name(workspace())))


@contextmanager
def serving(host: str | None, port: int) -> Iterator[None]:
    """Run the engine for as long as the server is up, and say where to go."""
    with ExitStack() as stack:
        if not os.environ.get("BYNINE_NO_WORKER") and os.path.exists(
            os.path.dirname(__file__) + "/../engine/worker.py"
        ):  # TEMPORARY
            from core.engine import worker

            stack.enter_context(worker.running(workspace()))
        url = address.home_url(host, port)
        print(f"bynine is at {url}", flush=True)
        if not workspace().is_demo and (secret := sessions.begin_setup(workspace())):
            url += f"setup?key={secret}"
            print(f"Create the first admin with this one-time link:\n  {url}", flush=True)
        if os.environ.get("BYNINE_OPEN_BROWSER"):
            # In a thread, as some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        yield
