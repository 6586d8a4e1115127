"""The Packages tab: every package that the viewer may download."""

import re

import streamlit as st

from core.services import extracts, packages
from core.text import listed
from core.timing import dates
from pages.extracts import labels
from pages.widgets import address, cells, lists, pager, viewer


def show(offered: extracts.Choices) -> None:
    caller, zone = viewer.caller(), viewer.zone()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        slice_id = st.selectbox(
            "Slice",
            offered.slices,
            index=None,
            format_func=lambda id: labels.slice_name(id, offered.slices),
            placeholder="Every slice" if caller.is_admin else "All of yours",
            width=280,
            **address.choice("slice", offered.slices),
        )
        in_address = address.given("run")
        linked = int(in_address) if re.fullmatch("[1-9][0-9]{0,8}", in_address) else None
        run_id = st.number_input(
            "Run", 1, 10**9 - 1, None, placeholder="Any", width=160, **address.bound("run", linked)
        )
    found = pager.page(
        "packages",
        (slice_id, run_id),
        lambda before, limit: packages.newest(
            caller, run_id=run_id, slice_id=slice_id, before=before, limit=limit
        ),
    )
    if not found:
        is_filtered = slice_id or run_id
        st.info("No package matches." if is_filtered else "No packages yet. Make a request first.")
        return
    lists.show(
        [
            {
                "Slice": labels.slice_name(each.slice, offered.slices),
                "Package": cells.download("Download", f"download/{each.id}"),
                "Datasets": listed(list(each.rows)),
                "Holds": labels.package_contents(each.window_start, each.window_end),
                "Format": labels.FORMATS[each.format],
                "Rows": sum(each.rows.values()),
                "Size": cells.number(each.size, labels.size(each.size)),
                "Made": dates.show(each.created_at, zone),
                "Run": cells.run(each.run_id) if caller.is_admin else str(each.run_id),
            }
            for each in found
        ],
        alt="Packages, newest first, each with a link to download it",
    )
    pager.buttons("packages")
