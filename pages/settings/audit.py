"""The Audit section: the audit trail, with filters and an export."""

import json
from urllib.parse import urlencode

import streamlit as st

from core.services import audit
from core.services.audit import AuditEntry
from core.timing.dates import show
from pages.widgets import lists, pager, viewer


def section() -> None:
    caller = viewer.caller()
    st.markdown("**Who did what, when, and with which values.** Nothing here is ever pruned.")
    people, actions = audit.choices(caller)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        filters = audit.AuditFilter(
            who=st.selectbox("Who", people, index=None, placeholder="Anyone") or "",
            action=st.selectbox("Action", actions, index=None, placeholder="Any") or "",
            text=st.text_input(
                "Mentions",
                placeholder="Any text",
                help="Try a site, a person, `plan`, a slice's name, or `slice: 7`.",
            ),
            first=st.date_input("From (GMT)", None, format="YYYY-MM-DD"),
            last=st.date_input("To (GMT)", None, format="YYYY-MM-DD"),
        )
    entries = pager.page(
        "audit",
        filters,
        lambda before, limit: audit.entries(caller, filters, before=before, limit=limit),
    )
    if not entries:
        st.info("Nothing matches. Clear a filter to see more.")
        return
    lists.show([_row(each) for each in entries], alt="The audit trail, newest first")
    pager.buttons("audit")
    query = urlencode(filters.written())
    st.link_button("Export as CSV", viewer.url(f"audit.csv?{query}"), icon=":material/download:")


def _row(entry: AuditEntry) -> dict[str, str]:
    values = (
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in entry.details.items()
        if value not in (None, "", [], {})
    )
    return {
        "When": show(entry.at, viewer.zone(), seconds=True),
        "Who": entry.who,
        "Action": entry.action,
        "What": entry.target,
        "Values": "; ".join(values),
    }
