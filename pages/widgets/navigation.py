"""Links to our other pages that stay in the same tab and session."""

import streamlit as st


def page_link(name: str, label: str, icon: str | None = None, **query: str) -> None:
    st.page_link(_page(name), label=label, icon=icon, query_params=query)


def run_link(run_id: int, label: str | None = None) -> None:
    page_link("history", label or f"Run {run_id}", ":material/history:", run=str(run_id))


def table_link(name: str, label: str) -> None:
    page_link("tables", label, ":material/table:", table=name)


def open_page(name: str, /, **query: str) -> None:
    st.switch_page(_page(name), query_params=query)


def open_run(run_id: int) -> None:
    open_page("history", run=str(run_id))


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
