"""The Tables page: whether each table can be trusted, what feeds it, and who waits for it."""

import streamlit as st

from pages.tables import catalogue, one_table
from pages.widgets import address, viewer


def page() -> None:
    st.title("Tables")
    if not viewer.caller().is_admin:
        catalogue.show_awaited()
    elif name := address.given("table"):
        one_table.show(name)
    else:
        catalogue.show()
