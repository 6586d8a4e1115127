"""What a verification found, and the way to repair it."""

import streamlit as st

from core.model.requests import VerifyRequest
from core.services import definitions, warehouse
from core.services.runs import RunDetail
from core.services.warehouse import Verification
from core.text import counted
from pages.widgets import address, cells, clicks, lists, viewer
from pages.widgets.text import errors_shown, plain


def show(detail: RunDetail) -> None:
    """Show the result of a verification run that has succeeded."""
    request = VerifyRequest.model_validate(detail.run.request)
    found = Verification.of(request, detail.steps[0])
    (st.success if found.ok else st.warning)(plain(found.sentence(request.dataset)))
    if not (found.ok or request.repair):
        st.caption("This includes whatever has changed in the source since the last catch-up.")
        about = "Writes the rows that differ. Removed rows are kept aside for 30 days."
        if st.button("Repair", icon=":material/build:", type="primary", help=about):
            with errors_shown():
                repair = VerifyRequest(dataset=request.dataset, repair=True)
                token = clicks.token(f"repair_{found.run}")
                address.put("run", warehouse.start_verifying(viewer.caller(), repair, token).id)
                st.rerun()
    loaded = definitions.current(viewer.caller()).loaded_tables
    rows = found.table()
    for row in rows:
        if row["Table"] in loaded:  # a series has no table page to link to
            row["Table"] = cells.table(row["Table"])
    lists.show(rows, alt="Rows that differ, by table, slice and day", page_size=20)
    if found.unlisted:
        st.caption(f"And {counted(found.unlisted, 'older line')}.")
