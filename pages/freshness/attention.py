"""The box above the sites that lists what needs an admin. It is hidden when empty."""

import re

import streamlit as st

from core.model.problems import ProblemKind
from core.services import problems, request_progress, set_aside
from core.services.problems import ProblemReport
from core.text import counted, shortened
from core.timing.durations import about
from pages.freshness.site_filter import REFRESH_SECONDS
from pages.widgets import set_aside as set_aside_files
from pages.widgets import viewer
from pages.widgets.navigation import page_link, run_link, table_link
from pages.widgets.notices import dismiss_button
from pages.widgets.run_text import when
from pages.widgets.text import plain

_MAX_SHOWN, _MAX_FOLDED = 4, 50
_MAX_TEXT = 400
_MAX_TABLE_LINKS = 4


@st.fragment(run_every=REFRESH_SECONDS)
def show() -> None:
    caller = viewer.caller()
    found, files = problems.listing(caller), set_aside.waiting(caller)
    requests = request_progress.tally(caller).get("awaiting_approval", 0)
    if not (found or files or requests):
        return
    # Each file is shown below, with its buttons.
    steps = {file.step for file in files}
    found = [p for p in found if not (p.kind is ProblemKind.SET_ASIDE and p.subject in steps)]
    with st.container(border=True, gap="xsmall", key="attention"):
        if files or requests or not all(problem.is_recovering for problem in found):
            st.subheader(":red[:material/notifications_active:] Needs you", anchor=False)
        else:
            st.subheader(":blue[:material/autorenew:] Recovering", anchor=False)
        for problem in found[:_MAX_SHOWN]:
            _problem(problem)
        if more := found[_MAX_SHOWN:]:
            with st.expander(f"{len(more):,} more", type="compact", key="more-attention"):
                for problem in more[:_MAX_FOLDED]:
                    _problem(problem)
                if len(more) > _MAX_FOLDED:
                    st.caption("`bynine problems` lists them all.")
        set_aside_files.show()
        if requests:
            label = f"{counted(requests, 'request')} awaiting your approval"
            page_link("extracts", label, ":material/approval:")


def _problem(problem: ProblemReport) -> None:
    """Its links are beside the text, or under it on a narrow screen."""
    ago = about(viewer.caller().workspace.now() - problem.since)
    text = shortened(problem.text.partition("\n")[0], _MAX_TEXT)
    lines = [text, problem.holding_up]
    if problem.next_try_at:
        lines.append(f"bynine tries again on {when(problem.next_try_at, seconds=False)}.")
    elif problem.is_recovering:
        lines.append("bynine is trying again now.")
    with st.container(
        horizontal=True, vertical_alignment="center", gap="xsmall", key=f"problem-{problem.id}"
    ):
        st.markdown(
            f"**{plain(problem.title)}** &nbsp; :gray[:small[{ago} ago]]"
            + "".join(f"  \n:small[{plain(line)}]" for line in lines if line),
            width="stretch",
        )
        with st.container(horizontal=True, gap="xsmall", width="content"):
            for table in _named_tables(problem, " ".join(lines)):
                table_link(table, plain(table))
            if problem.run:
                run_link(problem.run)
            dismiss_button(problem)


def _named_tables(problem: ProblemReport, text: str) -> list[str]:
    """The problem's own table, then those that its sentences name."""
    words = dict.fromkeys([problem.subject, *re.findall(r"\w+", text)])
    tables = set(problem.tables)
    return [word for word in words if word in tables][:_MAX_TABLE_LINKS]
