"""Tokens that make a double click start only one run."""

import time
from uuid import uuid4

import streamlit as st

_DOUBLE_CLICK_SECONDS = 2


def token(key: str) -> str:
    """Return a token for this click. A second click straight after gets the same one."""
    made, at = st.session_state.get(f"{key}_token", ("", float("-inf")))
    if time.monotonic() - at > _DOUBLE_CLICK_SECONDS:
        made = uuid4().hex
        st.session_state[f"{key}_token"] = (made, time.monotonic())
    return str(made)
