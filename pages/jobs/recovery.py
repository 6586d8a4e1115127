"""Whether a job recovers by itself, and what its recovery is doing."""

import streamlit as st

from core.services import episodes
from pages.widgets import viewer
from pages.widgets.run_text import recovery_sentence


def show(name: str) -> None:
    caller = viewer.caller()
    if recovery := episodes.recovery_of(caller, name):
        st.markdown(f"**Recovering run {recovery.run}.** {recovery_sentence(recovery)}")
    elif episodes.recovers(caller, name):
        st.caption("After a failure that can pass, it recovers by itself.")
    else:
        st.caption("It does not recover by itself. Change the trigger to turn that on.")
