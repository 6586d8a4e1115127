"""Starting the dashboard, the engine, or both."""

import os
import socket
from typing import Annotated

import typer

from core.errors import BynineError, InputError

commands = typer.Typer()

Port = Annotated[int, typer.Option(min=1, max=65535)]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")]


@commands.command()
def up(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8501,
    no_browser: NoBrowser = False,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="The dashboard alone.")] = False,
    public_url: Annotated[
        str, typer.Option(envvar="BYNINE_PUBLIC_URL", help="Where users reach it, behind a proxy.")
    ] = "",
) -> None:
    """Start the dashboard and the engine."""
    from core.store.workspace import Workspace
    from core.web import address

    os.environ |= {"BYNINE_PUBLIC_URL": public_url, "BYNINE_NO_WORKER": "1" if no_worker else ""}
    address.public()
    with _bound(host, port) as listener:
        workspace = Workspace.open(create=True)
        if workspace.is_demo and not address.is_loopback(host):
            raise InputError("The demo needs no sign-in, so it listens on loopback only.")
        workspace.close()
        _serve(listener, host, no_browser)


def _bound(host: str, port: int) -> socket.socket:
    """Taken first, so that a busy port is reported before any work is done."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    if os.name != "nt":  # there the option would share a busy port
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from None
    return listener


def _serve(listener: socket.socket, host: str, no_browser: bool) -> None:
    import uvicorn

    os.environ |= {
        "STREAMLIT_SERVER_ADDRESS": host,
        "STREAMLIT_SERVER_PORT": str(listener.getsockname()[1]),
        "BYNINE_OPEN_BROWSER": "" if no_browser else "1",
    }
    config = uvicorn.Config(
        "app:app",
        log_level="warning",
        server_header=False,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    server.run([listener])
    if not server.started:
        raise BynineError("The dashboard did not start.")
