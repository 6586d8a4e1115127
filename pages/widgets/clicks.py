"""Clicks that must mean one thing, whatever a refresh or a second click does meanwhile."""

import time
from uuid import uuid4

import streamlit as st

_DOUBLE_CLICK_SECONDS = 2


def token(key: str) -> str:
    """Call it on a click. A second click straight after gets the same token, so one run."""
    made, at = st.session_state.get(f"{key}_token", ("", float("-inf")))
    if time.monotonic() - at > _DOUBLE_CLICK_SECONDS:
        made = uuid4().hex
        st.session_state[f"{key}_token"] = (made, time.monotonic())
    return str(made)
