"""What surrounds every page: navigation, the viewer's menu, and warnings that concern everyone."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from core.errors import BynineError
from core.services import maintenance
from core.services.access import Caller
from core.timing.zones import RULES_VERSION
from core.web import server
from pages.widgets import account_menu, forms, navigation, viewer
from pages.widgets.text import plain, show_error

_LOGO = Path(__file__).with_name("logo.svg")
# Streamlit sends a typed date when its calendar closes, which Escape does and Enter does not.
# Dialogs are left out, since Escape would close them too.
_ENTER_COMMITS_DATES = """<script>
window.bynineEnterCommitsDates ??= ({ key, target }) => {
  const isDate = target.matches('.stMain [data-testid="stDateInput"] [role="spinbutton"]');
  if (key === "Enter" && isDate && !target.closest('[role="dialog"]')) {
    target.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape", bubbles: true }));
  }
};
document.addEventListener("keydown", window.bynineEnterCommitsDates, true);
</script>"""


class Entry(NamedTuple):
    module: str
    title: str
    icon: str
    group: str
    is_for: Callable[[Caller], bool]


def _everyone(_: Caller) -> bool:
    return True


def _admins(caller: Caller) -> bool:
    return caller.is_admin


ENTRIES = (
    Entry("freshness", "Freshness", "schedule", "Today", _everyone),
    Entry("indicators", "Indicators", "speed", "Today", lambda c: c.is_admin or c.indicators),
    Entry("coverage", "Coverage map", "public", "Plan", _everyone),
    Entry("seasons", "Seasons", "routine", "Plan", _everyone),
    Entry("planner", "Planner", "tune", "Plan", _admins),
    Entry("extracts", "Extracts", "download", "Work", _everyone),
    Entry("tables", "Tables", "table", "Work", _everyone),
    Entry("jobs", "Jobs", "account_tree", "Work", _admins),
    Entry("history", "Run history", "history", "Work", _admins),
    Entry("settings", "Settings", "settings", "Work", _admins),
)


def load_pages() -> None:
    """Import every page ahead of the first visitor."""
    for entry in ENTRIES:
        import_module(f"pages.{entry.module}")


def show() -> None:
    st.set_page_config(page_icon="🕘", layout="wide")
    st.logo(str(_LOGO), size="large")
    st.html(Path(__file__).with_name("style.css"))
    if server.workspace().is_demo:
        account_menu.role_switch()
    caller = viewer.caller()
    if caller.role is None:
        account_menu.leave()
        return

    groups: dict[str, list[st.Page]] = {}
    for entry in ENTRIES:
        groups.setdefault(entry.group, []).append(_page(entry, entry.is_for(caller)))
    page = st.navigation(groups)
    with st.sidebar:
        if not server.workspace().is_demo:
            account_menu.show(caller)
        st.caption(f"Your zone: {plain(viewer.zone())}  \nZone rules: tzdata {RULES_VERSION}")
        st.html(_ENTER_COMMITS_DATES, unsafe_allow_javascript=True)
        navigation.open_asked_page()
    _notices(caller)
    forms.announce()
    page.run()


def show_failure(error: Exception) -> None:
    if isinstance(error, BynineError):
        show_error(error)
    else:
        st.error(
            "Something went wrong on this page. Nothing was lost; the server's log has the cause."
        )


def _page(entry: Entry, allowed: bool) -> st.Page:
    def run() -> None:
        if not allowed:
            st.title(entry.title)
            st.info("Your account cannot open this page. An admin can change that in Settings.")
            return
        import_module(f"pages.{entry.module}").page()

    return st.Page(
        run,
        title=entry.title,
        icon=f":material/{entry.icon}:",
        url_path=entry.module,
        default=entry is ENTRIES[0],
        visibility="visible" if allowed else "hidden",
    )


@st.fragment(run_every=5)
def _notices(drawn_for: Caller) -> None:
    """Show warnings for everyone, and rerun the page if its session or grants have changed."""
    caller = viewer.caller()
    if caller != drawn_for:
        st.rerun()
    if caller.workspace.is_demo:
        st.markdown(":orange-badge[Sample data] :gray[:small[The demo is rebuilt at every start.]]")
    if not maintenance.scheduler_is_alive(caller):
        todo = "Start `bynine up` or `bynine worker`." if caller.is_admin else "Tell an admin."
        st.error(
            f"**The scheduler is not running.** No job or request starts until it is back. {todo}",
            icon=":material/warning:",
        )
