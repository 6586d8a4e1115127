"""The whole year: a row for each site and a cell for each day."""

from datetime import date

import numpy as np
import streamlit as st

from core.model.definitions import Definitions
from core.planning.acceptance import Acceptances
from core.planning.coverage import percent, year_coverage
from core.planning.shortfalls import accepted_days
from core.text import counted
from pages.charts.calendar import CalendarRow, figure
from pages.widgets import pager, plan_days, viewer

_PAGE = 30


def show(definitions: Definitions, day: date, acceptances: Acceptances) -> None:
    if not definitions.sites:
        plan_days.link_to_sites()
        return
    year = year_coverage(definitions, day.year)
    totals, short_days = year.totals, year.working_days - year.full_days
    users = f" Counting each site by its users, that is **{percent(totals.user_share)}**."
    st.markdown(
        f"In {day.year} the current plan serves **{percent(totals.share)}** of the sites' "
        f"working mornings in full ({totals.full_days:,} of {totals.site_days:,})."
        f"{users if totals.is_weighted else ''} Partial days fall on "
        f"{np.count_nonzero(short_days):,} of {counted(len(year.sites), 'site')}."
    )
    names, missing = list(year.sites), year.served.shortfall.sum(axis=1)[year.rows]
    order = np.lexsort((-missing, -short_days)).tolist()
    if len(names) > _PAGE:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            text = st.text_input(
                "Only sites or regions named", key="calendar-filter", width=260
            ).casefold()
            order = [
                i for i in order if text in f"{names[i]}\n{year.sites[names[i]].region}".casefold()
            ]
            order = list(pager.cut("calendar", text, order, _PAGE))
            pager.buttons("calendar")
    if not order:
        st.caption("No site or region has that in its name.")
        return
    agreed, never = accepted_days(year, acceptances), np.zeros(len(year.days), dtype=bool)
    served = year.served
    rows = [
        CalendarRow(
            names[i], served.working[row], served.shortfall[row], agreed.get(names[i], never)
        )
        for i, row in zip(order, year.rows[order], strict=True)
    ]
    st.plotly_chart(
        figure(rows, year.days, day, viewer.is_dark()),
        config={"displayModeBar": False},
        alt=f"Full and partial days for each site in {day.year}, the worst first",
    )
    st.caption(
        "The worst come first, and full days are counted at the right. "
        "A site with no user count has one user. An accepted day does not count as full."
    )
