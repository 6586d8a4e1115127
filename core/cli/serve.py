"""Starting the dashboard."""

import os
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def up(
    host: str = "127.0.0.1",
    port: int = 8501,
    no_browser: Annotated[bool, typer.Option("--no-browser")] = False,
    no_worker: Annotated[bool, typer.Option("--no-worker")] = False,
) -> None:
    """Start the dashboard and the engine."""
    import uvicorn

    from core.store.workspace import Workspace

    Workspace.open(create=True).close()
    os.environ |= {"STREAMLIT_SERVER_PORT": str(port), "BYNINE_NO_WORKER": "1" * no_worker}
    uvicorn.run("app:app", host=host, port=port, log_level="warning")
