"""The button that closes a notice."""

import streamlit as st

from core.services import problems
from core.services.problems import ProblemReport
from pages.widgets import viewer


def dismiss_button(problem: ProblemReport) -> None:
    """Draw a Dismiss button for a notice. Other problems get none, as they must be fixed."""
    if problem.is_notice:
        st.button(
            "Dismiss",
            key=f"dismiss {problem.id}",
            type="tertiary",
            icon=":material/close:",
            on_click=lambda: problems.dismiss(viewer.caller(), problem.id),
        )
