"""Starting the dashboard, with or without the engine."""

import os
import socket
from contextlib import suppress
from typing import Annotated

import typer
import uvicorn

from core.errors import BynineError, InputError
from core.services.access import local_admin
from core.web import server

commands = typer.Typer(rich_markup_mode=None)

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")]


@commands.command()
def demo(port: Port = 8501, no_browser: NoBrowser = False) -> None:
    """Start the dashboard and the engine on a sample workspace."""
    os.environ |= {"BYNINE_DEMO": "1", "BYNINE_PUBLIC_URL": ""}
    with _bound("127.0.0.1", port) as listener:
        typer.echo("Building the sample workspace and running its pipeline...")
        _serve(listener, "127.0.0.1", no_browser)


@commands.command()
def up(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8501,
    no_browser: NoBrowser = False,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Start the dashboard without the engine.")
    ] = False,
    public_url: Annotated[
        str,
        typer.Option(
            envvar="BYNINE_PUBLIC_URL", help="The address that users open, behind a proxy."
        ),
    ] = "",
) -> None:
    """Start the dashboard and the engine."""
    os.environ |= {"BYNINE_PUBLIC_URL": public_url, "BYNINE_NO_WORKER": "1" if no_worker else ""}
    with _bound(host, port) as listener:
        local_admin(create=True).workspace.close()
        _serve(listener, host, no_browser)


def _bound(host: str, port: int) -> socket.socket:
    """Taken first, so that a busy port is reported before any work is done."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Unless the protocol is named, asyncio leaves Nagle's algorithm on: 40 ms on every answer.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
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
    # The app reads its options from here, as it does under `streamlit run`.
    os.environ |= {
        "STREAMLIT_SERVER_ADDRESS": host,
        "STREAMLIT_SERVER_PORT": str(listener.getsockname()[1]),
        "BYNINE_OPEN_BROWSER": "" if no_browser else "1",
    }
    server.check(host)
    config = uvicorn.Config(
        "app:app",
        log_level="warning",
        access_log=False,
        server_header=False,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=3,
    )
    running = uvicorn.Server(config)
    with suppress(KeyboardInterrupt):
        running.run([listener])
    if not running.started:
        raise BynineError("The dashboard did not start.")
