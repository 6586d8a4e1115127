"""The mirror's second step: how each ticked table would be loaded, and the Load button."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import streamlit as st

from core.geo.zone_names import zone_choices
from core.importers.mirror import findings, sensitive
from core.importers.mirror.choice import Options
from core.importers.mirror.proposal import Mirrored
from core.services import mirror
from core.services.mirror import Proposal, Source, Standing
from core.text import counted, listed
from pages.settings import warehouse
from pages.widgets import lists, viewer
from pages.widgets.forms import Form
from pages.widgets.text import plain

_MAX_NAMED = 20


def show(form: Form[Any], source: Source, standing: Standing, ticked: list[str]) -> None:
    caller, found = viewer.caller(), source.survey.tables
    options = Options(
        tables=tuple(name for name in ticked if name in found),
        skip=tuple(standing.loaded.difference(ticked)),
        slice_column=_slice_column(form, source, standing),
    )
    needs_zone = _needs_zone(source, options.tables)
    zone = _zone(form, source) if needs_zone else None
    warehouse.show()
    if needs_zone and zone is None:
        return
    # The first proposal finds the columns and tables to ask about. The second has the answers.
    first = mirror.propose(caller, source, options, zone=zone)
    options = options.model_copy(update={"exclude": _columns_to_leave_out(form, first)})
    filtered = _filtered(form, source, first)
    proposed = mirror.propose(caller, source, options, zone=zone, filtered=filtered)
    tables = proposed.draft.tables
    is_sliced = bool(proposed.earlier.slice_column)
    lists.show(
        [_row(each, is_sliced) for each in sorted(tables, key=lambda each: not each.is_new)],
        searchable=True,
        page_size=20,
        alt="How each table is loaded",
    )
    if is_sliced and (unowned := findings.without_tenant(tables)):
        st.info(
            f"**These belong to no tenant:** {_named(unowned)}. They are loaded, but no slice's "
            "package takes one until you allow that under Datasets, in its More options."
        )
    if dropped := proposed.draft.dropped:
        st.warning(f"**No longer loaded:** {_named(dropped)}. What was loaded stays as it is.")
    st.markdown(_schedule_sentence(proposed))
    if form.button(f"Load {counted(len(tables), 'table')}", type="primary"):
        with form.saving():
            mirror.load(caller, proposed, confirmed=form.confirmed, token=form.key("run"))


def _slice_column(form: Form[Any], source: Source, standing: Standing) -> str | None:
    if standing.earlier.slice_column:
        st.caption(f"New tables are sliced by {plain(standing.earlier.slice_column)}, as before.")
        return None
    # The columns that most tables have are offered first.
    tables_with = Counter(each for table in source.survey.tables.values() for each in table.columns)
    return form.field(st.selectbox)(
        "If tenants share this database, the column that says whose row it is",
        [name for name, _ in tables_with.most_common()],
        index=None,
        placeholder="No tenants",
        help="A table without that column follows its foreign keys to one that has it.",
        width=560,
    )


def _needs_zone(source: Source, ticked: Sequence[str]) -> bool:
    """Whether a ticked table has timestamps with no zone, and the connection declares none."""
    has_naive = any(source.survey.tables[name].naive for name in ticked)
    return has_naive and bool(source.survey.server_zone) and not source.connection.zone


def _zone(form: Form[Any], source: Source) -> str | None:
    server = source.survey.server_zone
    zone = form.field(st.selectbox)(
        "Zone of timestamps that carry none",
        zone_choices("UTC"),
        index=None,
        placeholder="Choose a zone to go on",
        width=560,
    )
    st.caption(
        f"The server's clock is on {plain(server)}, but the application may write in another zone."
    )
    return zone


def _filtered(form: Form[Any], source: Source, proposed: Proposal) -> bool:
    """Where row-level security may hide rows, ask whether to load only the visible ones."""
    tables = findings.filtered_tables(proposed.draft.tables)
    if source.connection.filtered or not tables:
        return False
    st.warning(
        f"**Row-level security may hide rows from this user** in {_named(tables)}. Such a load "
        "is refused, unless you connect as a role that has BYPASSRLS or tick the box below.",
        icon=":material/visibility_off:",
    )
    return form.field(st.checkbox)("Filtered: take only what this user is shown")


def _columns_to_leave_out(form: Form[Any], proposed: Proposal) -> tuple[str, ...]:
    """Warn of columns whose names suggest secrets or personal data, and offer to exclude them."""
    tables = proposed.draft.tables
    secret = findings.sensitive_columns(tables, sensitive.SECRET)
    personal = findings.sensitive_columns(tables, sensitive.PERSONAL)
    exclude = []
    if secret or personal:
        lines = [
            f"**These look like {what}:** {_named(names)}."
            for what, names in (("passwords or other secrets", secret), ("personal data", personal))
            if names
        ]
        st.warning("  \n".join(lines), icon=":material/shield:")
        exclude = form.field(st.multiselect)(
            "Columns to leave out",
            [*secret, *personal],
            placeholder="Choose columns",
            help="They are never read. To hash one instead, edit its dataset afterwards.",
            width=560,
        )
    return tuple(exclude)


def _row(each: Mirrored, is_sliced: bool) -> dict[str, str]:
    hidden = [name for name in each.table.columns if not each.dataset.reads(name)]
    return {
        "Table": each.table.name,
        "In the warehouse": each.step,
        "Key": findings.key_of(each),
        "Cursor": ", ".join(each.dataset.cursors) or "none",
        **({"Slice": findings.sliced_by(each)} if is_sliced else {}),
        "Left out": ", ".join(hidden),
    }


def _schedule_sentence(proposed: Proposal) -> str:
    known, job = proposed.draft.definitions, f"The job **{plain(proposed.name)}** loads them now"
    starts = _named(list(map(str, known.schedules.values())))
    if not known.jobs[proposed.name].trigger.plan:
        return f"{job}, and then as its trigger says."
    if known.needs_plan:
        return f"{job}, and daily at {starts} until you adopt a plan for your sites."
    if not proposed.before.schedules:
        return f"{job}, and at {starts}: the best plan for your sites, which this adopts."
    return f"{job}, and at the plan's starts: {starts}."


def _named(names: Sequence[str]) -> str:
    return plain(listed(names, _MAX_NAMED))
