"""The way from one section of Settings to the next."""

import streamlit as st


def onward(label: str, section: str, **choices: str) -> None:
    """A link would not do: on its own page, the widgets keep their values over the address's."""
    st.button(
        label,
        key=f"onward_{section}_{choices}",
        type="primary",
        icon=":material/arrow_forward:",
        on_click=st.session_state.update,
        args=[{"section": section, **choices}],
    )
