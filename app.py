"""The dashboard, as an ASGI app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

import streamlit as st
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from streamlit import net_util

from core.errors import BynineError
from pages.widgets.text import show_error

net_util.get_external_ip = net_util.get_internal_ip = lambda: None
PAGES = {
    "freshness": "Freshness",
    "coverage": "Coverage map",
    "seasons": "Seasons",
    "planner": "Planner",
    "extracts": "Extracts",
    "jobs": "Jobs",
    "indicators": "Indicators",
    "history": "Run history",
    "settings": "Settings",
}


def main() -> None:
    st.set_page_config(page_icon="🕘", layout="wide")
    pages = [
        st.Page(
            lambda name=name: import_module(f"pages.{name}").page(),
            title=title,
            url_path=name,
            default=name == "freshness",
        )
        for name, title in PAGES.items()
    ]
    try:
        st.navigation(pages).run()
    except BynineError as error:
        show_error(error)


@asynccontextmanager
async def lifespan(_: st.App) -> AsyncIterator[None]:
    yield


app = st.App(
    main,
    lifespan=lifespan,
    routes=[
        Mount(
            "/map",
            StaticFiles(directory=Path(__file__).parent / "pages/map/assets", check_dir=False),
        )
    ],
)
