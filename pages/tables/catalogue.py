"""The list of tables: every one for an admin, and for a super user those that their sites need."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import streamlit as st

from core.model.problems import TableStatus
from core.services import definitions, tables
from core.services.tables import Activity, TableReport
from core.text import listed
from pages.tables import actions
from pages.widgets import address, cells, lists, navigation, status, viewer
from pages.widgets.table_text import age_cell, summary
from pages.widgets.text import errors_shown

_REFRESH_SECONDS = 10


@st.fragment(run_every=_REFRESH_SECONDS)
def show() -> None:
    caller = viewer.caller()
    found, now = tables.listing(caller), caller.workspace.now()
    if not found:
        st.info("There are no tables yet. Mirror a database, or add steps with `bynine apply`.")
        navigation.page_link(
            "settings", "Mirror a database", ":material/database:", section="Mirror"
        )
        return
    st.markdown(summary([each.status for each in found]))

    with st.container(horizontal=True, vertical_alignment="bottom"):
        words = _search()
        job = _job()
        if definitions.current(caller).loaded_tables:
            with errors_shown():
                actions.verify_button("Verify all", None)
    found = [each for each in found if _matches(each.table, words) and job in (None, *each.jobs)]
    wanted = _status(found)
    found = [each for each in found if wanted in (None, each.status)]
    if not found:
        st.info("No table matches. Clear the search or a filter.")
    activity = tables.activity(caller)
    lists.show(
        [_row(each, activity, now) for each in found],
        alt="Every table, worst first",
        lesser=["Why", "Jobs"],
        optional=["Sites"],
        sortable=["Table", "Age", "Rows", "Sites"],
        filters=(words, job, wanted),
    )


@st.fragment(run_every=_REFRESH_SECONDS)
def show_awaited() -> None:
    caller = viewer.caller()
    found, now = tables.awaited(caller), caller.workspace.now()
    if not found:
        st.info("Your sites wait for no table. An admin chooses your sites, and their jobs.")
        return
    st.markdown(f"{summary([each.status for each in found])} Your sites wait for these.")
    if name := address.given("table"):  # from a link elsewhere
        st.session_state["table_search"] = name
        address.put("table", None)
    words = _search()
    found = [each for each in found if _matches(each.table, words)]
    if not found:
        st.info("No table matches. Clear the search.")
    lists.show(
        [
            {
                "Table": each.table,
                "Status": cells.status(each.status),
                "Age": age_cell(each.data_through, now),
            }
            for each in found
        ],
        alt="The tables that your sites wait for, worst first",
        sortable=["Table", "Age"],
        filters=words,
    )


def _search() -> list[str]:
    text = st.text_input(
        "Find a table",
        key="table_search",
        type="search",
        placeholder="Any part of its name",
        live=True,
        persist_state="page",
    )
    return text.casefold().split()


def _matches(name: str, words: list[str]) -> bool:
    return all(word in name.casefold() for word in words)


def _job() -> str | None:
    defined = definitions.current(viewer.caller()).jobs
    names = [name for name, job in defined.items() if not job.external]
    chosen: str | None = st.selectbox(
        "Built by", names, None, placeholder="Any job", width=260, **address.choice("job", names)
    )
    return chosen


def _status(found: Sequence[TableReport]) -> str | None:
    counts = Counter(each.status for each in found)
    offered = [each for each in TableStatus if counts[each] or each == address.given("status")]
    if len(offered) < 2 and address.given("status") not in offered:
        return None
    chosen: str | None = st.pills(
        "Status",
        offered,
        format_func=status.word,
        label_visibility="collapsed",
        **address.choice("status", offered),
    )
    return chosen


def _row(table: TableReport, activity: Activity, now: datetime) -> lists.Row:
    is_building = table.step in activity.running
    why = list(table.problems)
    if warned := activity.warning_checks.get(table.table):
        why.append(f"Warned by {listed(warned)}")
    return {
        "Table": cells.choice(table.table, table=table.table),
        "Status": [
            cells.status(table.status),
            cells.status("running", "Building") if is_building else None,
        ],
        "Age": age_cell(table.data_through, now),
        "Rows": table.rows,
        "Sites": len(table.sites) or None,
        "Jobs": cells.jobs(table.jobs),
        "Why": "; ".join(why),
    }
