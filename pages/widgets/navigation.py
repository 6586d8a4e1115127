"""Links to our other pages that stay in the same tab and session.

The browser always makes the move, and `st.switch_page` is never used. With that, the page being
left goes on refreshing itself until the browser hears of the move. Streamlit takes such a refresh
as a request for the old page, and shows a blank one.
"""

import json
from pathlib import Path
from urllib.parse import urlencode

import streamlit as st

from pages.widgets import viewer

SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")

_OPENING = "opening_page"


def page_url(name: str, /, **query: object) -> str:
    if role := st.query_params.get(viewer.DEMO_ROLE):
        query[viewer.DEMO_ROLE] = role
    return f"{viewer.url(name)}?{urlencode(query)}".rstrip("?")


def page_link(name: str, label: str, icon: str | None = None, **query: str) -> None:
    st.page_link(_page(name), label=label, icon=icon, query_params=query)


def run_link(run_id: int, label: str | None = None) -> None:
    page_link("history", label or f"Run {run_id}", ":material/history:", run=str(run_id))


def table_link(name: str, label: str) -> None:
    page_link("tables", label, ":material/table:", table=name)


def open_run(run_id: int) -> None:
    st.session_state[_OPENING] = page_url("history", run=run_id)
    st.rerun()


def open_asked_page() -> None:
    """Send the browser where `open_run` asked. Call it outside fragments, which redraw sooner."""
    if url := st.session_state.pop(_OPENING, None):
        script = f"<script>{{ {SCRIPT} openPage({json.dumps(url)}); }}</script>"
        st.html(script, unsafe_allow_javascript=True)


def go_to_section(label: str, section: str, **choices: str) -> None:
    """Draw a button to another section of Settings.

    A link would not work within the page, since the widgets' state overrides the address.
    """

    def go() -> None:
        st.session_state.update(section=section, **choices)
        st.query_params.pop("dataset", None)  # so that Datasets opens on adding one

    key = f"section_{section}_{choices}"
    st.button(label, key=key, type="primary", icon=":material/arrow_forward:", on_click=go)


def _page(name: str) -> st.Page:
    """Return a stand-in for one of our pages. Streamlit identifies a page by its path alone."""
    return st.Page(lambda: None, title=name, url_path=name)
