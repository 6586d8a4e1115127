"""The options of the search for the best plan."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.geo.zone_names import zone_choices
from core.model.definitions import Definitions
from core.planning.optimiser.constraints import MAX_STARTS, MAX_ZONES, Constraints, QuietHours
from core.timing.durations import parse_duration
from pages.widgets.text import errors_shown


def ask(edited: Definitions, year: int, *, errors: DeltaGenerator) -> Constraints | None:
    """Draw the fields. If one cannot be read, say why in `errors` and return None."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        starts = st.selectbox(
            "Starts a day",
            range(MAX_STARTS + 1),
            format_func=lambda count: str(count or "Fewest that do best"),
            key="starts",
            bind="query-params",
            width=190,
        )
        margin = st.text_input(
            "Safety margin",
            key="margin",
            bind="query-params",
            placeholder="None",
            help="Be ready this long before each deadline, such as 30m.",
            width=130,
        )
    zones = st.multiselect(
        "Time zones for the starts",
        zone_choices(),
        key="anchors",
        bind="query-params",
        max_selections=MAX_ZONES,
        placeholder="UTC and every site's clock",
        help="A start set in a zone moves when that zone changes its clocks. A plan can mix zones.",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        keep = st.multiselect(
            "Starts to keep",
            list(edited.schedules),
            key="keep",
            bind="query-params",
            placeholder="None",
        )
        quiet = st.text_input(
            "Quiet hours",
            key="quiet",
            bind="query-params",
            placeholder="None",
            help="No run touches the source in these hours, such as 22:00-02:00 Europe/London. "
            "Separate several with a semicolon.",
        )
    with errors, errors_shown():
        return Constraints(
            year,
            starts or None,
            tuple(zones),
            parse_duration(margin.strip() or "0m"),
            tuple(QuietHours.parse(hours) for hours in quiet.split(";") if hours.strip()),
            tuple(keep),
        )
    return None
