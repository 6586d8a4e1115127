"""The Settings page. Each section is the module of its name, with a `section()` that draws it.

Only the open section is drawn, so the others make no queries.
"""

from importlib import import_module

import streamlit as st

SECTIONS = (
    "Sites",
    "Slices",
    "Connections",
    "Mirror",
    "Datasets",
    "Alerts",
    "Accounts",
    "Audit",
    "System",
)


def page() -> None:
    st.title("Settings")
    chosen = st.segmented_control(
        "Section",
        SECTIONS,
        default=SECTIONS[0],
        required=True,
        key="section",
        bind="query-params",
        label_visibility="collapsed",
    )
    import_module(f"pages.settings.{chosen.lower()}").section()
