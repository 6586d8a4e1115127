"""Declares the widgets that draw themselves in the browser: the list and the graph."""

from pathlib import Path

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from pages.widgets import navigation

_SHARED_SCRIPT = navigation.SCRIPT + Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def declare(name: str, module_file: str) -> ComponentRenderer:
    """The component's script and styles are the .js and .css files beside `module_file`."""
    script = Path(module_file).with_suffix(".js").read_text(encoding="utf-8")
    styles = Path(module_file).with_suffix(".css").read_text(encoding="utf-8")
    return st.components.v2.component(name, css=styles, js=f"{_SHARED_SCRIPT}\n{script}")
