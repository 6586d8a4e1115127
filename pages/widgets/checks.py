"""Tables' checks, and the rows that offend them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import streamlit as st

from core.services.runs import StepRun
from core.services.tables import RECENT_RUNS, TableTrend
from core.text import counted, listed
from pages.widgets import cells, lists, run_table, status
from pages.widgets.text import plain

Result = Mapping[str, Any]

_RANKS = {"failed": 0, "warning": 1}
_MAX_SAMPLES = 10
_WORST_FIRST = ("failed", "warning", "passed")


def worst_first(found: Iterable[Result]) -> list[Result]:
    return sorted(found, key=lambda each: _RANKS.get(each["status"], len(_RANKS)))


def results(steps: Iterable[StepRun]) -> None:
    found = worst_first(each for step in steps for each in step.details.get("checks", ()))
    if not found:
        return
    st.subheader("Checks", anchor=False)
    lists.show(
        [
            {
                "Table": cells.table(each["table"]),
                "Check": each["name"],
                "Status": cells.status(each["status"]),
                "Found": each["text"],
            }
            for each in found
        ],
        alt="Each check of each table, with any that failed first",
        page_size=15,
    )
    samples(found)


def samples(found: Iterable[Result]) -> None:
    for each in [each for each in worst_first(found) if each["sample"]][:_MAX_SAMPLES]:
        title = f"{each['table']}, {each['name']}: {each['text']} Some of them:"
        with st.expander(plain(title), expanded=each["status"] == "failed"):
            st.dataframe(
                each["sample"],
                hide_index=True,
                placeholder="NULL",
                alt="Rows that offend the check",
            )


def trends(by_table: Mapping[str, TableTrend]) -> None:
    if not by_table:
        return
    tables = sorted(by_table.items(), key=lambda each: _WORST_FIRST.index(_worst(each[1].checks)))
    st.subheader("Tables", anchor=False)
    states = [_worst(trend.checks) if trend.checks else "no_checks" for _, trend in tables]
    run_table.show(
        [
            {
                "Table": name,
                "Rows": f"{trend.rows[-1]:,}" if trend.rows else "",
                "Change": f"{trend.rows[-1] - trend.rows[-2]:+,}" if len(trend.rows) > 1 else "",
                "Trend": trend.rows if len(trend.rows) > 1 else [],
                "Status": status.label(state),
                "Checks": _summary(trend),
            }
            for (name, trend), state in zip(tables, states, strict=True)
        ],
        states,
        column_config={
            "Rows": st.column_config.TextColumn(alignment="right"),
            "Change": st.column_config.TextColumn(alignment="right"),
            "Trend": st.column_config.LineChartColumn(f"Rows, over up to {RECENT_RUNS} runs"),
        },
        most_rows=14,
        alt="Each table's rows over time and its checks, with any that failed first",
    )


def _worst(results: Sequence[Mapping[str, Any]]) -> str:
    return min((each["status"] for each in results), key=_WORST_FIRST.index, default="passed")


def _summary(trend: TableTrend) -> str:
    if not trend.checks:
        return ""
    names = dict.fromkeys(each["name"] for each in trend.checks if each["status"] != "passed")
    return (
        f"{listed(names) if names else counted(len(trend.checks), 'check')}, in run {trend.run_id}"
    )
